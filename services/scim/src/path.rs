//! Where an attribute stands in a resource, and which ones a reply shows.

use ebl_api::scim::{Projection, ResourceType};
use ebl_bus::Result;
use scim_v2::filter::{AttrPath, PatchPath};
use serde_json::Value;

use crate::refusal;
use crate::schema::{Attribute, ENTERPRISE, Schema};
use crate::values::{each, member};

const MAX_BYTES: usize = 512;
const MAX_PROJECTED: usize = 100;

/// The names that lead to an attribute: an extension's URN if it is in one, its own, and a sub-attribute's.
#[derive(Clone)]
pub(crate) struct Path(pub(crate) Vec<String>);

impl Path {
    pub(crate) fn new(AttrPath { uri, name, sub_attr }: &AttrPath, of: ResourceType) -> Self {
        let root = Attribute::root(of);
        let start = match uri {
            Some(uri) if uri.eq_ignore_ascii_case(Schema::of(of).id) => vec![name.clone()],
            // The parser takes the last part of an extension's URN for an attribute.
            Some(uri) if name.eq_ignore_ascii_case(Schema::of(of).name) => {
                vec![format!("{uri}:{name}")]
            }
            Some(uri) => vec![uri.clone(), name.clone()],
            // Entra ID asks for `manager` without its URN.
            None if root.sub(ENTERPRISE).is_some_and(|it| it.sub(name).is_some()) => {
                vec![ENTERPRISE.into(), name.clone()]
            }
            None => vec![name.clone()],
        };
        Self(start.into_iter().chain(sub_attr.clone()).collect())
    }

    /// The whole of an extension that is not known here, if `text` can be its URN.
    pub(crate) fn of_extension(text: &str, of: ResourceType) -> Option<Self> {
        let is_below =
            |urn: &str| text.get(..urn.len()).is_some_and(|start| start.eq_ignore_ascii_case(urn));
        let is_urn = is_below("urn:") && text.len() <= MAX_BYTES && !text.contains(['[', ' ']);
        (is_urn && !is_below(Schema::of(of).id) && !is_below(ENTERPRISE))
            .then(|| Self(vec![text.into()]))
    }

    pub(crate) fn is(&self, names: &[&str]) -> bool {
        self.0.len() == names.len()
            && self.0.iter().zip(names).all(|(own, name)| own.eq_ignore_ascii_case(name))
    }

    pub(crate) fn starts_with(&self, name: &str) -> bool {
        self.0.first().is_some_and(|first| first.eq_ignore_ascii_case(name))
    }

    /// What the schema says of it, from `start`.
    pub(crate) fn attribute<'a>(&self, start: Option<&'a Attribute>) -> Option<&'a Attribute> {
        self.0.iter().try_fold(start?, |attribute, name| attribute.sub(name))
    }

    /// All values that it leads to, from `start`.
    pub(crate) fn values<'a>(&self, start: &'a Value) -> Vec<&'a Value> {
        self.0.iter().fold(vec![start], |values, name| {
            values.into_iter().flat_map(|value| each(member(value, name))).collect()
        })
    }
}

pub(crate) fn parse(text: &str) -> Result<PatchPath> {
    let parsed = (text.len() <= MAX_BYTES).then(|| text.parse().ok()).flatten();
    parsed.ok_or_else(|| {
        refusal("invalid_path", format!("`{text:.200}` is no path such as name.givenName"))
    })
}

/// The attributes that a caller has asked for.
pub(crate) struct Shown {
    only: Vec<Path>,
    without: Vec<Path>,
}

impl Shown {
    pub(crate) fn new(projection: &Projection, of: ResourceType) -> Result<Self> {
        let path = |name: &String| match parse(name) {
            Ok(PatchPath::Attr(path)) => Ok(Path::new(&path, of)),
            Ok(PatchPath::Value(path)) => Ok(Path::new(&path.attr, of)),
            Err(error) => Path::of_extension(name, of).ok_or(error),
        };
        let paths = |names: &[String]| match names.len() {
            ..=MAX_PROJECTED => names
                .iter()
                .map(path)
                .chain(names.iter().filter_map(|it| Path::of_extension(it, of)).map(Ok))
                .collect::<Result<Vec<_>>>(),
            _ => Err(refusal("too_many", format!("name {MAX_PROJECTED} attributes at most"))),
        };
        Ok(Self {
            only: paths(&projection.attributes)?,
            without: paths(&projection.excluded_attributes)?,
        })
    }

    /// Whether any of this attribute is shown.
    pub(crate) fn includes(&self, name: &str) -> bool {
        (self.only.is_empty() || self.only.iter().any(|path| path.starts_with(name)))
            && !self.without.iter().any(|path| path.is(&[name]))
    }

    pub(crate) fn apply(&self, resource: &mut Value) {
        if !self.only.is_empty() {
            select(resource, &Vec::from_iter(self.only.iter().map(|path| &*path.0)), true);
        }
        select(resource, &Vec::from_iter(self.without.iter().map(|path| &*path.0)), false);
    }
}

/// Keeps only what `paths` lead to or, unless `is_kept`, all else.
fn select(value: &mut Value, paths: &[&[String]], is_kept: bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| select(item, paths, is_kept)),
        Value::Object(members) => members.retain(|name, value| {
            let steps = paths.iter().filter_map(|path| path.split_first());
            let rests = Vec::from_iter(
                steps.filter(|(first, _)| first.eq_ignore_ascii_case(name)).map(|(_, rest)| rest),
            );
            if rests.is_empty() {
                return !is_kept;
            }
            if rests.iter().any(|rest| rest.is_empty()) {
                return is_kept;
            }
            select(value, &rests, is_kept);
            true
        }),
        _ => {}
    }
}

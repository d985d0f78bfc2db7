//! What a caller's grants allow one permission on.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Resource;

/// The resources on which a caller holds some permission.
///
/// Own-only grants count where a method names an owner, and in [`is_none`](Self::is_none). So code
/// that knows nothing of owners gives them nothing.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(from = "Stored")]
pub struct AllowedResources {
    /// Whoever owns them.
    paths: Paths,
    /// Only where it adds something.
    #[schema(value_type = Option<Object>)]
    own: Option<Arc<Own>>,
}

/// What own-only grants give.
#[derive(Debug, Serialize, Deserialize)]
struct Own {
    owner: String,
    paths: Paths,
}

/// `None` is the whole client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(value_type = Option<Vec<String>>)]
struct Paths(Option<Arc<BTreeSet<Resource>>>);

/// Format 1 stored the paths alone.
#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Paths(Paths),
    Whole { paths: Paths, own: Option<Arc<Own>> },
}

impl From<Stored> for AllowedResources {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Paths(paths) => Self { paths, own: None },
            Stored::Whole { paths, own } => Self { paths, own },
        }
    }
}

impl Paths {
    fn is_empty(&self) -> bool {
        self.0.as_ref().is_some_and(|paths| paths.is_empty())
    }

    fn covers(&self, resource: &Resource) -> bool {
        self.0.as_ref().is_none_or(|held| resource.ancestors().any(|path| held.contains(path)))
    }

    fn includes(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Some(ours), Some(theirs)) => {
                Arc::ptr_eq(ours, theirs) || theirs.iter().all(|each| self.covers(each))
            }
            (ours, _) => ours.is_none(),
        }
    }
}

impl AllowedResources {
    /// The whole client.
    pub const ALL: Self = Self { paths: Paths(None), own: None };

    /// Nothing at all.
    pub fn none() -> Self {
        Self::only([])
    }

    /// These resources and what lies below them.
    pub fn only(resources: impl IntoIterator<Item = Resource>) -> Self {
        Self { paths: Paths(Some(Arc::new(resources.into_iter().collect()))), own: None }
    }

    /// These, and also the records of `owner` among the resources `within`.
    #[must_use]
    pub fn and_owned_by(self, owner: &str, within: Self) -> Self {
        let adds = !self.paths.includes(&within.paths);
        let own = adds.then(|| Arc::new(Own { owner: owner.into(), paths: within.paths }));
        Self { own, ..self }
    }

    /// Whether it is the whole client.
    pub fn is_all(&self) -> bool {
        self.paths.0.is_none()
    }

    /// Whether it is nothing at all.
    pub fn is_none(&self) -> bool {
        self.paths.is_empty() && self.own.is_none()
    }

    /// The resources that it is narrowed to, unless it is the whole client.
    pub fn resources(&self) -> Option<&BTreeSet<Resource>> {
        self.paths.0.as_deref()
    }

    /// The subject whose own records it has besides those [resources](Self::resources).
    pub fn owner(&self) -> Option<&str> {
        self.own.as_ref().map(|own| &*own.owner)
    }

    /// Whether it has `resource`, whoever owns that.
    pub fn covers(&self, resource: &Resource) -> bool {
        self.paths.covers(resource)
    }

    /// Whether it has the record of `owner` at `resource`. `None` stands for the whole client.
    pub fn allows(&self, resource: Option<&Resource>, owner: Option<&str>) -> bool {
        let has = |paths: &Paths| resource.map_or(paths.0.is_none(), |it| paths.covers(it));
        has(&self.paths)
            || self.own.as_ref().is_some_and(|own| Some(&*own.owner) == owner && has(&own.paths))
    }

    /// Whether it has all of `other`.
    pub fn includes(&self, other: &Self) -> bool {
        let has_own = |theirs: &Arc<Own>| {
            let allows = |resource| self.allows(resource, Some(&theirs.owner));
            theirs.paths.0.as_ref().map_or(allows(None), |all| all.iter().map(Some).all(allows))
        };
        self.paths.includes(&other.paths) && other.own.as_ref().is_none_or(has_own)
    }

    pub(crate) fn without_own(self) -> Self {
        Self { own: None, ..self }
    }

    pub(crate) fn only_own(self) -> Self {
        Self { own: self.own, ..Self::none() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(paths: &[&str]) -> AllowedResources {
        AllowedResources::only(paths.iter().map(|path| path.parse().unwrap()))
    }

    #[test]
    fn it_covers_what_any_of_its_paths_does() {
        let paths = ["books", "books/4", "books/42", "books/4/contacts/1", "books%2F4", "users/4"];
        let paths = paths.map(|path| path.parse::<Resource>().unwrap());
        for (held, asked) in paths.iter().flat_map(|held| paths.iter().map(move |it| (held, it))) {
            let allowed = AllowedResources::only([Resource::new(["apps"]), held.clone()]);
            assert_eq!(allowed.covers(asked), held.covers(asked), "{held} and {asked}");
        }
    }

    #[test]
    fn one_includes_another_if_it_allows_all_that_the_other_does() {
        let plain = || [AllowedResources::ALL, only(&[]), only(&["a"]), only(&["a/1", "b"])];
        let mut all = Vec::new();
        for (paths, owner) in plain().iter().flat_map(|it| [(it, "ada"), (it, "bob")]) {
            all.extend(plain().map(|within| paths.clone().and_owned_by(owner, within)));
        }
        let asked = ["a", "a/1", "b", "c"].map(|path| Resource::new(path.split('/')));
        let answers = |allowed: &AllowedResources| {
            let owners = |path| [None, Some("ada"), Some("bob")].map(|it| allowed.allows(path, it));
            Vec::from_iter(asked.iter().map(Some).chain([None]).flat_map(owners))
        };
        for (ours, theirs) in all.iter().flat_map(|ours| all.iter().map(move |it| (ours, it))) {
            let expected = answers(ours).into_iter().zip(answers(theirs)).all(|(a, b)| a || !b);
            assert_eq!(ours.includes(theirs), expected, "{ours:?} and {theirs:?}");
            let crossed = serde_json::from_value(serde_json::json!(theirs)).unwrap();
            assert_eq!(answers(&crossed), answers(theirs));
        }
    }

    #[test]
    fn what_format_1_stored_reads_as_before() {
        let read = |json| serde_json::from_str::<AllowedResources>(json).unwrap();
        assert!(read("null").is_all() && read("[]").is_none());
        assert_eq!(read(r#"["books/4"]"#).resources(), only(&["books/4"]).resources());
    }
}

//! Filters (RFC 7644, section 3.4.2.2): which resources match, and which index finds them.

use std::cmp::Ordering;
use std::sync::LazyLock;

use ebl_api::scim::ResourceType;
use ebl_bus::Result;
use ebl_store::caseless;
use jiff::Timestamp;
use regex::{Captures, Regex};
use scim_v2::filter::{self as syntax, AttrExp, AttrPath, CompValue, CompareOp, ValFilter};
use serde_json::Value;

use crate::path::Path;
use crate::refusal;
use crate::schema::Attribute;
use crate::values::{boolean, member};

const MAX_BYTES: usize = 4096;

pub(crate) enum Filter {
    Present(Path),
    Compare(Path, CompareOp, Value),
    /// One of the values at the path matches.
    Within(Path, Box<Filter>),
    Not(Box<Filter>),
    And(Vec<Filter>),
    Or(Vec<Filter>),
}

impl Filter {
    pub(crate) fn parse(text: &str, of: ResourceType) -> Result<Self> {
        if text.len() > MAX_BYTES {
            return Err(refusal(
                "invalid_filter",
                format!("`filter` may have {MAX_BYTES} bytes at most"),
            ));
        }
        let parsed = in_standard_form(text).parse::<syntax::Filter>().map_err(|_| {
            refusal("invalid_filter", r#"`filter` must be an expression such as userName eq "ada""#)
        });
        Ok(Self::of_resource(&parsed?, of))
    }

    fn of_resource(filter: &syntax::Filter, of: ResourceType) -> Self {
        let all = |filters: &[syntax::Filter]| {
            filters.iter().map(|it| Self::of_resource(it, of)).collect()
        };
        match filter {
            syntax::Filter::Attr(test) => Self::of_test(test, |path| Path::new(path, of)),
            syntax::Filter::ValuePath(it) => {
                Self::Within(Path::new(&it.attr, of), Self::of_values(&it.filter).into())
            }
            syntax::Filter::Not(inner) => Self::Not(Self::of_resource(inner, of).into()),
            syntax::Filter::And(filters) => Self::And(all(filters)),
            syntax::Filter::Or(filters) => Self::Or(all(filters)),
        }
    }

    /// One that stands in brackets.
    pub(crate) fn of_values(filter: &ValFilter) -> Self {
        let path = |path: &AttrPath| {
            Path([&path.name].into_iter().chain(&path.sub_attr).cloned().collect())
        };
        match filter {
            ValFilter::Attr(test) => Self::of_test(test, path),
            ValFilter::Not(inner) => Self::Not(Self::of_values(inner).into()),
            ValFilter::And(filters) => Self::And(filters.iter().map(Self::of_values).collect()),
            ValFilter::Or(filters) => Self::Or(filters.iter().map(Self::of_values).collect()),
        }
    }

    fn of_test(test: &AttrExp, resolve: impl Fn(&AttrPath) -> Path) -> Self {
        let (path, op, operand) = match test {
            AttrExp::Present(path) => return Self::Present(resolve(path)),
            AttrExp::Comparison(path, op, operand) => (resolve(path), op.clone(), operand),
        };
        let operand = match operand {
            CompValue::Null if op == CompareOp::Ne => return Self::Present(path),
            CompValue::Null => return Self::Not(Self::Present(path).into()),
            CompValue::True | CompValue::False => (*operand == CompValue::True).into(),
            CompValue::Number(number) => number.clone().into(),
            CompValue::Str(text) => text.as_str().into(),
        };
        match op {
            CompareOp::Ne => Self::Not(Self::Compare(path, CompareOp::Eq, operand).into()),
            op => Self::Compare(path, op, operand),
        }
    }

    /// Whether it holds of `value`, which is one of `attribute`'s.
    pub(crate) fn matches(&self, value: &Value, attribute: Option<&Attribute>) -> bool {
        match self {
            Self::Present(path) => path.values(value).into_iter().any(|it| it != ""),
            Self::Compare(path, op, operand) => path
                .values(value)
                .into_iter()
                .any(|it| compares(it, op, operand, path.attribute(attribute))),
            Self::Within(path, inner) => path
                .values(value)
                .into_iter()
                .any(|it| inner.matches(it, path.attribute(attribute))),
            Self::Not(inner) => !inner.matches(value, attribute),
            Self::And(filters) => filters.iter().all(|it| it.matches(value, attribute)),
            Self::Or(filters) => filters.iter().any(|it| it.matches(value, attribute)),
        }
    }

    pub(crate) fn mentions(&self, name: &str) -> bool {
        match self {
            Self::Present(path) | Self::Compare(path, ..) | Self::Within(path, _) => {
                path.starts_with(name)
            }
            Self::Not(inner) => inner.mentions(name),
            Self::And(filters) | Self::Or(filters) => filters.iter().any(|it| it.mentions(name)),
        }
    }

    /// Texts, one of which every match has in one of the `indexed` attributes, if there are such.
    pub(crate) fn keys(&self, indexed: &[&'static str]) -> Option<Vec<(&'static str, &str)>> {
        let index = |path: &Path| {
            indexed.iter().copied().find(|name| path.is(&[name]) || path.is(&[name, "value"]))
        };
        match self {
            Self::Compare(path, CompareOp::Eq, Value::String(text)) => {
                Some(vec![(index(path)?, text)])
            }
            Self::Within(path, inner) => {
                let name = index(path)?;
                Some(inner.keys(&["value"])?.into_iter().map(|(_, text)| (name, text)).collect())
            }
            Self::And(filters) => filters.iter().find_map(|it| it.keys(indexed)),
            Self::Or(filters) => Some(
                filters.iter().map(|it| it.keys(indexed)).collect::<Option<Vec<_>>>()?.concat(),
            ),
            _ => None,
        }
    }

    /// The least that a value needs to match, if the filter only names values.
    pub(crate) fn example(&self) -> Option<Vec<(String, Value)>> {
        match self {
            Self::Compare(Path(names), CompareOp::Eq, operand) => {
                Some(vec![(names.join("."), operand.clone())])
            }
            Self::And(filters) => {
                Some(filters.iter().map(Self::example).collect::<Option<Vec<_>>>()?.concat())
            }
            _ => None,
        }
    }
}

fn compares(value: &Value, op: &CompareOp, operand: &Value, attribute: Option<&Attribute>) -> bool {
    let order = match (value, operand) {
        (Value::Object(_), _) => {
            return compares(
                member(value, "value"),
                op,
                operand,
                attribute.and_then(|it| it.sub("value")),
            );
        }
        (Value::Bool(own), _) => boolean(operand).map(|other| own.cmp(&other)),
        (Value::Number(own), _) => {
            own.as_f64().zip(operand.as_f64()).and_then(|(own, other)| own.partial_cmp(&other))
        }
        (Value::String(own), Value::String(other))
            if attribute.is_some_and(|it| it.r#type == "dateTime") =>
        {
            let time = |text: &str| text.parse::<Timestamp>().ok();
            time(own).zip(time(other)).map(|(own, other)| own.cmp(&other))
        }
        (Value::String(own), Value::String(other)) => {
            let is_exact = attribute.is_some_and(|it| it.case_exact);
            let [own, other] =
                [own, other].map(|text| if is_exact { text.clone() } else { caseless(text) });
            match op {
                CompareOp::Co => return own.contains(&other),
                CompareOp::Sw => return own.starts_with(&other),
                CompareOp::Ew => return own.ends_with(&other),
                _ => Some(own.cmp(&other)),
            }
        }
        _ => None,
    };
    order.is_some_and(match op {
        CompareOp::Eq => Ordering::is_eq,
        CompareOp::Gt => Ordering::is_gt,
        CompareOp::Ge => Ordering::is_ge,
        CompareOp::Lt => Ordering::is_lt,
        CompareOp::Le => Ordering::is_le,
        _ => |_| false,
    })
}

/// Entra ID sends `emails[type eq "work"].value eq "…"`, which the grammar lacks. The comparison
/// belongs inside the brackets. And the parser wants a space after `not`.
fn in_standard_form(filter: &str) -> String {
    static TEXT_OR_TAIL: LazyLock<Regex> = LazyLock::new(|| {
        let text = r#""(?:[^"\\]|\\.)*""#;
        let tail = format!(
            r#"\[((?:[^\]"]|{text})*)\]\.([A-Za-z]+ +[A-Za-z]{{2}} +(?:{text}|[A-Za-z0-9]+))"#
        );
        Regex::new(&format!("{text}|{tail}|(?i-u:not)\\("))
            .expect("the tests compile the same pattern")
    });
    let standard = |found: &Captures| match found.get(1).zip(found.get(2)) {
        Some((inner, tail)) => format!("[({}) and {}]", inner.as_str(), tail.as_str()),
        None if found[0].ends_with('(') => "not (".into(),
        None => found[0].to_owned(),
    };
    TEXT_OR_TAIL.replace_all(filter, standard).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::schema::ENTERPRISE;

    #[test]
    fn each_operator_holds_by_the_attributes_type() {
        let user = json!({
            "userName": "Ada", "externalId": "A1", "active": true, "title": "[x].value eq y",
            "emails": [{"type": "work", "value": "ada@work.example"}, {"type": "home", "value": "ada@home.example"}],
            "meta": {"created": "2026-01-01T12:00:00Z"},
            ENTERPRISE: {"manager": {"value": "usr_1"}},
        });
        for (text, holds) in [
            (r#"USERNAME Eq "ADA""#, true),
            (r#"externalId eq "a1""#, false),
            (r#"userName ne "ada" or not(active eq false)"#, true),
            (r#"userName sw "a" and userName ew "DA" and emails co "home""#, true),
            (r#"emails[type eq "work"].value eq "ada@work.example""#, true),
            (r#"emails[type eq "work"].value eq "ada@home.example""#, false),
            (r#"title eq "[x].value eq y""#, true),
            (r#"meta.created gt "2026-01-01T13:00:00+02:00""#, true),
            (r#"manager eq "usr_1" and nickName eq null and emails.type pr"#, true),
            ("nickName pr", false),
        ] {
            let filter = Filter::parse(text, ResourceType::User).unwrap();
            assert_eq!(
                filter.matches(&user, Some(Attribute::root(ResourceType::User))),
                holds,
                "{text}"
            );
        }
    }

    #[test]
    fn what_directories_send_has_keys_for_an_index() {
        let keys = |text: &str| {
            let filter = Filter::parse(text, ResourceType::User).unwrap();
            filter.keys(&["userName", "emails"]).map(|keys| format!("{keys:?}"))
        };
        assert_eq!(keys(r#"title pr and username eq "a""#).unwrap(), r#"[("userName", "a")]"#);
        assert_eq!(
            keys(r#"emails[type eq "work"].value eq "a" or emails.value eq "b""#).unwrap(),
            r#"[("emails", "a"), ("emails", "b")]"#
        );
        for text in
            [r#"userName eq "a" or title pr"#, r#"emails[type eq "work"]"#, r#"userName ne "a""#]
        {
            assert_eq!(keys(text), None, "{text}");
        }
    }
}

//! PATCH (RFC 7644, section 3.5.2), as Entra ID and Okta mean it where they stray from that.

use ebl_api::scim::ResourceType;
use ebl_bus::{Error, Result};
use scim_v2::filter::PatchPath;
use serde_json::{Value, json};

use crate::filter::Filter;
use crate::path::{self, Path};
use crate::refusal;
use crate::schema::{Attribute, ENTERPRISE};
use crate::values::{Object, check_size, conform, conform_one, each, member, member_mut, prune};

/// In one request, apart from those on a group's members.
const MAX_CHANGES: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Op {
    Add,
    Replace,
    Remove,
}

/// One operation on one attribute.
pub(crate) struct Change {
    pub(crate) op: Op,
    /// It ends at the first attribute that has several values.
    pub(crate) path: Path,
    /// Which of those values it is about.
    pub(crate) filter: Option<Filter>,
    /// Which part of them.
    pub(crate) sub: Option<String>,
    pub(crate) value: Value,
    /// The other reading of a path that may be the URN of an extension.
    extension: Option<Path>,
}

/// The changes of a `PatchOp` that can be read, and the fault of the first that cannot.
pub(crate) fn changes(request: Object, of: ResourceType) -> Result<(Vec<Change>, Option<Error>)> {
    let Value::Array(operations) = member_mut(&mut request.into(), "Operations").take() else {
        return Err(refusal("invalid_syntax", "a PATCH must have a list of `Operations`"));
    };
    let (mut changes, mut fault, mut counted) = (Vec::new(), None, 0);
    for change in operations.into_iter().flat_map(|operation| of_operation(operation, of)) {
        counted += usize::from(
            !change.as_ref().is_ok_and(|it| of == ResourceType::Group && it.path.is(&["members"])),
        );
        match change {
            Ok(change) if counted > MAX_CHANGES => {
                let detail = || format!("a PATCH may change {MAX_CHANGES} attributes at most");
                fault.get_or_insert_with(|| Error::too_large(detail()));
                changes.extend(change.path.is(&["active"]).then_some(change));
            }
            Ok(change) => changes.push(change),
            Err(error) => _ = fault.get_or_insert(error),
        }
    }
    Ok((changes, fault))
}

fn of_operation(mut operation: Value, of: ResourceType) -> Vec<Result<Change>> {
    let fault = |code, detail| vec![Err(refusal(code, detail))];
    let value = member_mut(&mut operation, "value").take();
    let op = match member(&operation, "op").as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("add") => Op::Add,
        Some("replace") => Op::Replace,
        Some("remove") => Op::Remove,
        _ => return fault("invalid_syntax", "`op` must be add, replace or remove"),
    };
    match (member(&operation, "path").as_str().filter(|path| !path.is_empty()), value) {
        (Some(path), value) => {
            vec![Change::new(op, path, value, of).and_then(|change| change.explicit(of))]
        }
        (None, _) if op == Op::Remove => fault("no_target", "`remove` needs a `path`"),
        // The names may be paths themselves, and Okta repeats `id`.
        (None, Value::Object(members)) => members
            .into_iter()
            .take(MAX_CHANGES + 1)
            .map(|(path, value)| Change::new(op, &path, value, of))
            .collect(),
        (None, _) => fault("invalid_value", "without a `path`, `value` must be an object"),
    }
}

impl Change {
    fn new(op: Op, path: &str, value: Value, of: ResourceType) -> Result<Self> {
        let extension = Path::of_extension(path, of);
        let parsed = match (path::parse(path), &extension) {
            (Ok(parsed), _) if !value.is_object() || extension.is_none() => parsed,
            (_, Some(whole)) => {
                return Ok(Self {
                    op,
                    path: whole.clone(),
                    filter: None,
                    sub: None,
                    value,
                    extension,
                });
            }
            (parsed, None) => parsed?,
        };
        let (mut path, filter, mut sub) = match parsed {
            PatchPath::Attr(path) => (Path::new(&path, of), None, None),
            PatchPath::Value(it) => {
                (Path::new(&it.attr, of), Some(Filter::of_values(&it.filter)), it.sub_attr)
            }
        };
        if path.0.len() > 1 && Attribute::root(of).sub(&path.0[0]).is_some_and(|it| it.multi_valued)
        {
            sub = path.0.pop();
        }
        // Another manager does not keep the name of the last.
        if path.is(&[ENTERPRISE, "manager", "value"]) {
            path.0.pop();
        }
        Ok(Self { op, path, filter, sub, value, extension })
    }

    /// One whose operation names its path cannot be passed over.
    fn explicit(self, of: ResourceType) -> Result<Self> {
        let name = &self.path.0[0];
        match Attribute::root(of).sub(name) {
            None if !name.contains(':') => {
                Err(refusal("invalid_path", format!("there is no attribute `{name}`")))
            }
            Some(it) if it.mutability == "readOnly" => {
                Err(refusal("mutability", format!("`{name}` cannot be changed")))
            }
            Some(it) if it.required && self.op == Op::Remove => {
                Err(refusal("mutability", format!("`{name}` is required")))
            }
            _ => Ok(self),
        }
    }

    pub(crate) fn apply(&self, resource: &mut Value, of: ResourceType) -> Result<()> {
        check_size(&self.value)?;
        let root = Attribute::root(of);
        if root.sub(&self.path.0[0]).is_some_and(|it| !it.is_stored()) {
            return Ok(());
        }
        let attribute = self.path.attribute(Some(root));
        let path = self
            .extension
            .as_ref()
            .filter(|it| !it.values(resource).is_empty())
            .unwrap_or(&self.path);
        let slot = path.0.iter().fold(&mut *resource, |value, name| member_mut(value, name));
        let primaries =
            Vec::from_iter(each(slot).iter().filter(|it| it["primary"] == true).cloned());
        if self.filter.is_some() || self.sub.is_some() {
            self.apply_to_some(slot, attribute)?;
        } else {
            self.apply_to_whole(slot, conform(self.value.clone(), attribute)?);
        }
        // A value that is made the primary one takes that from the others.
        if let Value::Array(items) = slot
            && items.iter().any(|it| it["primary"] == true && !primaries.contains(it))
        {
            items
                .iter_mut()
                .filter(|it| primaries.contains(it))
                .for_each(|it| it["primary"] = false.into());
        }
        *resource = conform_one(resource.take(), root)?;
        prune(resource);
        check_size(resource)
    }

    fn apply_to_whole(&self, slot: &mut Value, value: Value) {
        let is_same =
            |a: &Value, b: &Value| a == b || (!a["value"].is_null() && a["value"] == b["value"]);
        match (self.op, slot, value) {
            // Entra ID lists the values that are to go.
            (Op::Remove, Value::Array(items), Value::Array(listed)) => {
                items.retain(|item| !listed.iter().any(|it| is_same(it, item)));
            }
            (Op::Remove, slot, _) => *slot = Value::Null,
            (Op::Add, _, Value::Null) => {}
            (Op::Add, Value::Array(items), Value::Array(more)) => {
                for new in more {
                    match (
                        items.iter_mut().find(|it| is_same(it, &new) && it["type"] == new["type"]),
                        new,
                    ) {
                        (Some(known), Value::Object(parts)) => merge(known, parts),
                        (Some(_), _) => {}
                        (None, new) => items.push(new),
                    }
                }
            }
            (_, slot @ Value::Object(_), Value::Object(parts)) if !parts.contains_key("value") => {
                merge(slot, parts)
            }
            (_, slot, value) => *slot = value,
        }
    }

    fn apply_to_some(&self, slot: &mut Value, attribute: Option<&Attribute>) -> Result<()> {
        let is_meant =
            |item: &Value| self.filter.as_ref().is_none_or(|it| it.matches(item, attribute));
        let conformed =
            |value: Value| attribute.map_or(Ok(value.clone()), |it| conform_one(value, it));
        let mut items = each(slot).to_vec();
        let parts = match (self.op, &self.sub) {
            // An entry is nothing without its value.
            (Op::Remove, Some(sub)) if !sub.eq_ignore_ascii_case("value") => json!({sub: null}),
            (Op::Remove, _) => Value::Null,
            (_, Some(sub)) => json!({sub: self.value}),
            (_, None) => each(&self.value).first().cloned().unwrap_or_default(),
        };
        let example = || self.filter.as_ref().map_or(Some(Vec::new()), Filter::example);
        match conformed(parts)? {
            Value::Object(parts) if self.op != Op::Remove && !items.iter().any(is_meant) => {
                // Entra ID expects `emails[type eq "work"].value` to make the entry.
                let example =
                    example().ok_or_else(|| refusal("no_target", "no value matches the `path`"))?;
                items.push(conformed(example.into_iter().chain(parts).collect())?);
            }
            Value::Object(parts) if self.op == Op::Replace && self.sub.is_none() => {
                let new = conformed(example().into_iter().flatten().chain(parts).collect())?;
                items
                    .iter_mut()
                    .filter(|item| is_meant(item))
                    .for_each(|item| item.clone_from(&new));
            }
            Value::Object(parts) => {
                items
                    .iter_mut()
                    .filter(|item| is_meant(item))
                    .for_each(|item| merge(item, parts.clone()));
            }
            _ => items.retain(|item| !is_meant(item)),
        }
        *slot = items.into();
        Ok(())
    }
}

fn merge(into: &mut Value, parts: Object) {
    parts.into_iter().for_each(|(name, value)| *member_mut(into, &name) = value);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(operation: Value) -> Result<Value> {
        let mut user = json!({
            "name": {"givenName": "Ada", "familyName": "King"},
            "emails": [{"type": "work", "value": "a@work.example", "primary": true}],
            ENTERPRISE: {"manager": {"value": "usr_1", "displayName": "Charles"}},
        });
        let request = Object::from_iter([("operations".into(), json!([operation]))]);
        let (changes, fault) = changes(request, ResourceType::User)?;
        changes.iter().try_for_each(|change| change.apply(&mut user, ResourceType::User))?;
        fault.map_or(Ok(user), Err)
    }

    #[test]
    fn each_kind_of_path_changes_what_it_names() {
        let work = |primary| json!({"type": "work", "value": "a@work.example", "primary": primary});
        let home = json!({"type": "home", "value": "a@home.example", "primary": true});
        for (op, path, value, name, wanted) in [
            (
                "replace",
                "NAME",
                json!({"FamilyName": "Byron"}),
                "name",
                json!({"givenName": "Ada", "familyName": "Byron"}),
            ),
            ("Remove", "name.givenName", json!(null), "name", json!({"familyName": "King"})),
            ("add", "emails", home.clone(), "emails", json!([work(false), home])),
            ("add", "emails", json!([work(true)]), "emails", json!([work(true)])),
            (
                "Replace",
                r#"emails[type eq "home"].value"#,
                json!("h"),
                "emails",
                json!([work(true), {"type": "home", "value": "h"}]),
            ),
            ("remove", r#"emails[type eq "WORK"].value"#, json!(null), "emails", json!(null)),
            ("remove", r#"emails[type eq "home"]"#, json!(null), "emails", json!([work(true)])),
            (
                "Add",
                r#"roles[primary eq "True"].value"#,
                json!("Buyer"),
                "roles",
                json!([{"primary": true, "value": "Buyer"}]),
            ),
            ("Add", "manager", json!("usr_2"), ENTERPRISE, json!({"manager": {"value": "usr_2"}})),
            ("remove", ENTERPRISE, json!(null), ENTERPRISE, json!(null)),
            (
                "add",
                "urn:example:2.0:User:floor",
                json!(3),
                "urn:example:2.0:User",
                json!({"floor": 3}),
            ),
            ("replace", "", json!({"id": "x", "active": "False"}), "active", json!(false)),
            (
                "replace",
                "",
                json!({"urn:example:1.0": {"floor": 3}}),
                "urn:example:1.0",
                json!({"floor": 3}),
            ),
            (
                "add",
                "urn:example:Staff",
                json!({"floor": 3}),
                "urn:example:Staff",
                json!({"floor": 3}),
            ),
            (
                "replace",
                "manager.value",
                json!("usr_2"),
                ENTERPRISE,
                json!({"manager": {"value": "usr_2"}}),
            ),
            (
                "add",
                "emails",
                json!({"type": "work", "value": "a@work.example"}),
                "emails",
                json!([work(true)]),
            ),
            (
                "replace",
                r#"emails[type eq "work"]"#,
                json!({"value": "b"}),
                "emails",
                json!([{"type": "work", "value": "b"}]),
            ),
            ("replace", "password", json!("a dummy"), "password", json!(null)),
        ] {
            assert_eq!(
                patched(json!({"op": op, "path": path, "value": value})).unwrap()[name],
                wanted,
                "{op} {path}"
            );
        }
    }

    #[test]
    fn what_cannot_be_done_has_its_code() {
        for (op, path, code) in [
            ("move", "title", "invalid_syntax"),
            ("remove", "", "no_target"),
            ("remove", "userName", "mutability"),
            ("replace", "id", "mutability"),
            ("replace", "shoeSize", "invalid_path"),
            ("replace", "emails[", "invalid_path"),
            ("replace", "active", "invalid_value"),
            ("replace", r#"emails[type sw "x"].value"#, "no_target"),
        ] {
            assert_eq!(
                patched(json!({"op": op, "path": path, "value": "x"})).unwrap_err().code(),
                code,
                "{op} {path}"
            );
        }
    }
}

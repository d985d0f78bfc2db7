//! Cards that stand for a group of contacts. 4.0 has `KIND` and `MEMBER` for them. 3.0 has nothing,
//! so programs use Apple's names there.

use std::collections::HashSet;

use super::escape::{self, Syntax};
use super::{Card, Property, Version};

const KIND: Names = Names { v3: "X-ADDRESSBOOKSERVER-KIND", v4: "KIND" };
const MEMBER: Names = Names { v3: "X-ADDRESSBOOKSERVER-MEMBER", v4: "MEMBER" };
const URN: &str = "urn:uuid:";

struct Names {
    v3: &'static str,
    v4: &'static str,
}

impl Names {
    fn of(&self, version: Version) -> &'static str {
        if version == Version::V3 { self.v3 } else { self.v4 }
    }

    fn include(&self, property: &Property) -> bool {
        property.is(self.v3) || property.is(self.v4)
    }
}

/// What a member's URI and its contact's `UID` have in common. Programs put `urn:uuid:` before any
/// UID, even one that has it already. A UUID is the same in any letter case.
pub(crate) fn member_key(uid: &str) -> String {
    let uid = without_urn(uid);
    if uuid::Uuid::try_parse(uid).is_ok() { uid.to_ascii_lowercase() } else { uid.into() }
}

fn without_urn(mut uid: &str) -> &str {
    while let Some((_, rest)) =
        uid.split_at_checked(URN.len()).filter(|(start, _)| start.eq_ignore_ascii_case(URN))
    {
        uid = rest;
    }
    uid
}

impl Property {
    /// The [key](member_key) of the contact that it names as a member.
    pub(crate) fn member(&self) -> Option<String> {
        let uri = MEMBER.include(self).then(|| escape::mend(self.value.trim(), Syntax::Uri, false));
        uri.map(|uri| member_key(&uri))
    }
}

impl Card {
    pub(crate) fn is_group(&self) -> bool {
        let mut kinds = self.properties.iter().filter(|property| KIND.include(property));
        kinds.any(|kind| kind.value.trim().eq_ignore_ascii_case("group"))
    }

    /// The [keys](member_key) of its members.
    pub(crate) fn members(&self) -> impl Iterator<Item = String> {
        self.properties.iter().filter_map(Property::member)
    }

    /// Takes the contacts with the UIDs `gone` out of the group, and puts `successor` in if any of
    /// them was there. Says whether that changed it.
    pub(crate) fn replace_members(&mut self, gone: &[String], successor: Option<&str>) -> bool {
        let gone: HashSet<_> = gone.iter().map(|uid| member_key(uid)).collect();
        let count = self.properties.len();
        self.properties.retain(|it| it.member().is_none_or(|key| !gone.contains(&key)));
        let is_changed = self.properties.len() < count;
        if let Some(uid) = successor.map(without_urn)
            && is_changed
            && self.members().all(|member| member != member_key(uid))
        {
            self.properties.push(Property::new(MEMBER.of(self.version), format!("{URN}{uid}")));
        }
        is_changed
    }

    /// Whether it is a group that a reader of its version would not know as one.
    pub(crate) fn is_misspelled_group(&self) -> bool {
        let is_foreign = |property: &Property| {
            [KIND, MEMBER]
                .iter()
                .any(|it| it.include(property) && !property.is(it.of(self.version)))
        };
        self.is_group() && self.properties.iter().any(is_foreign)
    }

    /// Gives a group's properties the names of the card's version, and each of them once.
    pub(crate) fn respell_group(&mut self) {
        if !self.is_group() {
            return;
        }
        let (version, mut has_kind, mut members) = (self.version, false, HashSet::new());
        self.properties.retain_mut(|property| {
            if KIND.include(property) {
                (property.name, property.value) = (KIND.of(version).into(), "group".into());
                return !std::mem::replace(&mut has_kind, true);
            }
            let Some(key) = property.member() else { return true };
            property.name = MEMBER.of(version).into();
            property.value = escape::mend(&property.value, Syntax::Uri, false);
            members.insert(key)
        });
    }
}

//! Roles. Each becomes one without permissions, which apps see in the claim `roles`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::HEXLOWER;
use ebl_api::authz::{ListRoles, SetRole};
use ebl_sheet::column_key;

use super::Import;
use super::export::{Group, HeldRoles, Realm, is_built_in};

/// The app whose role it is, if any, and its name.
type Key<'a> = (Option<&'a str>, &'a str);

pub(super) struct Roles<'a> {
    composites: HashMap<Key<'a>, &'a HeldRoles>,
    /// What those that are carried are called here.
    names: HashMap<Key<'a>, String>,
}

fn keys(held: &HeldRoles) -> impl Iterator<Item = Key<'_>> {
    let of_apps = held
        .client
        .iter()
        .flat_map(|(app, names)| names.iter().map(move |name| (Some(&**app), &**name)));
    held.realm.iter().map(|name| (None, &**name)).chain(of_apps)
}

fn held_by_groups(groups: &[Group]) -> Vec<&HeldRoles> {
    groups
        .iter()
        .flat_map(|group| held_by_groups(&group.sub_groups).into_iter().chain([&group.roles]))
        .collect()
}

/// Whether it means something to Keycloak alone.
fn is_keycloaks((app, name): Key) -> bool {
    app.map_or(
        ["offline_access", "uma_authorization"].contains(&name)
            || name.starts_with("default-roles-"),
        |app| is_built_in(app) || name == "uma_protection",
    )
}

/// The nearest that a role can be called here.
fn slug((app, name): Key) -> String {
    let plain = |word: &str| {
        word.split('_')
            .map(|it| column_key(it).replace(|c: char| !c.is_ascii(), ""))
            .collect::<Vec<_>>()
            .join("_")
    };
    let words = |text: &str| {
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').map(plain);
        Vec::from_iter(words.filter(|word| !word.is_empty())).join("-")
    };
    // No role of the realm comes out with two dashes.
    let whole = Vec::from_iter(app.into_iter().chain([name]).map(words)).join("--");
    match format!("{:.54}", whole.trim_start_matches(['_', '-'])) {
        // These have every right here, or can read everything.
        built_in if ["admin", "viewer"].contains(&&*built_in) => format!("realm-{built_in}"),
        empty if empty.is_empty() => "role".into(),
        slug => slug,
    }
}

fn title((app, name): Key) -> String {
    app.map_or_else(|| format!("role {name}"), |app| format!("role {name} of {app}"))
}

impl Import {
    pub(super) async fn roles<'a>(&mut self, realm: &'a Realm) -> Result<Roles<'a>> {
        let of_apps = realm
            .roles
            .client
            .iter()
            .flat_map(|(app, roles)| roles.iter().map(move |role| (Some(&**app), role)));
        let defined = realm.roles.realm.iter().map(|role| (None, role)).chain(of_apps);
        let composites =
            HashMap::from_iter(defined.map(|(app, role)| ((app, &*role.name), &role.composites)));
        // Keycloak makes a role that is held and not defined.
        let held = realm
            .users
            .iter()
            .map(|user| &user.roles)
            .chain(held_by_groups(&realm.groups))
            .flat_map(keys);
        let mut by_slug = BTreeMap::<_, BTreeSet<Key>>::new();
        for key in composites.keys().copied().chain(held).filter(|key| !is_keycloaks(*key)) {
            by_slug.entry(slug(key)).or_default().insert(key);
        }

        let present = HashMap::<_, _>::from_iter(
            self.list(ListRoles::new()).await?.into_iter().map(|it| (it.name.to_string(), it)),
        );
        let (mut names, mut new, mut old) = (HashMap::new(), 0, 0);
        for (slug, key, is_alone) in by_slug
            .iter()
            .flat_map(|(slug, keys)| keys.iter().map(move |key| (slug, *key, keys.len() == 1)))
        {
            // Two that became one would give each other's holders more than they had.
            let name = match is_alone || key == (None, &**slug) {
                true => slug.clone(),
                false => format!(
                    "{slug}-{:.8}",
                    HEXLOWER.encode(digest(&SHA256, title(key).as_bytes()).as_ref())
                ),
            };
            match present.get(&name) {
                Some(role) if role.permissions.is_empty() && role.assigns.is_empty() => old += 1,
                Some(_) => {
                    self.lose(
                        &title(key),
                        "a role of this name has permissions here, so nobody is given it",
                    );
                    continue;
                }
                None if self
                    .make(&title(key), SetRole::new(name.parse()?, Vec::new()))
                    .await?
                    .is_some() =>
                {
                    new += 1
                }
                None => continue,
            }
            if key != (None, &*name) {
                self.lose(
                    &format!("{} is now {name}", title(key)),
                    "the names of these roles, which cannot be used here",
                );
            }
            names.insert(key, name);
        }
        self.counts.push(("roles", new, old));
        Ok(Roles { composites, names })
    }

    /// The names here of the roles that `holder` has in the realm, with those that composite ones include.
    pub(super) fn carried_roles(
        &mut self,
        thing: &str,
        holder: &str,
        held: &HeldRoles,
        roles: &Roles,
    ) -> BTreeSet<String> {
        let (mut open, mut seen) = (Vec::from_iter(keys(held)), BTreeSet::new());
        while let Some(key) = open.pop() {
            if seen.insert(key) {
                open.extend(roles.composites.get(&key).into_iter().flat_map(|parts| keys(parts)));
            }
        }
        if seen.iter().any(|(app, _)| *app == Some("realm-management")) {
            self.lose(thing, "rights to administer the realm; grant `admin` or a role of your own to those who need it");
        }
        let carried =
            BTreeSet::from_iter(seen.iter().filter_map(|key| roles.names.get(key).cloned()));
        let granted = self.grants.get(holder).cloned().unwrap_or_default();
        for name in
            granted.difference(&carried).filter(|name| roles.names.values().any(|it| it == *name))
        {
            self.note_surplus(thing, name);
        }
        carried
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_gives_a_slug_and_none_a_built_in_role() {
        for (key, wanted) in [
            ((None, "order_manager"), "order_manager"),
            ((None, "ROLE_Käufer (EU)"), "role_kaufer-eu"),
            ((None, "Admin"), "realm-admin"),
            ((None, "_viewer"), "realm-viewer"),
            ((Some("https://shop"), "admin"), "https-shop--admin"),
            ((None, "管理者"), "role"),
        ] {
            assert_eq!(slug(key), wanted);
        }
    }
}

//! A realm's own settings. None is carried, so those that it makes use of are listed.

use serde_json::Value;

use super::Import;
use super::export::Realm;

/// By the name in the export.
const SETTINGS: [(&str, &str); 12] = [
    ("identityProviders", "identity providers"),
    ("federatedUsers", "users who are kept in LDAP or another store"),
    ("organizations", "organizations"),
    ("defaultGroups", "the groups that new users join"),
    ("passwordPolicy", "the password policy; see the settings `ebl.authn.*`"),
    ("smtpServer", "the mail server"),
    ("loginTheme", "the theme of the sign-in pages"),
    ("emailTheme", "the theme of mails"),
    ("registrationAllowed", "self-registration"),
    ("verifyEmail", "the demand that users verify their address"),
    ("eventsEnabled", "past events"),
    ("scopeMappings", "the roles that scopes are limited to"),
];

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        // Each realm has the mapping of `offline_access`.
        Value::Array(items) => items.iter().any(|it| it["clientScope"] != "offline_access"),
        Value::Object(members) => !members.is_empty(),
        _ => true,
    }
}

impl Import {
    pub(super) fn settings(&mut self, realm: &Realm) {
        let setting = |name| realm.settings.get(name).unwrap_or(&Value::Null);
        let others = [
            (
                true,
                "sessions, signing keys, lifetimes of tokens, and the times when users were created",
            ),
            (
                realm.users.is_empty(),
                "users, as this export has none; only `kc.sh export` includes them",
            ),
            (
                *setting("enabled") == false,
                "that the realm is disabled; its users can sign in here",
            ),
            (
                is_set(&setting("components")["org.keycloak.storage.UserStorageProvider"]),
                "LDAP and other stores of users",
            ),
            (
                setting("browserFlow").as_str().is_some_and(|flow| flow != "browser"),
                "a sign-in flow of your own; `ebl.authn.require_totp` demands a second factor of all",
            ),
        ];
        let used = SETTINGS.map(|(name, what)| (is_set(setting(name)), what));
        for (_, what) in used.into_iter().chain(others).filter(|(is_used, _)| *is_used) {
            self.lose(&format!("realm {}", realm.realm), what);
        }
    }
}

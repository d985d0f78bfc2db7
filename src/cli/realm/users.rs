//! Users, who go through the import of users as JSON Lines.

use std::collections::{HashMap, HashSet};
use std::str::FromStr;

use anyhow::Result;
use ebl_api::user::{ImportUsers, ListUsers, Locale, UserImport, UserStatus, Username};
use ebl_api::{Email, Name};
use ebl_bus::Operation;
use ebl_store::caseless;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Map, Value, json};

use super::Import;
use super::credentials::Credential;
use super::export::{Realm, User, has_variable};
use super::groups::Groups;
use super::roles::Roles;

const ROWS_PER_REQUEST: usize = 5000;
/// The kinds of credential that are no second factor.
const NO_FACTORS: [&str; 3] = ["password", "password-history", "webauthn-passwordless"];
const RECOVERY_CODES: &str = "recovery-authn-codes";

impl Import {
    pub(super) async fn users(
        &mut self,
        realm: &Realm,
        roles: &Roles<'_>,
        groups: &Groups,
    ) -> Result<()> {
        let present = self.list(ListUsers::new()).await?;
        // A directory may have given them another external id since.
        let mut known = HashMap::<_, _>::from_iter(present.iter().filter_map(|it| {
            Some((it.subject.as_deref().or(it.fields.external_id.as_deref())?, &it.id))
        }));
        let logins =
            present.iter().flat_map(|it| [Some(&*it.fields.username), it.fields.email.as_deref()]);
        let mut logins = HashSet::<_>::from_iter(logins.flatten().map(caseless));
        let usernames = HashSet::from_iter(realm.users.iter().map(|it| caseless(&it.username)));
        let (mut rows, mut old) = (Vec::new(), 0);
        for user in realm.users.iter().filter(|it| it.service_account_client_id.is_none()) {
            let thing = format!("user {}", user.username);
            let external_id =
                user.id.clone().unwrap_or_else(|| format!("{}/{}", realm.realm, user.username));
            let mut row = match known.get(&*external_id) {
                Some(id) => json!({"id": id}),
                None => {
                    let Some(row) =
                        self.new_user(&thing, user, &external_id, &usernames, &mut logins)
                    else {
                        continue;
                    };
                    row
                }
            };
            self.add_credentials(&thing, user, &external_id, &mut row);
            let id = known.remove(&*external_id).map_or("", String::as_str);
            old += usize::from(!id.is_empty());
            row["groups"] = json!(self.carried_groups(&thing, id, &user.groups, groups));
            row["roles"] = json!(self.carried_roles(&thing, id, &user.roles, roles));
            self.note_groups_left(&thing, id, &user.groups, groups);
            rows.push((thing, row));
        }
        let is_gone = |user: &&ebl_api::user::User| {
            user.subject.as_deref().is_some_and(|it| known.contains_key(it))
        };
        for user in
            present.iter().filter(is_gone).filter(|it| it.fields.status != UserStatus::Disabled)
        {
            let what = "the deletion of users whom an earlier import made and this export lacks; disable those who have left";
            self.lose(&format!("user {}", user.fields.username), what);
        }
        let mut new = 0;
        for rows in rows.chunks(ROWS_PER_REQUEST) {
            new += self.send(rows).await?;
        }
        self.counts.push(("users", new, old));
        Ok(())
    }

    fn new_user(
        &mut self,
        thing: &str,
        user: &User,
        external_id: &str,
        usernames: &HashSet<String>,
        logins: &mut HashSet<String>,
    ) -> Option<Value> {
        if user.username.parse::<Username>().is_err()
            || has_variable(&user.username)
            || external_id.parse::<Name>().is_err()
        {
            self.lose(thing, "users whose username or id is a variable, or too long");
            return None;
        }
        if !logins.insert(caseless(&user.username)) {
            self.lose(thing, "users whose username somebody else has here");
            return None;
        }
        let mut email = self.checked::<Email>(thing, "e-mail addresses", &user.email);
        let is_taken = |email: &mut &str| {
            caseless(email) != caseless(&user.username)
                && (usernames.contains(&caseless(email)) || !logins.insert(caseless(email)))
        };
        if email.take_if(is_taken).is_some() {
            self.lose(thing, "e-mail addresses that somebody else has here");
        }
        let attributes = Map::from_iter(user.attributes.iter().map(|(name, value)| {
            match value.as_array().map(Vec::as_slice) {
                Some([only]) => (name.clone(), only.clone()),
                _ => (name.clone(), value.clone()),
            }
        }));
        Some(json!({
            "username": user.username,
            "external_id": external_id,
            "oidc_subject": user.id,
            "email": email,
            "email_verified": email.is_some() && user.email_verified,
            "given_name": self.checked::<Name>(thing, "names", &user.first_name),
            "family_name": self.checked::<Name>(thing, "names", &user.last_name),
            "locale": attributes.get("locale").and_then(Value::as_str).filter(|it| it.parse::<Locale>().is_ok()),
            "attributes": attributes,
        }))
    }

    /// The text, if it is a `T`.
    fn checked<'a, T: FromStr>(
        &mut self,
        thing: &str,
        what: &str,
        text: &'a str,
    ) -> Option<&'a str> {
        let text = Some(text.trim()).filter(|it| !it.is_empty())?;
        if text.parse::<T>().is_err() || has_variable(text) {
            self.lose(thing, format_args!("{what} that cannot be stored here"));
            return None;
        }
        Some(text)
    }

    /// Whoever would have fewer factors than before is disabled.
    fn add_credentials(&mut self, thing: &str, user: &User, salt: &str, row: &mut Value) {
        let credentials = Vec::from_iter(user.credentials.iter().map(Credential::new));
        let password = credentials.iter().find(|it| it.kind() == "password");
        match password.map(|it| it.password_hash(salt).map(|hash| (ebl_authn::check_password_hash(&hash), hash))) {
            Some(Some((Ok(()), hash))) => row["password_hash"] = hash.into(),
            Some(Some((Err(error), _))) => self.lose(thing, format_args!("passwords, so these users must reset theirs: {error}")),
            _ => self.lose(thing, "passwords that the export lacks, so these users must set one by a reset or an invitation"),
        }
        let factors =
            Vec::from_iter(credentials.iter().filter(|it| !NO_FACTORS.contains(&it.kind())));
        let totp = factors.iter().find_map(|it| it.totp_secret());
        let loses_a_factor = totp.is_none() && (user.totp || !factors.is_empty());
        if !user.enabled || loses_a_factor {
            row["status"] = "disabled".into();
        }
        let has = |kind: &str| credentials.iter().any(|it| it.kind() == kind);
        let notes = [
            (
                loses_a_factor,
                "second factors other than TOTP with SHA-1, 6 digits and 30 seconds; these users are disabled until you enable them",
            ),
            (
                totp.is_some()
                    && factors.iter().filter(|it| it.kind() != RECOVERY_CODES).count() > 1,
                "further second factors, besides the one authenticator that a user has here",
            ),
            (has("webauthn-passwordless"), "passkeys"),
            (has(RECOVERY_CODES), "recovery codes; users can make new ones"),
            (password.is_some_and(Credential::is_temporary), "the required action UPDATE_PASSWORD"),
            (!user.federated_identities.is_empty(), "links to other identity providers"),
        ];
        notes.into_iter().filter(|(is_so, _)| *is_so).for_each(|(_, what)| self.lose(thing, what));
        user.required_actions
            .iter()
            .for_each(|action| self.lose(thing, format_args!("the required action {action}")));
        row["totp_secret"] = json!(totp);
    }

    /// Says how many of them are new.
    async fn send(&mut self, rows: &[(String, Value)]) -> Result<usize> {
        if !self.client_exists {
            return Ok(rows.len());
        }
        let line = |(_, row): &(String, Value)| {
            // A dry run has not made the groups and roles.
            let is_sent = |name: &str, value: &Value| {
                !(value.is_null() || self.is_dry_run && ["groups", "roles"].contains(&name))
            };
            let members =
                row.as_object().into_iter().flatten().filter(|(name, value)| is_sent(name, value));
            format!(
                "{}\n",
                Value::from_iter(members.map(|(name, value)| (name.clone(), value.clone())))
            )
        };
        let request = (self.remote.operation(&self.client, ImportUsers::SPEC.address().as_str()))
            .header(CONTENT_TYPE, "application/jsonl")
            .query(&[("dry_run", self.is_dry_run)])
            .body(String::from_iter(rows.iter().map(line)));
        let outcome: UserImport = self.remote.json(request).await?;
        for problem in outcome.problems {
            let row =
                usize::try_from(problem.line).ok().and_then(|line| rows.get(line.checked_sub(1)?));
            let was_taken = outcome.rows.binary_search_by_key(&problem.line, |it| it.line).is_ok();
            let what = if was_taken {
                problem.message
            } else {
                format!("users who were refused: {}", problem.message)
            };
            self.lose(row.map_or("users", |(thing, _)| thing), what);
        }
        Ok(outcome.created)
    }
}

//! OpenID Connect clients, which become apps with the same `client_id` and secret.

use std::collections::HashMap;

use anyhow::Result;
use ebl_api::Name;
use ebl_api::authz::SetMember;
use ebl_api::client::{AppFields, CreateApp, ListApps, SigningAlgorithm};

use super::Import;
use super::export::{Client, Realm, User, has_variable, is_built_in};
use super::groups::Groups;
use super::roles::Roles;

/// A secret with fewer bytes can be guessed.
const MIN_SECRET_BYTES: usize = 16;
/// The scopes of a new realm, whose claims apps get here too or do not miss.
const STANDARD_SCOPES: [&str; 8] =
    ["profile", "email", "roles", "groups", "acr", "basic", "web-origins", "service_account"];

impl Client {
    fn attribute(&self, name: &str) -> &str {
        self.attributes.get(name).and_then(|it| it.as_str()).unwrap_or_default()
    }

    fn signs_users_in(&self) -> bool {
        self.standard_flow_enabled != Some(false) && !self.bearer_only
    }
}

impl Import {
    pub(super) async fn apps(
        &mut self,
        realm: &Realm,
        roles: &Roles<'_>,
        groups: &Groups,
    ) -> Result<()> {
        let present = self.list(ListApps::new()).await?.into_iter();
        let present =
            HashMap::<_, _>::from_iter(present.map(|app| (app.client_id().to_owned(), app.id)));
        let (mut new, mut old) = (0, 0);
        for client in realm.clients.iter().filter(|it| !is_built_in(&it.client_id)) {
            let thing = &format!("app {}", client.client_id);
            let is_its_account =
                |user: &&User| user.service_account_client_id.as_ref() == Some(&client.client_id);
            let account = realm.users.iter().find(is_its_account);
            let is_account_off = account.is_some_and(|it| !it.enabled);
            if present.contains_key(&client.client_id)
                && (client.enabled == Some(false) || is_account_off)
            {
                self.lose(thing, "that these apps, or their service accounts, are disabled; one that was imported earlier works until you delete it");
            }
            let Some(mut create) = self.new_app(thing, client) else { continue };
            create.fields.users_only |= is_account_off;
            let id = match present.get(&client.client_id) {
                Some(id) => {
                    old += 1;
                    id.clone()
                }
                None => {
                    let Some(id) = self.make(thing, create).await? else { continue };
                    new += 1;
                    id
                }
            };
            let Some(account) = account.filter(|it| it.enabled) else { continue };
            self.lose(thing, "the `sub` of service accounts; an app's own tokens have its id here");
            self.grant(thing, &id, &account.roles, roles).await?;
            self.note_groups_left(thing, &id, &account.groups, groups);
            for group in self.carried_groups(thing, &id, &account.groups, groups) {
                self.make(thing, SetMember::new(group, &id)).await?;
            }
        }
        self.counts.push(("apps", new, old));
        Ok(())
    }

    fn new_app(&mut self, thing: &str, client: &Client) -> Option<CreateApp> {
        let client_id = client.client_id.parse::<Name>().ok().filter(|id| !has_variable(id));
        let fault = match () {
            () if client.protocol.as_ref().is_some_and(|it| it != "openid-connect") => {
                Some("apps that use SAML")
            }
            () if client.enabled == Some(false) => Some("apps that are disabled"),
            () if !client.authentication_flow_binding_overrides.is_empty() => Some(
                "apps with a sign-in flow of their own, which may ask for more than sign-in does here",
            ),
            () => client_id.is_none().then_some(
                "apps whose `clientId` is a variable, or not one line of 200 characters",
            ),
        };
        if let Some(fault) = fault {
            self.lose(thing, fault);
            return None;
        }
        let name = client
            .name
            .parse::<Name>()
            .ok()
            .filter(|name| !has_variable(name))
            .or(client_id.clone())?;
        let mut create = CreateApp::new(self.app_fields(thing, name, client));
        (create.public, create.client_id) = (client.public_client, client_id);
        if !client.public_client {
            let is_known = |secret: &&str| !has_variable(secret) && secret.contains(|c| c != '*');
            let uses_secret =
                client.client_authenticator_type.as_ref().is_none_or(|it| it == "client-secret");
            let secret = client.secret.as_deref().filter(is_known).filter(|_| uses_secret);
            match secret {
                None if client.bearer_only => {}
                None => self.lose(thing, "secrets that the export lacks, and other proofs than a secret; get one with `ebl call client/rotate/secret`"),
                Some(secret) if secret.len() < MIN_SECRET_BYTES => self.lose(thing, "nothing, but these secrets are short enough to be guessed; rotate them"),
                Some(_) => {}
            }
            create.secret = secret.map(Into::into);
        }
        if let Err(error) = ebl_client::check_app(&create.fields, false) {
            self.lose(thing, format_args!("refused: {error}"));
            return None;
        }
        self.note_features(thing, client);
        Some(create)
    }

    fn app_fields(&mut self, thing: &str, name: Name, client: &Client) -> AppFields {
        let mut fields = AppFields::new(name);
        if client.signs_users_in() {
            fields.redirect_uris =
                self.exact_uris(thing, client, client.redirect_uris.iter().map(String::as_str));
            // `+` stands for the redirect URIs, to which a sign-out may return anyway.
            let listed = client
                .attribute("post.logout.redirect.uris")
                .split("##")
                .filter(|it| !["", "+", "-"].contains(it));
            fields.post_logout_redirect_uris = self.exact_uris(thing, client, listed);
        }
        fields.require_pkce = !client.attribute("pkce.code.challenge.method").is_empty();
        fields.users_only = !client.service_accounts_enabled;
        fields.device_flow =
            Some(client.attribute("oauth2.device.authorization.grant.enabled") == "true");
        if client.attribute("access.token.signed.response.alg") != "ES256" {
            fields.access_token_alg = SigningAlgorithm::Rs256;
        }
        let has_scope = |scope: &str| match &client.default_client_scopes {
            // It was shown only some roles.
            _ if scope == "roles" && client.full_scope_allowed == Some(false) => false,
            _ if scope == "groups"
                && client.protocol_mappers.iter().any(|it| it["config"]["claim.name"] == scope) =>
            {
                true
            }
            Some(scopes) => scopes.iter().any(|it| it == scope),
            None => scope != "groups",
        };
        fields.default_scopes = STANDARD_SCOPES[..4]
            .iter()
            .filter(|it| has_scope(it))
            .map(|it| it.to_string())
            .collect();
        fields
    }

    /// Of a URI that ends in `*`, only what stands before that is kept.
    fn exact_uris<'a>(
        &mut self,
        thing: &str,
        client: &Client,
        uris: impl Iterator<Item = &'a str>,
    ) -> Vec<String> {
        let mut exact = Vec::new();
        for uri in uris {
            let whole = if uri.starts_with('/') {
                format!("{}{uri}", client.root_url.trim_end_matches('/'))
            } else {
                uri.into()
            };
            let start = whole.trim_end_matches('*');
            let is_usable = !has_variable(start)
                && !start.contains(['*', '#'])
                && start.is_ascii()
                && url::Url::parse(start).is_ok_and(|url| !url.cannot_be_a_base());
            if !is_usable || start != whole {
                let what = "redirect URIs that are relative or have a `*` or a variable; add those that the app uses to its `redirect_uris`";
                self.lose(&format!("{uri} of {thing}"), what);
            }
            exact.extend(
                (is_usable && !exact.iter().any(|it| it == start)).then(|| start.to_owned()),
            );
        }
        exact
    }

    fn note_features(&mut self, thing: &str, client: &Client) {
        let has_own_scopes = client
            .default_client_scopes
            .iter()
            .flatten()
            .any(|it| !STANDARD_SCOPES.contains(&&**it));
        let has_logout = ["backchannel.logout.url", "frontchannel.logout.url"]
            .iter()
            .any(|it| !client.attribute(it).is_empty());
        let may_lack_pkce = client.public_client
            && client.signs_users_in()
            && client.attribute("pkce.code.challenge.method") != "S256";
        let features = [
            (client.implicit_flow_enabled, "the implicit flow"),
            (
                client.direct_access_grants_enabled,
                "direct access grants, in which an app sends the user's password",
            ),
            (client.authorization_services_enabled, "authorization services"),
            (client.consent_required, "the consent screen"),
            (has_logout, "logout notices to apps; set their `backchannel_logout_uri`"),
            (
                has_own_scopes || !client.protocol_mappers.is_empty(),
                "mappers and scopes of your own; the claim `groups` has names, and includes the groups above",
            ),
            (
                client.full_scope_allowed == Some(false),
                "limits on the roles that an app sees; it gets all, if it asks for the scope `roles`",
            ),
            (may_lack_pkce, "sign-in without PKCE, which a public app must use here"),
            (
                client.signs_users_in(),
                "the claims `realm_access` and `resource_access`; roles are in the claim `roles`",
            ),
        ];
        features.into_iter().filter(|(has, _)| *has).for_each(|(_, what)| self.lose(thing, what));
    }
}

//! The further claims that an app may ask for.

use std::collections::BTreeMap;

use ebl_bus::{Error, Result};

const MAX_CLAIMS: usize = 32;
const MAX_BYTES: usize = 200;
/// Those of JWT, OpenID Connect and OAuth, and this server's own. Apps trust what they mean.
const STANDARD: &str = "iss sub aud exp nbf iat jti auth_time nonce acr amr azp at_hash c_hash s_hash sid cnf act may_act \
    events typ scope client_id active token_type username name given_name family_name middle_name nickname \
    preferred_username profile picture website email email_verified gender birthdate zoneinfo locale phone_number \
    phone_number_verified address updated_at groups roles entitlements _claim_names _claim_sources \
    client client_uid client_epoch grant user_id app_id";
const SOURCES: &str = "user.id user.username user.email user.email_verified user.external_id user.display_name \
    user.given_name user.family_name user.locale user.attributes \
    client.id client.uid client.name client.external_id client.attributes";

pub(crate) fn check(claims: &BTreeMap<String, String>) -> Result<()> {
    if claims.len() > MAX_CLAIMS {
        return Err(Error::invalid(format!("`claims` may have {MAX_CLAIMS} at most")));
    }
    for (name, source) in claims {
        let is_known = |known: &str| {
            source.strip_prefix(known).is_some_and(|rest| {
                rest.is_empty() || (known.ends_with("attributes") && rest.starts_with('.'))
            })
        };
        let fault = if name.is_empty() || name.len().max(source.len()) > MAX_BYTES {
            format!("and its source must have 1 to {MAX_BYTES} bytes")
        } else if STANDARD.split_whitespace().any(|it| it.eq_ignore_ascii_case(name)) {
            "is a standard claim; choose another name".into()
        } else if !SOURCES.split_whitespace().any(is_known) {
            "must name a field, such as user.external_id, user.attributes.NAME or client.name"
                .into()
        } else {
            continue;
        };
        return Err(Error::invalid(format!("`claims.{name:.80}` {fault}")));
    }
    Ok(())
}

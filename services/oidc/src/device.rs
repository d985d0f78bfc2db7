//! The device flow (RFC 8628). A request is one record under its user code, until the device has its answer.

use aws_lc_rs::rand;
use ebl_api::authn::FindBrowserSession;
use ebl_api::client::App;
use ebl_api::config::lifetime::{after, from_now};
use ebl_api::oidc::{AuthorizeDevice, DeviceCodes, DeviceReview, ReviewDevice};
use ebl_api::{PublicUrl, Secret};
use ebl_bus::{Context, Error, Handle, Result};
use ebl_store::{Kind, Record, Stored, Tx, random_secret};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::grant::Grant;
use crate::scope::Scope;
use crate::{Provider, app, refusal};

const LIFETIME_SECONDS: u32 = 600;
const INTERVAL_SECONDS: u32 = 5;
/// They spell no word, and none looks like a digit. Eight of them are 34 bits.
const LETTERS: &[u8; 20] = b"BCDFGHJKLMNPQRSTVWXZ";

#[derive(Serialize, Deserialize)]
pub(crate) struct DeviceRequest {
    user_code: String,
    device_digest: String,
    app_id: String,
    scope: Scope,
    source: Option<String>,
    decision: Option<Decision>,
    polled_at: Option<Timestamp>,
    expires_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Decision {
    /// With the id of its grant.
    Allowed(String),
    Denied,
}

impl Record for DeviceRequest {
    const KIND: Kind = Kind::new("device-request").silent().exempt_from_quota();

    fn id(&self) -> String {
        self.user_code.clone()
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

fn digest(device_code: &Secret, cx: &Context) -> Result<String> {
    Ok(cx.storage()?.vault().digest("oidc device", device_code.expose()))
}

/// As it is shown, however it was typed.
fn spelled(typed: &str) -> String {
    let letters = String::from_iter(typed.chars().filter(char::is_ascii_alphanumeric).take(9))
        .to_ascii_uppercase();
    let (first, second) = letters.split_at(letters.len() / 2);
    format!("{first}-{second}")
}

/// Anybody can ask in the name of a public app and have a user allow it, which its redirect URIs
/// would have prevented.
fn require_device_flow(app: &App) -> Result<()> {
    if app.fields.device_flow.unwrap_or(!app.public || app.fields.redirect_uris.is_empty()) {
        return Ok(());
    }
    Err(refusal("unauthorized_client", "this app may not use the device flow; set its device_flow"))
}

impl Handle<AuthorizeDevice> for Provider {
    async fn handle(&mut self, input: AuthorizeDevice, cx: &Context) -> Result<DeviceCodes> {
        let app = app::authenticate(&input.app, cx).await?.app;
        require_device_flow(&app)?;
        let user_code = new_user_code()?;
        let device_code = Secret::from(format!("{user_code}.{}", random_secret()?));
        let request = DeviceRequest {
            user_code: user_code.clone(),
            device_digest: digest(&device_code, cx)?,
            scope: Scope::granted(input.scope.as_deref(), &app.fields.permissions)?
                .and(&app.fields.default_scopes),
            app_id: app.id,
            source: cx.source().map(|address| address.to_string()),
            decision: None,
            polled_at: None,
            expires_at: from_now(LIFETIME_SECONDS),
        };
        cx.records().create(request).await?;
        let page = format!("{}/device", PublicUrl::issuer(cx)?);
        let filled = format!("{page}?user_code={user_code}");
        Ok(DeviceCodes::new(
            device_code,
            user_code,
            page,
            filled,
            LIFETIME_SECONDS,
            INTERVAL_SECONDS,
        ))
    }
}

fn new_user_code() -> Result<String> {
    let random = rand::generate::<[u8; 8]>(&rand::SystemRandom::new()).map_err(Error::internal)?;
    let (number, base) = (u64::from_be_bytes(random.expose()), LETTERS.len() as u64);
    Ok(spelled(&String::from_iter(
        (0..8).map(|place| char::from(LETTERS[(number / base.pow(place) % base) as usize])),
    )))
}

impl Handle<ReviewDevice> for Provider {
    async fn handle(&mut self, input: ReviewDevice, cx: &Context) -> Result<DeviceReview> {
        let session = cx.as_service().call(FindBrowserSession::new(input.session)).await?;
        let session = session.ok_or_else(|| Error::unauthenticated("sign in first"))?;
        let wrong = || refusal("invalid_user_code", "that code is wrong or has expired");
        let reviewed = cx.transact(async |tx| {
            let request = tx.find::<DeviceRequest>(&spelled(&input.user_code)).await?;
            let mut request = request
                .filter(|it| it.decision.is_none() && !cx.is_past(it.expires_at))
                .ok_or_else(wrong)?;
            let app = app::find(&request.app_id, cx).await?.ok_or_else(wrong)?.app;
            if input.is_allowed == Some(true) {
                let mut grant = Grant::new(&app.id, request.scope.clone(), &session, cx).await?;
                (grant.expires_at, request.decision) =
                    (request.expires_at, Some(Decision::Allowed(grant.id.clone())));
                tx.count_as_sign_in(&grant.user_id);
                tx.insert(&grant).await?;
            } else {
                request.decision = input.is_allowed.map(|_| Decision::Denied);
            }
            tx.put(&request).await?;
            let is_for_api = !request.scope.permissions().is_empty();
            Ok(DeviceReview::new(
                request.user_code,
                app.fields.name.to_string(),
                request.source,
                is_for_api,
            ))
        });
        Ok(reviewed.await?.value)
    }
}

/// The grant that a user has allowed. The inner error is a refusal whose writes are to be committed.
pub(crate) async fn poll(device_code: &Secret, app: &App, tx: &Tx) -> Result<Result<Grant>> {
    let (cx, user_code) =
        (tx.context(), spelled(device_code.expose().split('.').next().unwrap_or_default()));
    let expired = || refusal("expired_token", "this device code is unknown, expired or used");
    let digest = digest(device_code, cx)?;
    let request = tx
        .find::<DeviceRequest>(&user_code)
        .await?
        .filter(|it| it.device_digest == digest && it.app_id == app.id);
    let mut request = request.filter(|it| !cx.is_past(it.expires_at)).ok_or_else(expired)?;
    let Some(decision) = &request.decision else {
        // A second's grace, as requests do not arrive evenly.
        if request
            .polled_at
            .is_some_and(|last| after(last, INTERVAL_SECONDS - 1) > Timestamp::now())
        {
            return Err(refusal(
                "slow_down",
                format!("ask every {INTERVAL_SECONDS} seconds at most"),
            ));
        }
        request.polled_at = Some(Timestamp::now());
        tx.put(&request).await?;
        return Ok(Err(refusal("authorization_pending", "the user has not decided yet")));
    };
    tx.delete(&request).await?;
    Ok(match decision {
        Decision::Allowed(grant) => tx.find(grant).await?.ok_or_else(expired),
        Decision::Denied => Err(refusal("access_denied", "the user has not let this device in")),
    })
}

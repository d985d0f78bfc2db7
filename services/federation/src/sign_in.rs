//! A browser's way to a provider and back. It is one record, under a digest of its `state`, which
//! counts once and only in the browser that set out.

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE64URL_NOPAD;
use ebl_api::Secret;
use ebl_api::federation::*;
use ebl_bus::{Address, Context, Error, Event, Handle, Pattern, Result};
use ebl_store::{Kind, Record, Stored, random_secret};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::connections::{ConnectionRecord, redirect_uri};
use crate::provider::{Endpoints, Person, fault, is_same_issuer};
use crate::{Exchanges, Records, accounts};

const LIFETIME: SignedDuration = SignedDuration::from_mins(10);
const MAX_QUERY_BYTES: usize = 8 << 10;
const REFUSED: Address = Address::new("federation/refused/sign-in");

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pending {
    id: String,
    /// A digest of its secret. A trial has none.
    browser: Option<String>,
    connection: String,
    endpoints: Endpoints,
    nonce: String,
    verifier: String,
    query: String,
    stage: Stage,
    expires_at: Timestamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Away,
    /// Its code is being exchanged, or was in vain.
    Back,
    /// With the id of the user.
    Proven(String),
}

impl Record for Pending {
    const KIND: Kind = Kind::new("pending").silent().exempt_from_quota();

    fn id(&self) -> String {
        self.id.clone()
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }
}

fn digest_of(secret: &str, cx: &Context) -> Result<String> {
    Ok(cx.storage()?.vault().digest("federation", secret))
}

fn expired() -> Error {
    Error::invalid("that took too long; sign in again").with_code("ticket_expired")
}

impl Pending {
    fn is_for(&self, browser: &Secret, cx: &Context) -> Result<bool> {
        let shown = digest_of(browser.expose(), cx)?;
        Ok(!cx.is_past(self.expires_at) && self.browser.as_ref().is_none_or(|own| *own == shown))
    }
}

/// Without `begin` it is a trial.
async fn set_out(
    connection: &Connection,
    begin: Option<&BeginProviderSignIn>,
    cx: &Context,
) -> Result<Redirect> {
    let (state, fields) = (random_secret()?, &connection.fields);
    let pending = Pending {
        id: digest_of(&state, cx)?,
        browser: begin.map(|it| digest_of(it.browser.expose(), cx)).transpose()?,
        connection: connection.id.to_string(),
        endpoints: Endpoints::discover(&connection.issuer, cx).await?,
        nonce: random_secret()?,
        verifier: random_secret()?,
        query: begin.map(|it| it.query.clone()).unwrap_or_default(),
        stage: Stage::Away,
        expires_at: Timestamp::now() + LIFETIME,
    };
    let scope = Vec::from_iter(
        ["openid profile email"].into_iter().chain(fields.scopes.iter().map(|it| &**it)),
    )
    .join(" ");
    let optional = [
        ("prompt", begin.filter(|it| it.must_ask).map(|_| "login")),
        ("login_hint", begin.and_then(|it| it.login_hint.as_deref())),
        ("hd", fields.hosted_domain.as_deref()),
    ];
    let mut url = Url::parse(&pending.endpoints.authorization_endpoint).map_err(Error::internal)?;
    url.query_pairs_mut()
        .extend_pairs([
            ("response_type", "code"),
            ("client_id", &fields.client_id),
            ("scope", &scope),
        ])
        .extend_pairs([
            ("redirect_uri", &redirect_uri(cx)?),
            ("state", &state),
            ("nonce", &pending.nonce),
        ])
        .append_pair(
            "code_challenge",
            &BASE64URL_NOPAD.encode(digest(&SHA256, pending.verifier.as_bytes()).as_ref()),
        )
        .append_pair("code_challenge_method", "S256")
        .extend_pairs(optional.into_iter().filter_map(|(name, value)| Some((name, value?))));
    cx.records().create(pending).await?;
    Ok(Redirect::new(url))
}

impl Handle<TryConnection> for Exchanges {
    async fn handle(&mut self, trial: TryConnection, cx: &Context) -> Result<Redirect> {
        cx.require(&Pattern::ALL).await?;
        set_out(&cx.records::<ConnectionRecord>().get(&trial.id).await?.connection, None, cx).await
    }
}

impl Handle<BeginProviderSignIn> for Exchanges {
    async fn handle(&mut self, begin: BeginProviderSignIn, cx: &Context) -> Result<Redirect> {
        if begin.query.len() > MAX_QUERY_BYTES {
            return Err(Error::too_large(format!(
                "the app's request may have {MAX_QUERY_BYTES} bytes at most"
            )));
        }
        let record = cx.records::<ConnectionRecord>().find(&begin.connection).await?;
        let record = record.filter(|it| it.connection.fields.enabled && cx.client().is_active());
        set_out(
            &record.ok_or_else(|| Error::not_found("there is no such connection"))?.connection,
            Some(&begin),
            cx,
        )
        .await
    }
}

impl Handle<FinishProviderSignIn> for Exchanges {
    async fn handle(
        &mut self,
        finish: FinishProviderSignIn,
        cx: &Context,
    ) -> Result<ProviderOutcome> {
        let (id, cx) = (digest_of(finish.returned.state.expose(), cx)?, &cx.as_service());
        let arrived = cx.transact(async |tx| match tx.find::<Pending>(&id).await? {
            Some(pending)
                if pending.stage == Stage::Away
                    && pending.is_for(&finish.returned.browser, cx)? =>
            {
                let pending = Pending { stage: Stage::Back, ..pending };
                tx.put(&pending).await.map(|()| pending)
            }
            _ => Err(expired()),
        });
        let pending = &arrived.await?.value;
        let (record, is_trial) = (
            cx.records::<ConnectionRecord>().find(&pending.connection).await?,
            pending.browser.is_none(),
        );
        let record = &record
            .filter(|it| it.connection.fields.enabled || is_trial)
            .ok_or_else(expired)?
            .value;

        let (mut outcome, mut report) = (ProviderOutcome::new(&pending.query), json!({}));
        let settled = async {
            let person = &ask_provider(record, pending, &finish, cx).await?;
            report["person"] = json!(person);
            if is_trial {
                let (user, how) = cx
                    .dry_run(|cx| async move { accounts::settle(record, person, &cx).await })
                    .await?;
                report["user"] = json!({"username": user.fields.username, "would_be": how});
                return Ok(());
            }
            let proven = cx.atomically(|cx| async move {
                let stage = Stage::Proven(accounts::settle(record, person, &cx).await?.0.id);
                cx.transact(async |tx| {
                    tx.put(&Pending { stage: stage.clone(), ..pending.clone() }).await
                })
                .await
            });
            proven.await.map(drop)
        };
        if let Err(error) = settled.await {
            if !error.code().starts_with("provider_") {
                return Err(error);
            }
            (outcome.problem, report["problem"]) =
                (Some(error.code().into()), error.detail().into());
            if !is_trial {
                log_refusal(record, &report, cx).await?;
            }
        }
        outcome.trial = is_trial.then_some(report);
        Ok(outcome)
    }
}

async fn ask_provider(
    record: &ConnectionRecord,
    pending: &Pending,
    finish: &FinishProviderSignIn,
    cx: &Context,
) -> Result<Person> {
    // All connections share one redirect URI, so one provider could pass on another's answer.
    if finish.iss.as_ref().is_some_and(|iss| !is_same_issuer(&record.connection.issuer, iss)) {
        return Err(fault("provider_invalid", "another issuer has answered"));
    }
    let Some(code) = &finish.code else {
        let error = finish.error.as_deref().unwrap_or("nothing");
        let code = match error {
            "access_denied" | "login_required" | "consent_required" | "interaction_required" => {
                "provider_cancelled"
            }
            "server_error" | "temporarily_unavailable" => "provider_unavailable",
            _ => "provider_invalid",
        };
        return Err(fault(code, format!("the provider has answered {error:.100}")));
    };
    let uri = redirect_uri(cx)?;
    let form = [
        ("grant_type", "authorization_code"),
        ("code", code.expose()),
        ("redirect_uri", &uri),
        ("code_verifier", &pending.verifier),
    ];
    pending
        .endpoints
        .person(&record.connection, &record.secret(cx)?, &form, &pending.nonce, cx)
        .await
}

/// Tells an administrator whom to link. Only a refusal of somebody whom the provider knows is logged,
/// so that a stranger cannot fill the log.
async fn log_refusal(record: &ConnectionRecord, report: &Value, cx: &Context) -> Result<()> {
    let Some(subject) = report["person"]["subject"].as_str() else { return Ok(()) };
    let mut event = Event::new(REFUSED, cx)
        .about(record.resource())
        .with_data(json!({"reason": report["problem"], "subject": subject}));
    event.record_id = Some(record.id());
    cx.transact(async |tx| tx.log(event.clone())).await.map(drop)
}

impl Handle<RedeemProviderSignIn> for Records {
    async fn handle(
        &mut self,
        RedeemProviderSignIn { returned, .. }: RedeemProviderSignIn,
        cx: &Context,
    ) -> Result<Option<String>> {
        let id = digest_of(returned.state.expose(), cx)?;
        let redeemed = cx.transact(async |tx| match tx.find::<Pending>(&id).await? {
            Some(ref pending @ Pending { stage: Stage::Proven(ref user_id), .. })
                if pending.is_for(&returned.browser, cx)? =>
            {
                tx.delete(pending).await.map(|()| Some(user_id.clone()))
            }
            _ => Ok(None),
        });
        Ok(redeemed.await?.value)
    }
}

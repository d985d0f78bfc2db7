//! `ebl login` and `ebl logout`.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use console::Term;
use ebl_api::authn::{CreateSession, EnrollTotp, Identity, NewSession};
use ebl_api::oidc::{CLI_APP, DEVICE_GRANT, DeviceCodes, IssuedTokens};
use ebl_api::{Secret, Slug};
use reqwest::Method;

use super::note;
use super::remote::{Connection, Logins, Refusal, Remote, SavedLogin, key_from_environment};
use crate::bootstrap::ADMIN;

pub(super) const HELP: &str = "\
A terminal is asked for the password and, where it is needed, the second factor. Otherwise they are
the first and second line of stdin. Who has no password signs in with --browser. With an API
key in EBL_TOKEN no login is needed; `ebl login` then keeps that key.";

#[derive(Args)]
pub(super) struct Login {
    /// The username or e-mail address [default: admin]
    username: Option<String>,

    /// The client that the user belongs to
    #[arg(long, default_value = "system")]
    client: Slug,

    /// Sign in in a browser, on any device: with a passkey, or through the client's provider
    #[arg(long, conflicts_with = "username")]
    browser: bool,

    #[command(flatten)]
    connection: Connection,
}

impl Login {
    pub(super) async fn run(self) -> Result<()> {
        let key = key_from_environment();
        ensure!(
            key.is_none() || (self.username.is_none() && !self.browser),
            "EBL_TOKEN would be used in place of this login; unset it first"
        );
        let remote = match key {
            Some(_) => self.connection.open()?,
            None => self.connection.reach(&Logins::load()?)?,
        };
        if remote.is_exposed() {
            note(format_args!("warning: {} is not encrypted; prefer https", remote.name()));
        }
        let is_session = key.is_none();
        let (token, who) = match key {
            Some(key) => {
                let who = remote.identity().await?.map(|me| format!("{} of {}", me.id, me.client));
                (key, who.unwrap_or_else(|| "the holder of this key".into()))
            }
            None => self.sign_in(&remote).await?,
        };
        let login = SavedLogin { token, is_session, ca_cert: remote.ca_cert.clone() };
        Logins::remember(remote.url.clone(), login)?;
        Ok(writeln!(io::stdout(), "Signed in to {} as {who}.", remote.name())?)
    }

    /// A token, and whose it is.
    async fn sign_in(&self, remote: &Remote) -> Result<(Secret, String)> {
        if !self.browser {
            let username = self.username.as_deref().unwrap_or(ADMIN);
            match by_password(remote, &self.client, username).await {
                Err(error)
                    if matches!(
                        Refusal::code_of(&error),
                        Some("passkey_required" | "provider_required")
                    ) && io::stdin().is_terminal() => {}
                session => {
                    let session = session?;
                    show_recovery_codes(&session)?;
                    return Ok((session.token, format!("{username} of {}", self.client)));
                }
            }
        }
        let token = in_browser(remote, &self.client).await?;
        let me: Identity =
            remote.json(remote.request(Method::GET, "/v1/me").bearer_auth(token.expose())).await?;
        Ok((token, format!("{} of {}", me.username.as_deref().unwrap_or(&me.id), self.client)))
    }
}

/// The device flow of RFC 8628.
async fn in_browser(remote: &Remote, client: &Slug) -> Result<Secret> {
    let post = |endpoint: &str| remote.request(Method::POST, &format!("/oidc/{client}/{endpoint}"));
    let ask = post("device_authorization").form(&[("client_id", CLI_APP), ("scope", "*/*/*")]);
    let codes: DeviceCodes = remote.json(ask).await?;
    note(format_args!(
        "Open {} and check that it shows {}.",
        codes.verification_uri_complete, codes.user_code
    ));
    let form = [
        ("client_id", CLI_APP),
        ("grant_type", DEVICE_GRANT),
        ("device_code", codes.device_code.expose()),
    ];
    loop {
        tokio::time::sleep(Duration::from_secs(codes.interval.into())).await;
        match remote.json::<IssuedTokens>(post("token").form(&form)).await {
            Err(error)
                if matches!(
                    Refusal::code_of(&error),
                    Some("authorization_pending" | "slow_down")
                ) => {}
            tokens => return Ok(tokens?.access_token),
        }
    }
}

async fn by_password(remote: &Remote, client: &Slug, username: &str) -> Result<NewSession> {
    let password = ask(&format!("password of {username} at {}", remote.name()))?;
    let mut credentials = CreateSession::new(username, password.clone());
    let first_try = remote.call(client, &credentials).await;
    match first_try.as_ref().err().and_then(Refusal::code_of) {
        Some("mfa_required") => {}
        Some("mfa_enrollment_required") => {
            let totp = remote.call(client, &EnrollTotp::new(username, password)).await?;
            note("A second factor is required. Give your authenticator app this key:");
            note(totp.secret.expose());
        }
        Some("passkey_required" | "provider_required") => {
            return first_try.context("use `ebl login --browser`");
        }
        _ => return first_try,
    }
    credentials.code = Some(ask("code of the second factor")?.expose().trim().into());
    remote.call(client, &credentials).await
}

fn show_recovery_codes(session: &NewSession) -> io::Result<()> {
    let Some(codes) = &session.recovery_codes else { return Ok(()) };
    let mut out = io::stdout();
    writeln!(out, "Your recovery codes, shown only this once:")?;
    codes.iter().try_for_each(|code| writeln!(out, "  {}", code.expose()))
}

/// Reads a secret from the terminal without echo, or else as the next line of stdin.
fn ask(what: &str) -> Result<Secret> {
    let answer = if io::stdin().is_terminal() {
        let terminal = [Term::stderr(), Term::stdout()].into_iter().find(Term::is_term);
        let terminal = terminal.context("there is no terminal to ask on; use a pipe to stdin")?;
        terminal.write_str(&format!("Enter the {what}: "))?;
        terminal.read_secure_line()?
    } else {
        io::stdin().lines().next().transpose()?.unwrap_or_default()
    };
    ensure!(!answer.is_empty(), "the {what} is missing; type it, or give it as a line of stdin");
    Ok(answer.into())
}

/// The token is forgotten even if the server cannot be told.
pub(super) async fn logout(connection: Connection) -> Result<()> {
    let logins = Logins::load()?;
    let url = connection.url(&logins)?;
    let login = logins.get(&url).with_context(|| format!("you are not signed in to {url}"))?;
    Logins::forget(&url)?;
    let remote = connection.reach(&logins)?.with_token(login.token.clone());
    if login.is_session
        && let Err(error) = remote.send(remote.request(Method::DELETE, "/v1/me/session")).await
        && Refusal::code_of(&error) != Some("unauthenticated")
    {
        return Err(error.context("the token is forgotten, but its session lasts until it expires"));
    }
    Ok(writeln!(io::stdout(), "Signed out of {}.", remote.name())?)
}

//! Finding a user's client, by their address's domain or else by its id. No account is looked up.

use axum::response::Response;
use ebl_api::client::{self, Domain, FindClientByDomain};
use ebl_api::federation::ListProviders;
use ebl_api::oidc::DescribeIssuer;
use ebl_api::{Email, ask_or_default};
use ebl_bus::{Client, Error, ErrorKind, Result};
use serde_json::json;

use super::page::mistake;
use super::provider::CONNECTION;
use super::visit::see_other;
use super::{Page, Visit};

pub(super) async fn find(mut visit: Visit) -> Result<Response> {
    if !visit.cx.client().is_system() {
        return Err(Error::not_found("this page is at the issuer of `system` alone"));
    }
    // Its name means nothing to the people who come here.
    visit.look.client = None;
    let form = visit.form()?;
    let email = form.map_or(visit.query.text("login_hint"), |form| form.text("email")).trim();
    let id = form.and_then(|form| form.get("client")).map(|id| id.trim().to_lowercase());
    let page = |asks_for_id: bool| {
        Page::new("find.html", json!({ "email": email, "client": id, "asks_for_id": asks_for_id }))
            .leading_elsewhere()
    };
    let found = match (&id, email.parse::<Email>()) {
        (Some(id), _) => Some(client::resolve(id, &visit.cx).await?),
        (None, Ok(email)) => by_domain(&email, &visit).await?,
        (None, Err(_)) if form.is_some() => {
            return visit.show(page(false).with_problem(&mistake("invalid_email")));
        }
        (None, Err(_)) => return visit.show(page(false)),
    };
    let Some(client) = found else { return visit.show(page(true)) };
    let cx = visit.cx.in_client(client);
    let issuer = match cx.call(DescribeIssuer::new()).await {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return visit.show(page(true).with_problem(&mistake("unknown_client")));
        }
        issuer => issuer?,
    };
    let mut query = visit.query.clone().without(&["login_hint", CONNECTION]);
    query.add("login_hint", email.into())?;
    if let [only] = &ask_or_default(ListProviders::new(), &cx).await?[..]
        && only.is_exclusive
    {
        query.add(CONNECTION, only.id.to_string())?;
    }
    Ok(see_other(&format!("{}/sign-in?{}", issuer.url, query.to_query())))
}

async fn by_domain(email: &Email, visit: &Visit) -> Result<Option<Client>> {
    let Some(domain) = email.rsplit('@').next().and_then(|it| it.parse::<Domain>().ok()) else {
        return Ok(None);
    };
    Ok(visit.cx.call(FindClientByDomain::new(domain)).await?.as_ref().map(Client::from))
}

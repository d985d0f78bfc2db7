//! The one handler behind every REST route.

use std::sync::Arc;

use axum::extract::{RawPathParams, Request};
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use ebl_api::client;
use ebl_bus::{
    Access, Bus, ByteStream, CallerKind, Client, Context, Entry, Error, Output, Result, Route,
};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::admission::{self, Admission};
use super::idempotency::{self, InFlight};
use super::input::{self, Read};
use super::problem::Problem;
use super::request::authenticate;
use super::response::Responder;

/// How a request names its operation.
#[derive(Clone)]
pub(super) enum Target {
    Route(Arc<Entry>, Route),
    /// By its address, in the path.
    Generic,
}

pub(super) struct Rest {
    in_flight: Arc<InFlight>,
    stopping: CancellationToken,
}

/// What a request's path says.
struct Located<'a> {
    entry: Arc<Entry>,
    client: Option<&'a str>,
    fields: Vec<(&'a str, &'a str)>,
}

impl Rest {
    pub(super) fn new(stopping: CancellationToken) -> Self {
        Self { in_flight: Arc::default(), stopping }
    }

    pub(super) async fn serve(
        &self,
        target: &Target,
        cx: Context,
        path: Option<RawPathParams>,
        request: Request,
    ) -> Response {
        let response = self.answer(target, &cx, path, request).await;
        response.unwrap_or_else(|error| Problem::new(&error, &cx).into_response())
    }

    async fn answer(
        &self,
        target: &Target,
        cx: &Context,
        path: Option<RawPathParams>,
        request: Request,
    ) -> Result<Response> {
        let path = path.ok_or_else(|| Error::unreadable("the path is not UTF-8"))?;
        let Located { entry, client, fields } = target.locate(&path, cx.bus())?;
        let (shared_entry, entry) = (&entry, &*entry);
        let (head, body) = request.into_parts();

        let signed_in = authenticate(cx, &head.headers).await;
        let _in_hand = admission::place_for(&signed_in, cx)?;
        let admission = Admission::of(cx)?;
        // A token that has ended must not stand in the way of signing in again.
        let cx = if entry.access() == Access::Public {
            signed_in.unwrap_or_else(|_| cx.clone())
        } else {
            signed_in?
        };
        let cx = cx.in_client(match client {
            Some(id) => client::resolve(id, &cx).await?,
            None if entry.access() == Access::Own => cx.caller().client().clone(),
            None => Client::system(),
        });
        // Nothing is read for a stranger.
        if cx.caller().kind() == CallerKind::Anonymous
            && let Some(refusal) = Box::pin(cx.refusal(entry)).await
        {
            return Err(refusal);
        }

        let Read { fields: input, upload, room } =
            match input::read(entry, &fields, &head, body, &cx).await {
                Ok(read) => read,
                Err(unreadable) => {
                    return Err(Box::pin(cx.refusal(entry)).await.unwrap_or(unreadable));
                }
            };
        let stream = entry.opens_stream(&input).then(|| admission.stream(&cx)).transpose()?;
        let cx = cx.with_precondition(input::precondition(&head));
        let key = idempotency::key(&head.headers).filter(|_| head.method == Method::POST);
        let output = match room {
            None => call(&self.in_flight, key, entry, input, upload, &cx).await?,
            // A handler goes on when its caller hangs up, and the input keeps its room until then.
            Some(room) => {
                let (in_flight, entry, cx) =
                    (self.in_flight.clone(), shared_entry.clone(), cx.clone());
                let key = key.map(ToOwned::to_owned);
                let call = tokio::spawn(async move {
                    let _room = room;
                    call(&in_flight, key.as_deref(), &entry, input, upload, &cx).await
                });
                call.await.map_err(Error::internal)??
            }
        };
        let is_generic = matches!(target, Target::Generic);
        Responder { entry, head: &head, is_generic, cx: &cx, stopping: &self.stopping }
            .respond(output, stream)
    }
}

async fn call(
    in_flight: &InFlight,
    idempotency_key: Option<&[u8]>,
    entry: &Entry,
    input: Map<String, Value>,
    upload: Option<ByteStream>,
    cx: &Context,
) -> Result<Output> {
    match idempotency_key {
        // Boxed, as is all that is rare here, or every request would move its future.
        Some(key) => Box::pin(in_flight.call_once(key, entry, input, cx)).await,
        None => cx.call_json(entry.address(), input, upload).await?.encode(),
    }
}

impl Target {
    fn locate<'a>(&'a self, path: &'a RawPathParams, bus: &Bus) -> Result<Located<'a>> {
        let mut values = path.iter().map(|(_, value)| value);
        match self {
            Self::Route(entry, route) => {
                let client = if route.path.starts_with('~') { values.next() } else { None };
                let fields = route.fields().zip(values).collect();
                Ok(Located { entry: entry.clone(), client, fields })
            }
            Self::Generic => {
                let client = values.next();
                let address = values.collect::<Vec<_>>().join("/");
                let entry = bus.entry(&address).filter(|it| it.access() != Access::Internal);
                if entry.is_none() {
                    bus.require_not_away(address.split('/').next().unwrap_or_default())?;
                }
                let entry = entry.ok_or_else(|| {
                    Error::not_found("no operation has this address; /docs lists them")
                        .with_code("unknown_address")
                })?;
                Ok(Located { entry, client, fields: Vec::new() })
            }
        }
    }
}

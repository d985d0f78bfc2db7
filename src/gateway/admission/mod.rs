//! Who gets in when there is not room for all. A refusal is made before any of the body is read.

mod allowances;
mod bodies;
mod replies;
mod shares;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::Extension;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ebl_bus::{CallerKind, Context, Error, FairSemaphore, Result, network_of};
use rustix::process::{Resource, getrlimit};

use self::allowances::Allowances;
use self::bodies::Bodies;
pub(super) use self::bodies::SMALL_TEXT_BYTES;
pub(super) use self::replies::{counted, counted_stream, room_for_reply};
pub(super) use self::shares::Place;
use self::shares::{Shares, Usage};
use super::problem::Problem;
use crate::limits::LimitSettings;

/// Files that the store, mail, webhooks and refused connections may need.
const SPARE_FILES: u64 = 512;

/// The limits of one server, and how much of each is in use. Shared on the bus.
pub(crate) struct Admission {
    pub(super) limits: LimitSettings,
    pub(super) bodies: Bodies,
    replies: FairSemaphore,
    connections: Arc<Shares>,
    requests: Arc<Shares>,
    streams: Arc<Shares>,
    callers: Allowances,
    strangers: Allowances,
}

/// Who competes for places.
#[derive(Hash)]
enum Party<'a> {
    Client(&'a str),
    /// Strangers go by where they are, so that they cannot use up the share of a client they name.
    Network(Option<IpAddr>),
}

impl<'a> Party<'a> {
    fn of(cx: &'a Context) -> Self {
        match cx.caller().kind() {
            CallerKind::Anonymous => Self::Network(cx.source().map(network_of)),
            _ => Self::Client(cx.caller().client().uid()),
        }
    }
}

impl Admission {
    pub(crate) fn new(limits: &LimitSettings) -> Self {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = files.saturating_sub(SPARE_FILES).max(files / 2).try_into().unwrap_or(u32::MAX);
        Self {
            connections: Shares::new(limits.max_connections.get().min(room)),
            requests: Shares::new(limits.max_requests.get()),
            streams: Shares::new(limits.max_streams.get()),
            callers: Allowances::new(limits.caller_rate),
            strangers: Allowances::new(limits.anonymous_rate),
            bodies: Bodies::new(),
            replies: replies::room(),
            limits: limits.clone(),
        }
    }

    pub(super) fn of(cx: &Context) -> Result<&Self> {
        cx.bus().shared()
    }

    pub(crate) fn usages(&self) -> [(&'static str, Usage); 3] {
        let limits = [
            ("connections", &self.connections),
            ("requests", &self.requests),
            ("streams", &self.streams),
        ];
        limits.map(|(name, shares)| (name, shares.usage()))
    }

    /// A trusted proxy speaks for many, so it is held to no share.
    pub(super) fn connection(&self, peer: IpAddr, is_proxy: bool) -> Option<Place> {
        self.connections.take((!is_proxy).then(|| network_of(peer)))
    }

    /// Counts a request against its caller's rate, and gives it a place.
    fn request(&self, cx: &Context) -> Result<Place> {
        let spent = match Party::of(cx) {
            Party::Client(_) => self.callers.spend(cx.caller().id(), Instant::now),
            network => self.strangers.spend(network, Instant::now),
        };
        spent.map_err(|wait| {
            Error::rate_limited("too many requests; try again after the time in Retry-After")
                .with_retry_after(wait)
        })?;
        self.unrated_request(cx)
    }

    fn unrated_request(&self, cx: &Context) -> Result<Place> {
        self.requests
            .take(Some(Party::of(cx)))
            .ok_or_else(|| Error::overloaded("too many requests are in hand; send fewer at once"))
    }

    pub(super) fn stream(&self, cx: &Context) -> Result<Place> {
        self.streams.take(Some(Party::of(cx))).ok_or_else(|| {
            Error::overloaded("too many streams are open; close one, or try again later")
                .with_code("too_many_streams")
        })
    }
}

/// A request's place, which counts against its caller, or against its source if they could not sign in.
pub(super) fn place_for(signed_in: &Result<Context>, stranger: &Context) -> Result<Place> {
    Admission::of(stranger)?.request(signed_in.as_ref().unwrap_or(stranger))
}

/// Whether the routes behind [`admit`] count against the rate of those who have not signed in.
#[derive(Clone, Copy)]
pub(super) enum Rated {
    Yes,
    /// Apps call them at their own pace, with proof in each message.
    No,
}

/// A layer for routes whose caller stays anonymous.
pub(super) async fn admit(
    State(rated): State<Rated>,
    Extension(cx): Extension<Context>,
    request: Request,
    next: Next,
) -> Response {
    let place = Admission::of(&cx).and_then(|admission| match rated {
        Rated::Yes => admission.request(&cx),
        Rated::No => admission.unrated_request(&cx),
    });
    match place {
        Ok(_place) => next.run(request).await,
        Err(refusal) => Problem::new(&refusal, &cx).into_response(),
    }
}

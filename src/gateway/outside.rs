//! The routes of outside services, which come and go. They are tried after all others.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::IntoResponse;
use axum::{Extension, Router};
use ebl_bus::{Bus, Catalogue, Context, Error};
use parking_lot::Mutex;
use tower::ServiceExt;

use super::problem::Problem;
use super::rest::Rest;
use super::{no_route, routes, wrong_method};

/// Something that is made from the bus's current catalogue, when it is first asked for.
pub(super) struct FromCatalogue<T>(Mutex<Option<(Arc<Catalogue>, T)>>);

impl<T: Clone> FromCatalogue<T> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::default()))
    }

    pub(super) fn get(&self, bus: &Bus, make: impl FnOnce(&Catalogue) -> T) -> T {
        let (mut last, catalogue) = (self.0.lock(), bus.current_catalogue());
        last.take_if(|(source, _)| !Arc::ptr_eq(source, &catalogue));
        last.get_or_insert_with(|| (catalogue.clone(), make(&catalogue))).1.clone()
    }
}

/// A router with nothing but its fallback.
pub(super) fn router(rest: Arc<Rest>) -> Router {
    let made = FromCatalogue::new();
    Router::new().fallback(async move |Extension(cx): Extension<Context>, request: Request| {
        let in_client = request.uri().path().strip_prefix("/v1/clients/");
        if let Some(root) = in_client.and_then(|path| path.split('/').nth(1))
            && let Err(away) = cx.bus().require_not_away(root)
        {
            return Problem::new(&away, &cx).into_response();
        }
        let router = made.get(cx.bus(), |catalogue| {
            let outside = catalogue.exposed().filter(|entry| entry.service() == "outside");
            let router = routes::of_entries(outside, &rest).map_err(|error| error.to_string())?;
            Ok::<_, String>(
                router.method_not_allowed_fallback(wrong_method).fallback(no_route).with_state(()),
            )
        });
        match router {
            Ok(router) => Router::<()>::oneshot(router, request).await.into_response(),
            Err(cause) => Problem::new(&Error::internal(cause), &cx).into_response(),
        }
    })
}

//! Which services a program is made of.

use std::process::ExitCode;

use axum::Router;
use ebl_api::client::FindClientByUid;
use ebl_bus::{Builder, Client, ClientUid, Context, Workers};
use ebl_store::{ClientLookup, Unreplaced};

use crate::rights::{Bearers, GrantedRights};
use crate::{cli, gateway};

/// A set of services, to be run as a server with EBL's command line.
#[must_use]
pub struct App {
    services: Vec<Workers>,
    has_left_any_out: bool,
    pub(crate) routes: Router,
    adjustments: Vec<Box<dyn FnOnce(Builder) -> Builder + Send>>,
}

impl App {
    /// The built-in services.
    pub fn new() -> Self {
        let services = [
            ebl_config::services(),
            ebl_client::services(),
            ebl_user::services(),
            ebl_authz::services(),
            ebl_authn::services(),
            ebl_oidc::services(),
            ebl_federation::services(),
            ebl_scim::services(),
            ebl_address::services(),
            ebl_event::services(),
            ebl_mail::services(),
            ebl_cluster::services(),
            ebl_introspection::services(),
            ebl_texts::services(),
            ebl_backup::services(),
            ebl_usage::services(),
            ebl_metrics::services(gateway::report_metrics),
            gateway::services(),
        ];
        Self {
            services: services.into_iter().flatten().collect(),
            has_left_any_out: false,
            routes: Router::new(),
            adjustments: Vec::new(),
        }
    }

    /// Adds a service.
    pub fn service(mut self, workers: Workers) -> Self {
        self.services.push(workers);
        self
    }

    /// Mounts [routes of your own](crate::web) beside the REST API.
    ///
    /// As in axum, a route that is taken is a panic that names it, at the start.
    pub fn routes(mut self, routes: Router) -> Self {
        self.routes = self.routes.merge(routes);
        self
    }

    /// Leaves out the services of a context that have been added so far. To replace a built-in
    /// one, add yours afterwards. Something must answer for `client`, `user`, `authn` and `authz`.
    pub fn without(mut self, context: &str) -> Self {
        self.services.retain(|workers| workers.context() != context);
        self.has_left_any_out = true;
        self
    }

    /// Adjusts the bus before it is built, to share a value or to add a layer below the access check.
    pub fn with_bus(mut self, adjust: impl FnOnce(Builder) -> Builder + Send + 'static) -> Self {
        self.adjustments.push(Box::new(adjust));
        self
    }

    /// Does what the command line says. Return the result from `main`, which must not be async.
    pub fn run(self) -> ExitCode {
        cli::run(self)
    }

    /// Puts the services on `bus`, behind the access check.
    pub(crate) fn install(self, bus: Builder) -> Builder {
        let bus = bus.rights(GrantedRights::new()).share(Bearers::new());
        let bus = bus.share(ClientLookup::new(find_client));
        let bus = if self.has_left_any_out { bus } else { bus.share(Unreplaced) };
        let bus = self.services.into_iter().fold(bus, Builder::service);
        self.adjustments.into_iter().fold(bus, |bus, adjust| adjust(bus))
    }
}

/// The jobs of a deleted client wait until it is restored.
async fn find_client(uid: ClientUid, cx: Context) -> ebl_bus::Result<Option<Client>> {
    let found = cx.as_service().call(FindClientByUid::new(uid)).await?;
    Ok(found.filter(|client| !client.is_deleted).as_ref().map(Client::from))
}

impl Default for App {
    fn default() -> Self {
        Self::new()
    }
}

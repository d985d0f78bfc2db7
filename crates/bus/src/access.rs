//! The access check. It is a layer on the bus, so that no edge can differ from another.
//!
//! The client comes from the envelope alone, and the resource from the decoded input.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use crate::ErrorKind::{Forbidden, Invalid, NotFound};
use crate::operation::{Narrowing, placeholder};
use crate::payload::Recheck;
use crate::{
    Access, Address, AllowedResources, Answer, Bus, CallerKind, Client, ClientStatus, Context,
    Dispatch, Entry, Envelope, Error, Pattern, Resource, Result,
};

/// Knows who holds what. Give one to [`Builder::rights`](crate::Builder::rights).
pub trait Rights: Send + Sync + 'static {
    /// The resources of the context's client on which its caller's grants give all of `permission`.
    fn allowed<'a>(
        &'a self,
        cx: &'a Context,
        permission: &'a Pattern,
    ) -> BoxFuture<'a, Result<AllowedResources>>;

    /// Fails if the caller's credential has ended since it was shown. Returns the context's
    /// client as it is now. Asked again and again while a stream runs.
    fn refresh<'a>(&'a self, cx: &'a Context) -> BoxFuture<'a, Result<Client>>;
}

impl Bus {
    /// Whether an own-only grant can give `permission`. It cannot if that is the address of an
    /// operation without [owned records](crate::Spec::owned_records).
    pub fn takes_own_only_grants(&self, permission: &Pattern) -> bool {
        self.entry(permission.as_str()).is_none_or(|entry| entry.has_owned_records())
    }
}

impl Context {
    /// The resources of this client on which the caller holds `permission`, within the limits of
    /// its credential. On a bus without [`Rights`] that is all of them.
    pub async fn allowed_for(&self, permission: &Pattern) -> Result<AllowedResources> {
        let granted = self.granted(permission).await?;
        let is_void = granted.owner().is_some() && !self.bus().takes_own_only_grants(permission);
        Ok(if is_void { granted.without_own() } else { granted })
    }

    /// Whether the caller holds `permission`, such as `order/approve/order`, on everybody's records
    /// in this client, within the limits of its credential.
    pub async fn may(&self, permission: &str) -> Result<bool> {
        Ok(self.granted(&permission.parse()?).await?.is_all())
    }

    async fn granted(&self, permission: &Pattern) -> Result<AllowedResources> {
        let caller = self.caller();
        match self.bus().rights() {
            Some(rights) if !self.has_service_authority() => {
                if caller.kind() != CallerKind::Anonymous && caller.limits_allow(permission) {
                    rights.allowed(self, permission).await
                } else {
                    Ok(AllowedResources::none())
                }
            }
            _ => Ok(AllowedResources::ALL),
        }
    }

    /// Fails unless the caller holds `permission` in the whole of this client. What needs every right
    /// leads to other people's accounts, so that also needs the caller [in person](Self::require_in_person).
    pub async fn require(&self, permission: &Pattern) -> Result<()> {
        if self.allowed_for(permission).await?.is_all() {
            return if *permission == Pattern::ALL { self.require_in_person() } else { Ok(()) };
        }
        Err(missing_grant(permission, self.client().is_system()))
    }

    /// Fails if somebody else acts in the caller's name. See [`in_person`](crate::Spec::in_person).
    pub fn require_in_person(&self) -> Result<()> {
        if self.caller().acted_by().is_some() && !self.has_service_authority() {
            let detail = "this cannot be done while acting as somebody else";
            return Err(Error::forbidden(detail).with_code("impersonating"));
        }
        Ok(())
    }

    /// Fails unless the caller holds `permission` in `system`.
    pub async fn require_operator(&self, permission: &Pattern) -> Result<()> {
        self.in_client(Client::system()).require(permission).await
    }

    /// The reason why the caller may not call `entry` with any input at all, if there is one.
    /// An edge reports this in preference to a fault in the input.
    pub async fn refusal(&self, entry: &Entry) -> Option<Error> {
        self.bus().rights()?;
        admit(self, entry).await.err()
    }

    /// [`refusal`](Self::refusal) for an input that did not decode, but may still name a resource.
    pub(crate) async fn refusal_of(&self, entry: &Entry, claim: Option<Claim>) -> Option<Error> {
        self.bus().rights()?;
        match admit(self, entry).await {
            Ok(allowed) => claim.filter(|_| allowed.is_none())?.verify(self, entry).await.err(),
            Err(refusal) => Some(refusal),
        }
    }
}

/// A caller's claim to own the resource that an input names.
pub(crate) struct Claim {
    check: Address,
    fields: Map<String, Value>,
}

impl Claim {
    /// `None` if owning gives no right to `entry`.
    pub(crate) fn of(entry: &Entry, input: &Map<String, Value>) -> Option<Self> {
        let Narrowing::OrOwner(check) = entry.spec.narrowing else { return None };
        let names = entry.resource().unwrap_or_default().split('/').filter_map(placeholder);
        let fields = names.filter_map(|name| Some((name.into(), input.get(name)?.clone())));
        Some(Self { check: Address::new(check), fields: fields.collect() })
    }

    /// Boxed, because the call that it makes may come back here.
    fn verify<'a>(mut self, cx: &'a Context, entry: &'a Entry) -> BoxFuture<'a, Result<()>> {
        async move {
            // The owner of `books/{book}` also owns `books/{book}/contacts/{id}`.
            let check = cx.bus().destination(self.check.as_str())?.entry.clone();
            self.fields.retain(|name, _| check.fields().contains_key(name));
            match cx.as_service().call_json(&self.check, self.fields, None).await {
                Ok(_) => Ok(()),
                Err(error) if matches!(error.kind(), Forbidden | NotFound | Invalid) => {
                    Err(missing_grant(entry.permission(), false))
                }
                Err(error) => Err(error),
            }
        }
        .boxed()
    }
}

fn missing_grant(permission: &Pattern, in_system: bool) -> Error {
    let place = if in_system { "`system`" } else { "this client" };
    Error::forbidden(format!("this needs a grant of {permission} in {place}"))
}

/// Decides all that does not depend on the input, and returns the resources that the caller is allowed.
async fn admit(cx: &Context, entry: &Entry) -> Result<AllowedResources> {
    let (caller, permission) = (cx.caller(), entry.permission());
    let is_at_home = caller.client().uid() == cx.client().uid();
    let allowed = match entry.access() {
        _ if cx.has_service_authority() => return Ok(AllowedResources::ALL),
        Access::Public => return Ok(AllowedResources::ALL),
        Access::Internal => return Err(crate::bus::unknown_address(permission.as_str())),
        _ if caller.kind() == CallerKind::Anonymous => {
            return Err(Error::unauthenticated(
                "sign in, and send the token as `Authorization: Bearer TOKEN`",
            ));
        }
        _ if !caller.limits_allow(permission) => {
            return Err(Error::forbidden(format!("this token's permissions lack {permission}")));
        }
        Access::Own if is_at_home && entry.has_owned_records() => {
            AllowedResources::none().and_owned_by(caller.id(), AllowedResources::ALL)
        }
        Access::Own if is_at_home => AllowedResources::ALL,
        Access::Own => return Err(Error::forbidden("this works only in your own client")),
        Access::Operator => {
            cx.require_operator(permission).await.map(|()| AllowedResources::ALL)?
        }
        Access::Granted => {
            let granted = cx.granted(permission).await?;
            let allowed = if entry.has_owned_records() { granted } else { granted.without_own() };
            let may_own = matches!(entry.spec.narrowing, Narrowing::OrOwner(_)) && is_at_home;
            if allowed.is_none() && !may_own {
                return Err(missing_grant(permission, false));
            }
            allowed
        }
    };
    if entry.spec.is_in_person {
        cx.require_in_person()?;
    }
    if cx.client().status() == ClientStatus::Unknown {
        return Err(Error::not_found(format!("there is no client `{}`", cx.client().id())));
    }
    Ok(allowed)
}

/// Whether the answer still depends on the resource that the input names.
fn needs_resource(entry: &Entry, allowed: &AllowedResources) -> bool {
    !allowed.is_all() && entry.spec.narrowing == Narrowing::ByResource
}

/// What the handler is left with, if the grants allow a call on `resource`.
fn cover(
    entry: &Entry,
    allowed: AllowedResources,
    resource: Option<&Resource>,
) -> Result<AllowedResources> {
    if allowed.allows(resource, None) {
        Ok(allowed.without_own())
    } else if allowed.allows(resource, allowed.owner()) {
        // Whose record it is, only the store can tell.
        Ok(allowed.only_own())
    } else {
        Err(missing_grant(entry.permission(), false))
    }
}

/// Repeats the check for a stream, with the resources that it was allowed at its start.
fn recheck(cx: &Context, entry: &Arc<Entry>, resource: Option<&Resource>) -> Recheck {
    let asked = Arc::new((cx.detached(), entry.clone(), resource.cloned()));
    Recheck(Box::new(move || {
        let asked = asked.clone();
        async move {
            let (cx, entry, resource) = &*asked;
            let Some(rights) = cx.bus().rights() else { return Ok(()) };
            let now = admit(&cx.in_client(rights.refresh(cx).await?), entry).await?;
            let still_holds = if needs_resource(entry, &now) {
                let now = cover(entry, now, resource.as_ref())?;
                now.owner().is_none() || now.includes(cx.allowed_resources())
            } else {
                now.includes(cx.allowed_resources())
            };
            if still_holds { Ok(()) } else { Err(missing_grant(entry.permission(), false)) }
        }
        .boxed()
    }))
}

async fn check(mut envelope: Envelope, inner: Dispatch) -> Result<Answer> {
    let entry = &envelope.destination.entry;
    let allowed = admit(&envelope.cx, entry).await?;
    if allowed.is_none() {
        let claim = envelope.input().as_object().and_then(|input| Claim::of(entry, input));
        let claim = claim.ok_or_else(|| missing_grant(entry.permission(), false))?;
        claim.verify(&envelope.cx, entry).await?;
    }
    let is_streamed =
        !entry.upload().is_empty() || entry.reply().is_streamed() || entry.reply().is_unbounded;
    let must_cover = needs_resource(entry, &allowed);
    let resource = if must_cover || is_streamed { envelope.resource() } else { None };
    let allowed = if must_cover { cover(entry, allowed, resource.as_ref())? } else { allowed };
    envelope.cx.narrow_to(allowed);
    if !is_streamed {
        return inner.send(envelope).await;
    }
    let (cx, entry) = (envelope.context().clone(), entry.clone());
    let recheck = || recheck(&cx, &entry, resource.as_ref());
    if let Some(inflow) = envelope.message.inflow() {
        inflow.guard_inflow(recheck());
    }
    let mut answer = inner.send(envelope).await?;
    answer.guard(&recheck);
    Ok(answer)
}

/// Lets through to `inner` what the caller may do.
pub(crate) fn checking_access(inner: Dispatch) -> Dispatch {
    Dispatch::new(move |envelope| {
        if envelope.cx.has_service_authority() {
            inner.send(envelope)
        } else {
            check(envelope, inner.clone()).boxed()
        }
    })
}

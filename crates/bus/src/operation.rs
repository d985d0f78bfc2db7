//! How an operation is declared: once, as a type.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::address::is_well_formed;
use crate::{Address, Inflow, Reply};

/// The input of something that a service can be asked to do.
///
/// The attribute [`operation`](macro@crate::operation) implements it. The type's doc comment is the
/// operation's documentation: its first paragraph is the summary.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an operation",
    note = "put `#[operation(\"context/verb/noun\" -> Reply)]` on it"
)]
pub trait Operation: Serialize + DeserializeOwned + ToSchema + Send + 'static {
    /// What a call returns.
    type Reply: Reply;

    /// The address, who may call it, the resource that it touches and its route.
    const SPEC: Spec;

    /// The field that takes a streamed input, if there is one: a [`ByteStream`](crate::ByteStream)
    /// or an [`ItemStream`](crate::ItemStream), marked `#[serde(skip)]`. See [`Spec::upload`].
    fn inflow(&mut self) -> Option<&mut dyn Inflow> {
        None
    }
}

/// Who may call an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Access {
    /// Anyone.
    Public,
    /// Any caller who is signed in, on itself.
    Own,
    /// Whoever has a grant in that client whose pattern matches the address.
    Granted,
    /// Whoever has such a grant in `system`.
    Operator,
    /// Services only. No edge reaches it.
    Internal,
}

/// The HTTP method of a [`Route`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are HTTP's")]
pub enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

impl Method {
    /// The method as HTTP spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }
}

/// Where a gateway serves an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// The method.
    pub method: Method,
    /// The path. A leading `~` stands for the client's root, and `{name}` for a field of the input.
    pub path: &'static str,
}

/// How far the access check goes before it leaves the rest to the handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Narrowing {
    ByResource,
    Filtered,
    /// With the address that says whether a caller is the owner.
    OrOwner(&'static str),
}

/// All that the bus and its edges know of an operation besides its types.
///
/// Its methods are the options of the attribute [`operation`](macro@crate::operation).
///
/// ```
/// # use ebl_bus::Spec;
/// const SPEC: Spec = Spec::new("ticket/create/ticket")
///     .post("~/queues/{queue}/tickets")
///     .resource("queues/{queue}");
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Spec {
    pub(crate) address: &'static str,
    pub(crate) permission: &'static str,
    pub(crate) access: Access,
    pub(crate) narrowing: Narrowing,
    pub(crate) has_owned_records: bool,
    pub(crate) is_in_person: bool,
    pub(crate) route: Option<Route>,
    pub(crate) resource: Option<&'static str>,
    pub(crate) upload: &'static [&'static str],
    pub(crate) timeout: Duration,
    pub(crate) live_field: &'static str,
    pub(crate) is_buffered: bool,
}

impl Spec {
    /// An operation that needs a grant, has no route, and has 30 seconds to answer.
    ///
    /// # Panics
    /// If the address is malformed, which in a constant is a compile error.
    pub const fn new(address: &'static str) -> Self {
        assert!(is_well_formed(address, false), "an address is context/verb/noun, in lower case");
        Self {
            address,
            permission: address,
            access: Access::Granted,
            narrowing: Narrowing::ByResource,
            has_owned_records: false,
            is_in_person: false,
            route: None,
            resource: None,
            upload: &[],
            timeout: Duration::from_secs(30),
            live_field: "live",
            is_buffered: false,
        }
    }

    /// The operation's address.
    pub const fn address(&self) -> Address {
        Address::new(self.address)
    }

    /// Opens it to anyone.
    pub const fn public(self) -> Self {
        Self { access: Access::Public, ..self }
    }

    /// Opens it to any caller who is signed in. The handler must act on the caller alone.
    pub const fn own(self) -> Self {
        Self { access: Access::Own, ..self }
    }

    /// Requires a grant in `system`.
    pub const fn operator(self) -> Self {
        Self { access: Access::Operator, ..self }
    }

    /// Keeps it from every edge. Services call it through [`as_service`](crate::Context::as_service).
    pub const fn internal(self) -> Self {
        Self { access: Access::Internal, ..self }
    }

    /// The resource that it touches, with `{name}` for a field of the input. Without one, only
    /// grants that are not narrowed allow the call.
    pub const fn resource(self, template: &'static str) -> Self {
        Self { resource: Some(template), ..self }
    }

    /// Admits a caller whose grants are narrowed to any resource at all. The handler must keep to
    /// [`Context::allowed_resources`](crate::Context::allowed_resources), as the store's lists do by themselves.
    pub const fn filtered(self) -> Self {
        Self { narrowing: Narrowing::Filtered, ..self }
    }

    /// Also admits a caller whose grant is for their own records only. The store then keeps the
    /// handler to those. Without this, such a grant does not allow the call. With
    /// [`own`](Self::own), every caller is kept to their own records.
    pub const fn owned_records(self) -> Self {
        Self { has_owned_records: true, ..self }
    }

    /// Refuses whoever [acts in another's name](crate::Caller::acted_by). It is for what changes a
    /// credential, makes one, or shows what is the caller's alone.
    pub const fn in_person(self) -> Self {
        Self { is_in_person: true, ..self }
    }

    /// Also admits the owner of the [resource](Self::resource), who needs no grant. `check` is an
    /// internal operation that takes some or all of the fields which the resource names, and fails
    /// unless the caller is the owner.
    ///
    /// Whoever has any grant is admitted unasked, as with [`filtered`](Self::filtered), so the
    /// handler must refuse what is neither among the allowed resources nor the caller's.
    pub const fn or_owner(self, check: Self) -> Self {
        Self { narrowing: Narrowing::OrOwner(check.address), ..self }
    }

    /// Needs a grant of `other` and not of its own address. This is for another way to do what
    /// `other` does, such as reading the same record in another format.
    pub const fn granted_as(self, other: Self) -> Self {
        Self { permission: other.permission, ..self }
    }

    /// Takes a stream of one of these media types, in [`Operation::inflow`]. The rest of the
    /// input then comes from the path and the query. The first type is the one documented first.
    pub const fn upload(self, media_types: &'static [&'static str]) -> Self {
        Self { upload: media_types, ..self }
    }

    /// How long a call may take when its caller sets no deadline.
    pub const fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The `bool` field of the input that asks a [`Listing`](crate::Listing) for its stream and
    /// not for a page. It is `live` unless this names another.
    pub const fn live_field(self, name: &'static str) -> Self {
        Self { live_field: name, ..self }
    }

    /// Says that its [`ByteStream`](crate::ByteStream) is whole when the handler returns, so the
    /// reply does not count against the limits on open streams.
    pub const fn buffered(self) -> Self {
        Self { is_buffered: true, ..self }
    }

    /// Serves it at `GET path`.
    pub const fn get(self, path: &'static str) -> Self {
        self.route(Method::Get, path)
    }

    /// Serves it at `POST path`.
    pub const fn post(self, path: &'static str) -> Self {
        self.route(Method::Post, path)
    }

    /// Serves it at `PUT path`.
    pub const fn put(self, path: &'static str) -> Self {
        self.route(Method::Put, path)
    }

    /// Serves it at `PATCH path`. See [`MergePatch`](crate::MergePatch).
    pub const fn patch(self, path: &'static str) -> Self {
        self.route(Method::Patch, path)
    }

    /// Serves it at `DELETE path`.
    pub const fn delete(self, path: &'static str) -> Self {
        self.route(Method::Delete, path)
    }

    const fn route(self, method: Method, path: &'static str) -> Self {
        assert!(
            matches!(path.as_bytes(), [b'~'] | [b'~', b'/', _, ..] | [b'/', _, ..]),
            "a route starts with ~/ (within a client) or with /"
        );
        Self { route: Some(Route { method, path }), ..self }
    }

    pub(crate) const fn is_in(&self, context: &str) -> bool {
        match self.address.as_bytes().split_at_checked(context.len()) {
            Some((start, [b'/', ..])) => start.eq_ignore_ascii_case(context.as_bytes()),
            _ => false,
        }
    }
}

/// The field that a segment of a route or resource template stands for, as in `{id}`.
pub(crate) fn placeholder(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}

impl Route {
    /// The fields of the input that the path supplies, in order.
    pub fn fields(&self) -> impl Iterator<Item = &'static str> {
        self.path.split('/').filter_map(placeholder)
    }

    /// Whether the paths differ in the names of their fields at most.
    pub(crate) fn same_outline(&self, other: &Self) -> bool {
        let fixed = |segment: &'static str| placeholder(segment).is_none().then_some(segment);
        self.path.split('/').map(fixed).eq(other.path.split('/').map(fixed))
    }
}

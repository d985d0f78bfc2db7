//! The attributes of `ebl-macros`, with their docs.

/// Makes a type a [`Service`](crate::Service), from a block of its functions.
///
/// The context comes first. `settings = [A, B]` declares settings, and any other option is given to
/// each operation. The block's doc comment says what the service is for.
///
/// | A function with | Is |
/// |---|---|
/// | `#[operation("context/verb/noun", …)]` | An operation, with the options of [`operation`]. It may take `&mut self`, and its last parameter is `cx: &Context`. The others are the fields of its input, a type named `VerbNoun`. `flatten = name` puts a parameter's own fields in its place |
/// | `#[job("some-name")]` | A job of the store's queue. Its last parameter is `tx: &Tx`, and the others are the fields of the type `SomeName`. `person = name` names the user whose deletion cancels it |
/// | The name `declare` | Given the [`Manifest`](crate::Manifest), for all else: subscriptions, migrations and so on |
/// | The name `init`, `terminate` or `is_finished` | That callback of the trait |
///
/// ```
/// use ebl_bus::{Context, Operation, Result, Service, service};
///
/// struct Counter(u64);
///
/// /// Counts.
/// #[service("count", operator)]
/// impl Counter {
///     /// Add to the count.
///     #[operation("count/add/amount", post = "/v1/count")]
///     async fn add(&mut self, amount: u64, _: &Context) -> Result<u64> {
///         self.0 += amount;
///         Ok(self.0)
///     }
/// }
///
/// assert_eq!(Counter::ABOUT, "Counts.");
/// assert_eq!(AddAmount::SPEC.address().as_str(), "count/add/amount");
/// assert_eq!(serde_json::to_string(&AddAmount { amount: 2 }).unwrap(), r#"{"amount":2}"#);
/// ```
#[doc(inline)]
pub use ebl_macros::service;

/// Makes a type the input of an [`Operation`](crate::Operation), and a [`model`].
///
/// The address and the reply's type come first. Each option after them is a method of
/// [`Spec`](crate::Spec), written `name` or `name = value`. The doc comment is the operation's
/// documentation.
///
/// ```
/// use ebl_bus::{ByteStream, Operation, Page, Paging, operation};
///
/// /// List the lines of a note.
/// #[operation("note/list/line" -> Page<String>, get = "~/notes/{id}", resource = "notes/{id}")]
/// struct ListLines {
///     id: String,
///     paging: Paging,
/// }
///
/// /// Replace all notes. The field that is a stream takes the upload.
/// #[operation("note/import/note" -> (), operator, put = "~/notes", upload = &["text/csv"])]
/// struct ImportNotes {
///     file: ByteStream,
/// }
///
/// assert_eq!(ListLines::SPEC.address().as_str(), "note/list/line");
/// assert!(ImportNotes { file: ByteStream::default() }.inflow().is_some());
/// ```
///
/// # Mistakes
///
/// Each is a compile error, even in an operation that nothing handles yet. This is right:
/// ```
/// #[ebl_bus::operation("note/clear/note" -> (), delete = "~/notes")]
/// struct ClearNotes {}
/// ```
/// A malformed address or route:
/// ```compile_fail,E0080
/// #[ebl_bus::operation("note/clear" -> (), delete = "~/notes")]
/// struct ClearNotes {}
/// ```
/// ```compile_fail,E0080
/// #[ebl_bus::operation("note/clear/note" -> (), delete = "notes")]
/// struct ClearNotes {}
/// ```
/// An unknown option:
/// ```compile_fail,E0599
/// #[ebl_bus::operation("note/clear/note" -> (), delte = "~/notes")]
/// struct ClearNotes {}
/// ```
/// No reply:
/// ```compile_fail
/// #[ebl_bus::operation("note/clear/note", delete = "~/notes")]
/// struct ClearNotes {}
/// ```
#[doc(inline)]
pub use ebl_macros::operation;

/// Makes a struct or an enum fit to be a record, a reply or a part of an input.
///
/// It derives `Clone`, `Debug`, `Serialize`, `Deserialize` and `ToSchema`. Further derives and
/// `#[serde(…)]` or `#[schema(…)]` attributes go below it. The names `serde`, `utoipa` and, for an
/// [`operation`], `ebl_bus` must be dependencies or come from `ebl::prelude`.
///
/// | Where there is | It adds |
/// |---|---|
/// | A [`Paging`](crate::Paging) or [`MergePatch`](crate::MergePatch) field | `#[serde(flatten)]` |
/// | A [`ByteStream`](crate::ByteStream) or [`ItemStream`](crate::ItemStream) field | `#[serde(skip)]`, and no `Clone` |
/// | An enum | Names in `snake_case`, unless it has a `rename_all` |
/// | An enum without data | `Copy`, `PartialEq` and `Eq` |
/// | A `#[non_exhaustive]` struct | `new`, and `Default` if that takes nothing |
///
/// `new` takes each field but an `Option`, a `Paging` or one with a `#[serde(default)]`. For a
/// `String`, a `Secret` or a `ClientUid` it takes whatever converts to one. On a field, `#[new(required)]` makes it
/// a parameter of just its type, and `#[new(default)]` or `#[new(default = value)]` leaves it out.
///
/// ```
/// #[ebl_bus::model]
/// #[non_exhaustive]
/// pub struct Note {
///     pub text: String,
///     pub title: Option<String>,
///     #[new(default = Urgency::NotAtAll)]
///     pub urgency: Urgency,
/// }
///
/// #[ebl_bus::model]
/// pub enum Urgency {
///     NotAtAll,
///     Very,
/// }
///
/// let json = serde_json::to_string(&Note::new("Sweep")).unwrap();
/// assert_eq!(json, r#"{"text":"Sweep","title":null,"urgency":"not_at_all"}"#);
/// ```
#[doc(inline)]
pub use ebl_macros::model;

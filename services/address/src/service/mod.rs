//! The operations. Each opens its book first, which decides whether the caller may go on.

mod books;
mod cards;
mod cleanup;
mod contacts;
mod duplicates;
mod export;
mod import;
mod list;
mod namesakes;
mod person;
mod recognition;
mod reimport;
mod sync;
#[cfg(test)]
mod tests;

use ebl_api::address::*;
use ebl_bus::{CallerKind, Context, Error, Manifest, Pattern, Result, Service};
use ebl_store::{ManifestExt, Names, Transfer};

use crate::stored::{BookRecord, CardRecord, ContactRecord, FileRecord, Horizon};

/// Books, contacts and cards.
pub(crate) struct Addresses;

impl Service for Addresses {
    const CONTEXT: &str = "address";
    const ABOUT: &str =
        "Address books with vCard and CSV files in and out, and the cards of users and clients.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<CreateBook>()
            .handle::<ListBooks>()
            .handle::<GetBook>()
            .handle::<UpdateBook>()
            .handle::<DeleteBook>()
            .handle::<CreatePersonalBook>()
            .handle::<ListPersonalBooks>()
            .handle::<CheckOwner>()
            .handle::<CreateContact>()
            .handle::<ListContacts>()
            .handle::<GetContact>()
            .handle::<GetVcard>()
            .handle::<GetPhoto>()
            .handle::<UpdateContact>()
            .handle::<DeleteContact>()
            .handle::<GetOwnCard>()
            .handle::<SetOwnCard>()
            .handle::<UpdateOwnCard>()
            .handle::<GetUserCard>()
            .handle::<SetUserCard>()
            .handle::<UpdateUserCard>()
            .handle::<GetClientCard>()
            .handle::<SetClientCard>()
            .handle::<UpdateClientCard>()
            .handle::<ListCollections>()
            .handle::<ListPersonalCollections>()
            .handle::<GetCollection>()
            .handle::<GetFile>()
            .handle::<CreateFile>()
            .handle::<UpdateFile>()
            .handle::<DeleteFile>()
            .on_expiry(FileRecord::forget);
        manifest
            .annex(Names::of(BookRecord::shown_name))
            .annex(Names::with(ContactRecord::shown_name));
        manifest
            .annex(Transfer::check(ContactRecord::arrive))
            .annex(Transfer::plain::<FileRecord>())
            .annex(Transfer::check(BookRecord::arrive))
            .annex(Transfer::plain::<CardRecord>())
            .annex(Transfer::skip::<Horizon>());
        for step in crate::migrations::steps() {
            manifest.annex(step);
        }
    }
}

/// What reads a whole book, or many contacts of one.
pub(crate) struct Bulk;

impl Service for Bulk {
    const CONTEXT: &str = Addresses::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<ExportContacts>()
            .handle::<ListDuplicates>()
            .handle::<MergeContacts>()
            .handle::<ListFiles>()
            .handle::<person::ExportAddresses>()
            .subscribe_durably(Pattern::new("address/deleted/book"), Self::empty_book)
            .subscribe_durably(ebl_api::user::DELETED, Self::forget_user);
    }
}

/// Imports, each of which keeps its worker for as long as the upload takes.
pub(crate) struct Imports;

impl Service for Imports {
    const CONTEXT: &str = Addresses::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ImportContacts>();
    }
}

/// The id of the caller, who must be a person.
fn own_user(cx: &Context) -> Result<&str> {
    match cx.caller().kind() {
        CallerKind::User => Ok(cx.caller().id()),
        _ => Err(Error::forbidden("only a user has personal books and a card")),
    }
}

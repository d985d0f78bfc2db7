//! Making, listing, renaming and deleting books.

use ebl_api::address::{
    Book, BookFields, CheckOwner, CreateBook, CreatePersonalBook, DeleteBook, GetBook, ListBooks,
    ListPersonalBooks, UpdateBook,
};
use ebl_bus::{Context, Error, Handle, Page, Paging, Result, Versioned};
use ebl_store::{Record, Stored};

use super::{Addresses, own_user, sync};
use crate::form;
use crate::stored::BookRecord;

const MAX_DESCRIPTION: usize = 2000;
/// They need no grant, so nothing else would bound them.
const MAX_PERSONAL_BOOKS: usize = 100;

fn checked(mut fields: BookFields) -> Result<BookFields> {
    fields.description = fields.description.as_deref().and_then(form::present);
    if fields.description.as_ref().is_some_and(|text| text.chars().count() > MAX_DESCRIPTION) {
        return Err(Error::invalid(format!(
            "`description` may have {MAX_DESCRIPTION} characters at most"
        )));
    }
    Ok(fields)
}

async fn list(
    owner: &str,
    part: Option<&str>,
    paging: &Paging,
    cx: &Context,
) -> Result<Page<Book>> {
    Ok(cx
        .records::<BookRecord>()
        .by("owner")
        .is(owner)
        .containing(part, |it| &it.fields.name)
        .page(paging)
        .await?
        .map(BookRecord::view))
}

impl Handle<CreateBook> for Addresses {
    async fn handle(&mut self, create: CreateBook, cx: &Context) -> Result<Versioned<Book>> {
        let book = BookRecord::new(checked(create.fields)?, None, None);
        Ok(cx.records().create(book).await?.map(BookRecord::view))
    }
}

impl Handle<CreatePersonalBook> for Addresses {
    async fn handle(
        &mut self,
        create: CreatePersonalBook,
        cx: &Context,
    ) -> Result<Versioned<Book>> {
        let owner = own_user(cx)?;
        if let Some(alias) = &create.alias {
            sync::check_name("alias", alias)?;
            if alias.contains('/') {
                return Err(Error::invalid("`alias` must have no slash"));
            }
        }
        let book = BookRecord::new(checked(create.fields)?, Some(owner.to_owned()), create.alias);
        if cx.records::<BookRecord>().by("owner").is(owner).collect().await?.len()
            >= MAX_PERSONAL_BOOKS
        {
            let detail =
                format!("a user may have {MAX_PERSONAL_BOOKS} personal books; delete one first");
            return Err(Error::conflict(detail));
        }
        Ok(cx.records().create(book).await?.map(BookRecord::view))
    }
}

impl Handle<ListBooks> for Addresses {
    async fn handle(&mut self, input: ListBooks, cx: &Context) -> Result<Page<Book>> {
        list(BookRecord::SHARED, input.q.as_deref(), &input.paging, cx).await
    }
}

impl Handle<ListPersonalBooks> for Addresses {
    async fn handle(&mut self, input: ListPersonalBooks, cx: &Context) -> Result<Page<Book>> {
        list(own_user(cx)?, None, &input.paging, cx).await
    }
}

impl Handle<CheckOwner> for Addresses {
    async fn handle(&mut self, check: CheckOwner, cx: &Context) -> Result<()> {
        let id = BookRecord::id_behind(check.book, cx).await?;
        match cx.records::<BookRecord>().find(&id).await? {
            Some(book) if book.is_owned_by_caller(cx) => Ok(()),
            _ => Err(Error::forbidden("this is no personal book of yours")),
        }
    }
}

impl Handle<GetBook> for Addresses {
    async fn handle(&mut self, get: GetBook, cx: &Context) -> Result<Versioned<Book>> {
        Ok(BookRecord::open(cx, &get.book, None).await?.map(BookRecord::view))
    }
}

impl Handle<UpdateBook> for Addresses {
    async fn handle(&mut self, update: UpdateBook, cx: &Context) -> Result<Versioned<Book>> {
        BookRecord::open(cx, &update.book, None).await?;
        let edit = |book: &mut BookRecord| {
            book.fields = checked(update.patch.apply(&book.fields)?)?;
            Ok(())
        };
        Ok(cx.records().update(&update.book, edit).await?.map(BookRecord::view))
    }
}

/// Its contacts are out of reach at once, and [removed](super::Bulk::empty_book) soon after.
impl Handle<DeleteBook> for Addresses {
    async fn handle(&mut self, delete: DeleteBook, cx: &Context) -> Result<()> {
        BookRecord::open(cx, &delete.book, None).await?;
        let deleted = cx.transact(async |tx| {
            let book: BookRecord = tx.edit(&delete.book).await?;
            tx.delete(&book).await?;
            tx.erase_values(&book.resource(), None).await
        });
        deleted.await.map(drop)
    }
}

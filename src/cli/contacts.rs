//! `ebl import` and `ebl export`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;
use ebl_api::Slug;
use ebl_api::address::{
    Book, BookFields, ContactImport, CreateBook, CreatePersonalBook, ExportContacts,
    ImportContacts, ListBooks, ListPersonalBooks,
};
use ebl_api::columns::MappedColumn;
use ebl_bus::Operation;
use ebl_store::caseless;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::note;
use super::remote::transfer::{self, Source};
use super::remote::{Connection, Refusal, Remote, Scope, or_none};

/// The name of the book that an import makes where there is none.
const FIRST_BOOK: &str = "Contacts";

#[derive(Args)]
pub(super) struct Import {
    /// A vCard, CSV, .xlsx or LDIF file; - is stdin
    file: PathBuf,

    /// Create the book that --book names, if there is none of that name
    #[arg(long, requires = "book")]
    create: bool,

    /// The file's encoding, such as windows-1252 [default: utf-8]
    #[arg(long)]
    charset: Option<String>,

    /// How to read a date such as 12/04/1980 [default: report it]
    #[arg(long, value_parser = ["dmy", "mdy"], value_name = "ORDER")]
    date_order: Option<String>,

    /// What a column holds, such as Who=Name or '#3=Email'; TITLE= leaves it out
    #[arg(long, value_name = "TITLE=FIELD")]
    column: Vec<String>,

    /// The table has no header, and --column numbers its columns
    #[arg(long, requires = "column")]
    no_header: bool,

    /// Only say what would happen, with the columns and the first contacts as they were read
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
pub(super) struct Export {
    /// The file to write [default: stdout]
    file: Option<PathBuf>,

    /// [default: csv for a file named *.csv, and otherwise vcard4]
    #[arg(long, value_parser = ["vcard4", "vcard3", "csv"])]
    format: Option<String>,

    #[command(flatten)]
    place: Place,
}

#[derive(Args)]
struct Place {
    /// The book's name or id [default: the only one]
    #[arg(long)]
    book: Option<String>,

    #[command(flatten)]
    scope: Scope,

    #[command(flatten)]
    connection: Connection,
}

impl Import {
    pub(super) async fn run(self) -> Result<()> {
        let source = Source::open(&self.file).await?;
        let shelf = Shelf::read(&self.place).await?;
        let wanted = self.place.book.as_deref();
        let (book, name) = match shelf.find(wanted)? {
            Some(found) => found,
            None if wanted.is_some() && !self.create => {
                bail!("{}; --create makes it", shelf.lacks(wanted))
            }
            None if self.dry_run => bail!("{}, and a dry run makes none", shelf.lacks(wanted)),
            None => shelf.create(wanted.unwrap_or(FIRST_BOOK)).await?,
        };
        let Shelf { remote, client, .. } = &shelf;
        let request = (remote.operation(client, ImportContacts::SPEC.address().as_str()))
            .header(CONTENT_TYPE, transfer::ANY_BYTES)
            .query(&[("book", Some(book)), ("charset", self.charset.clone())])
            .query(&[("date_order", &self.date_order)])
            .query(&Vec::from_iter(self.column.iter().map(|entry| ("column", entry))))
            .query(&[("dry_run", self.dry_run), ("no_header", self.no_header)]);
        let outcome = source.upload(remote, request).await?.json().await?;
        self.report(&outcome, &format!("{name} of {client}"))
    }

    fn report(&self, outcome: &ContactImport, book: &str) -> Result<()> {
        let ContactImport { created, updated, unchanged, skipped, problems, warnings, .. } =
            outcome;
        let mut remarks: Vec<_> = problems.iter().map(|problem| (problem, "problem")).collect();
        remarks.extend(warnings.iter().map(|warning| (warning, "warning")));
        remarks.sort_by_key(|(remark, _)| remark.line);
        let file = self.file.display();
        for MappedColumn { title, field, .. } in outcome.columns.iter().filter(|_| self.dry_run) {
            note(format_args!("column `{title}`: {}", field.as_deref().unwrap_or("left out")));
        }
        for contact in &outcome.preview {
            note(format_args!(
                "{file}:{}: {}",
                contact.line,
                without_blanks(json!(contact.fields))
            ));
        }
        for (remark, kind) in remarks {
            note(format_args!("{file}:{}: {kind}: {}", remark.line, remark.message));
        }
        let dry = if self.dry_run { " (a dry run; nothing is written)" } else { "" };
        writeln!(
            io::stdout(),
            "{book}: {created} created, {updated} updated, {unchanged} unchanged, {skipped} skipped{dry}"
        )?;
        ensure!(problems.is_empty(), "problems in {file}: {}", problems.len());
        Ok(())
    }
}

fn without_blanks(value: Value) -> Value {
    let is_blank =
        |value: &Value| [Value::Null, json!(false), json!([]), json!({})].contains(value);
    match value {
        Value::Array(items) => items.into_iter().map(without_blanks).collect(),
        Value::Object(members) => {
            let members = members.into_iter().map(|(name, value)| (name, without_blanks(value)));
            members.filter(|(_, value)| !is_blank(value)).collect()
        }
        value => value,
    }
}

impl Export {
    pub(super) async fn run(self) -> Result<()> {
        let shelf = Shelf::read(&self.place).await?;
        let wanted = self.place.book.as_deref();
        let Some((book, _)) = shelf.find(wanted)? else { bail!(shelf.lacks(wanted)) };
        let extension = self.file.as_deref().and_then(Path::extension);
        let is_csv = extension.is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
        let format = self.format.as_deref().or(is_csv.then_some("csv"));
        let Shelf { remote, client, .. } = &shelf;
        let request = remote.operation(client, ExportContacts::SPEC.address().as_str());
        let response =
            remote.send(request.json(&json!({ "book": book, "format": format }))).await?;
        transfer::deliver(response, self.file.as_deref()).await
    }
}

/// The books that the caller can see in one client: the client's, and personal ones.
struct Shelf {
    remote: Remote,
    client: Slug,
    books: Vec<Book>,
}

impl Shelf {
    async fn read(place: &Place) -> Result<Self> {
        let remote = place.connection.open()?;
        let client = place.scope.client(&remote).await?;
        let shared = or_none("forbidden", remote.list(&client, &ListBooks::default()).await)?;
        let own = or_none("forbidden", remote.list(&client, &ListPersonalBooks::default()).await)?;
        Ok(Self { remote, client, books: shared.into_iter().chain(own).flatten().collect() })
    }

    /// The id and name of the book that is meant.
    fn find(&self, wanted: Option<&str>) -> Result<Option<(String, String)>> {
        let is_meant = |book: &&Book| {
            let is_named = |name: &str| caseless(name) == caseless(&book.fields.name);
            wanted.is_none_or(|wanted| wanted == book.id || is_named(wanted))
        };
        match self.books.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [book] => Ok(Some((book.id.clone(), book.fields.name.to_string()))),
            // A grant can reach a book without the right to list it.
            [] => Ok(wanted.filter(|id| id.starts_with("bok_")).map(|id| (id.into(), id.into()))),
            ref several => bail!("choose a book with --book: {}", listed(several.iter().copied())),
        }
    }

    fn lacks(&self, wanted: Option<&str>) -> String {
        match wanted.filter(|_| !self.books.is_empty()) {
            Some(name) => {
                format!("{} has no book `{name}`, only {}", self.client, listed(&self.books))
            }
            None => format!("{} has no book that you can see", self.client),
        }
    }

    /// Makes a book of the client's or, for a user who may not, a personal one.
    async fn create(&self, name: &str) -> Result<(String, String)> {
        let (Self { remote, client, .. }, fields) = (self, BookFields::new(name.parse()?));
        let mut created = remote.call_as::<Book>(client, &CreateBook::new(fields.clone())).await;
        if created.as_ref().err().and_then(Refusal::code_of) == Some("forbidden") {
            created = remote.call_as(client, &CreatePersonalBook::new(fields)).await.or(created);
        }
        let book = created?;
        let kind = if book.owner.is_some() { "personal book" } else { "book" };
        note(format_args!("Created the {kind} {name} in {client}."));
        Ok((book.id, name.into()))
    }
}

fn listed<'a>(books: impl IntoIterator<Item = &'a Book>) -> String {
    let names = books.into_iter().map(|book| format!("`{}` ({})", book.fields.name, book.id));
    names.collect::<Vec<_>>().join(", ")
}

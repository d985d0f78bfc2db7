//! `ebl call`: any operation of the running server, known only from its catalogue.

mod describe;
mod input;
mod print;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use ebl_api::Slug;
use ebl_bus::{Access, Address, Page, Pattern};
use ebl_introspection::{DescribeOperations, OperationDescription};
use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, Response};
use serde_json::{Map, Value};

use super::remote::transfer::{self, Source};
use super::remote::{Connection, Remote, Scope, system};

pub(super) const HELP: &str = "\
Examples:
  ebl call --list user
  ebl call --describe user/create/user
  ebl call user/create/user --client acme username=ada email=ada@example.com
  ebl call user/list/user --client acme --all
  ebl call event/list/event live=true";

#[derive(Args)]
pub(super) struct Call {
    /// The operation, such as user/list/user
    #[arg(required_unless_present = "list")]
    address: Option<Address>,

    /// FIELD=VALUE, FIELD:=JSON, a JSON object, @FILE that holds one, or - for one on stdin
    input: Vec<String>,

    /// List the operations: all, those of a context, or those that match a pattern
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, default_missing_value = "*")]
    #[arg(value_parser = pattern, conflicts_with_all = ["address", "describe"])]
    list: Option<Pattern>,

    /// Show what the operation does and which fields it takes, without calling it
    #[arg(long)]
    describe: bool,

    /// Follow a list to its last page, and print each item as a line of JSON
    #[arg(long, conflicts_with_all = ["file", "output"])]
    all: bool,

    /// The file to send to an operation that takes one; - is stdin
    #[arg(long)]
    file: Option<PathBuf>,

    /// Where to save the answer of an operation that gives a file [default: stdout]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    scope: Scope,

    #[command(flatten)]
    connection: Connection,
}

/// The parts that are left out are `*`.
fn pattern(text: &str) -> ebl_bus::Result<Pattern> {
    let parts = text.trim_end_matches('/').split('/');
    let missing = std::iter::repeat_n("*", 3_usize.saturating_sub(parts.clone().count()));
    parts.chain(missing).collect::<Vec<_>>().join("/").parse()
}

impl Call {
    pub(super) async fn run(self) -> Result<()> {
        let remote = self.connection.open()?;
        let pattern = self.list.clone().or(self.address.clone().map(Into::into));
        let found = remote.call(&system()?, &DescribeOperations { pattern }).await?.items;
        let Some(address) = &self.address else { return describe::list(&found) };
        let operation = found.first().with_context(|| {
            format!("{} has no operation {address}; see `ebl call --list`", remote.name())
        })?;
        if self.describe {
            return describe::one(operation);
        }
        ensure!(
            self.output.is_none() || operation.download,
            "{address} gives no file; leave --output out, and redirect stdout"
        );
        let input = input::read(&self.input, &operation.fields)?;
        let client = self.client(operation, &remote).await?;
        if self.all {
            return all_pages(&remote, &client, operation, input).await;
        }
        let request = remote.operation(&client, address.as_str());
        let response = self.send(&remote, request, operation, &input).await?;
        if operation.download {
            return transfer::deliver(response, self.output.as_deref()).await;
        }
        match &self.file {
            Some(file) => print::report(response, file).await,
            None => print::reply(response).await,
        }
    }

    /// The client that the operation's own route would act in.
    async fn client(&self, operation: &OperationDescription, remote: &Remote) -> Result<Slug> {
        if operation.access == Access::Own
            && let Some(me) = remote.identity().await?
        {
            let home = me.client.parse()?;
            ensure!(
                self.scope.client.as_ref().is_none_or(|named| *named == home),
                "{} acts on you, in your own client {home}; name no other",
                operation.address
            );
            return Ok(home);
        }
        let is_server_wide = operation.route.as_ref().is_some_and(|route| !route.contains(" ~"));
        if is_server_wide && operation.access != Access::Own {
            return system();
        }
        self.scope.client(remote).await
    }

    async fn send(
        &self,
        remote: &Remote,
        request: RequestBuilder,
        operation: &OperationDescription,
        input: &Map<String, Value>,
    ) -> Result<Response> {
        let address = &operation.address;
        match (&self.file, &operation.upload[..]) {
            (None, []) => remote.send(request.json(input)).await,
            (Some(_), []) => bail!("{address} takes no file; give JSON in a file as @FILE"),
            (None, _) => bail!("{address} takes a file; name it with --file"),
            (Some(path), media_types @ [first, ..]) => {
                // The server tells the format from the content where it takes any bytes.
                let any = media_types.iter().find(|name| *name == transfer::ANY_BYTES);
                let mut request = request.header(CONTENT_TYPE, any.unwrap_or(first));
                for (name, value) in input::as_query(input) {
                    let field = operation.fields.iter().find(|field| field.name == name);
                    request = match field.and_then(|field| field.header.as_ref()) {
                        Some(header) => request.header(header, value.as_bytes()),
                        None => request.query(&[(name, value)]),
                    };
                }
                Source::open(path).await?.upload(remote, request).await
            }
        }
    }
}

async fn all_pages(
    remote: &Remote,
    client: &Slug,
    operation: &OperationDescription,
    mut input: Map<String, Value>,
) -> Result<()> {
    let has_pages = operation.fields.iter().any(|field| field.name == "cursor");
    ensure!(has_pages, "{} has no pages; leave --all out", operation.address);
    input.entry("limit").or_insert(ebl_bus::Paging::after(None).limit.into());
    loop {
        let request = remote.operation(client, operation.address.as_str()).json(&input);
        let response = remote.send(request).await?;
        if print::is_live(&response) {
            return print::reply(response).await;
        }
        let page: Page<Value> = response.json().await?;
        print::lines(&page.items)?;
        let Some(cursor) = page.next_cursor else { return Ok(()) };
        input.insert("cursor".into(), cursor.into());
    }
}

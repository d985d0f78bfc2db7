//! EBL with a stored service of its own: `cargo run --example tickets -- serve`.

use ebl::api::user::{self, GetUser};
use ebl::prelude::*;

/// Something that a user has to do.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(crate = "serde")]
struct Ticket {
    id: String,
    title: String,
    assignee: String,
}

impl Record for Ticket {
    const KIND: Kind = Kind::new("ticket");

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.add("assignee", [&self.assignee]);
    }
}

/// Open a ticket.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(crate = "serde")]
#[schema(examples(json!({"title": "Mend the gate", "assignee": "usr_…"})))]
struct OpenTicket {
    title: String,
    /// A user's id.
    assignee: String,
}

impl Operation for OpenTicket {
    type Reply = Versioned<Ticket>;
    const SPEC: Spec = Spec::new("ticket/create/ticket").post("~/tickets");
}

/// List tickets.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(crate = "serde")]
struct ListTickets {
    /// Only those of this user.
    assignee: Option<String>,
    #[serde(flatten)]
    paging: Paging,
}

impl Operation for ListTickets {
    type Reply = Page<Ticket>;
    const SPEC: Spec = Spec::new("ticket/list/ticket").get("~/tickets");
}

struct Tickets;

impl Service for Tickets {
    const CONTEXT: &str = "ticket";
    const ABOUT: &str = "Things to do.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<OpenTicket>().handle::<ListTickets>();
        manifest.subscribe_durably(user::DELETED, Self::clean_up);
    }
}

impl Handle<OpenTicket> for Tickets {
    async fn handle(&mut self, open: OpenTicket, cx: &Context) -> Result<Versioned<Ticket>> {
        // As the service, so that the caller needs no right to read users.
        let assignee = cx.as_service().call(GetUser::new(open.assignee)).await?.value.id;
        cx.records().create(Ticket { id: new_id("tkt"), title: open.title, assignee }).await
    }
}

impl Handle<ListTickets> for Tickets {
    async fn handle(&mut self, list: ListTickets, cx: &Context) -> Result<Page<Ticket>> {
        match &list.assignee {
            Some(user) => cx.records().by("assignee").is(user).page(&list.paging).await,
            None => cx.records().page(&list.paging).await,
        }
    }
}

impl Tickets {
    async fn clean_up(&mut self, deleted: Event, cx: &Context) -> Result<()> {
        let Some(user) = &deleted.record_id else { return Ok(()) };
        cx.records::<Ticket>().by("assignee").is(user).delete_all().await
    }
}

fn app() -> App {
    App::new().service(Workers::pool(16, || Tickets))
}

fn main() -> std::process::ExitCode {
    app().run()
}

#[cfg(test)]
mod tests;

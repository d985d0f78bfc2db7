//! A service of one's own that numbers its records, mails in its transactions and sets reminders.

use ebl::api::mail::{MailTemplate, SendMail};
use ebl::prelude::*;
use ebl::testing::{Session, TestApp, json};

use crate::authn::support::Mailbox;
use crate::support::{column, race};

#[derive(Serialize, Deserialize, ToSchema)]
struct Order {
    number: u64,
}

impl Record for Order {
    const KIND: Kind = Kind::new("order");

    fn id(&self) -> String {
        self.number.to_string()
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
struct PlaceOrder {
    /// It fails after it has done all its work.
    #[serde(default)]
    fails: bool,
    remind_at: Option<Timestamp>,
}

impl Operation for PlaceOrder {
    type Reply = Versioned<Order>;
    const SPEC: Spec = Spec::new("shop/create/order").post("~/orders");
}

#[derive(Serialize, Deserialize)]
struct Reminder(u64);

impl Job for Reminder {
    const NAME: &str = "reminder";

    async fn run(&self, tx: &Tx) -> Result<()> {
        mail(format!("Order {} of {} waits", self.0, tx.context().client().id()), tx).await
    }
}

async fn mail(subject: String, tx: &Tx) -> Result<()> {
    let mail = SendMail::new("ada@example.com".parse()?, MailTemplate::new(subject, "Hello"));
    tx.as_service().call(mail).await
}

struct Shop;

impl Service for Shop {
    const CONTEXT: &str = "shop";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<PlaceOrder>().job::<Reminder>();
    }
}

impl Handle<PlaceOrder> for Shop {
    async fn handle(&mut self, place: PlaceOrder, cx: &Context) -> Result<Versioned<Order>> {
        cx.transact(async |tx| {
            let order = Order { number: tx.next_number("orders").await? };
            match place.remind_at {
                Some(time) => tx.schedule(&order.id(), time, &Reminder(order.number)).await?,
                None => mail(format!("Order {}", order.number), &tx).await?,
            }
            tx.insert(&order).await?;
            if place.fails { Err(Error::conflict("out of stock")) } else { Ok(order) }
        })
        .await
    }
}

fn app() -> App {
    App::new().service(Workers::pool(16, || Shop))
}

async fn queued(admin: &Session) -> usize {
    admin.list("~/events?pattern=mail/queued/message").await.len()
}

#[tokio::test]
async fn transactions_that_collide_or_fail_leave_one_number_and_one_mail_for_each_order() {
    let app = TestApp::start(app()).await;
    let acme = app.client("acme").await;
    let mut mailbox = Mailbox::open(&acme, app.data_dir()).await;
    let place = |turn| acme.post("~/orders", json!({"fails": turn % 3 == 0}));
    let replies = race((0..12).map(place)).await;
    let placed = replies.iter().filter(|reply| reply.status() == 201);
    let mut numbers = Vec::from_iter(placed.map(|reply| reply.json()["number"].as_u64().unwrap()));
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(1..=8));

    assert_eq!(queued(&acme).await, 8);
    let mut subjects = Vec::new();
    for _ in 0..8 {
        subjects.push(mailbox.next().await.header("Subject").to_owned());
    }
    subjects.sort();
    assert_eq!(subjects, Vec::from_iter((1..=8).map(|number| format!("Order {number}"))));
    let storage: &ebl::store::Storage = app.bus().shared().unwrap();
    assert_eq!(storage.check().await.unwrap().faults, [""; 0]);
}

#[tokio::test]
async fn a_repeated_request_mails_once() {
    let app = TestApp::start(app()).await;
    let acme = app.client("acme").await;
    for _ in 0..2 {
        let reply = acme.post("~/orders", json!({})).header("idempotency-key", "one").await;
        assert_eq!(reply.expect(201).json()["number"], 1);
    }
    assert_eq!(queued(&acme).await, 1);
}

#[tokio::test]
async fn a_reminder_outlasts_a_restart_and_runs_in_its_client() {
    let server = TestApp::start(app()).await;
    let acme = server.client("acme").await;
    let soon = Timestamp::now() + std::time::Duration::from_secs(2);
    acme.post("~/orders", json!({"remind_at": soon})).await.expect(201);
    let server = server.restart(app()).await;

    let sent = acme.get("~/events?pattern=mail/sent/message").header("last-event-id", "0");
    let id = sent.events().await.next().await.unwrap()["record_id"].as_str().unwrap().to_owned();
    let mail = std::fs::read_to_string(server.data_dir().join(format!("mail/{id}.eml"))).unwrap();
    assert!(mail.contains("Subject: Order 1 of acme waits"), "{mail}");
    assert_eq!(column(&acme, "~/events?pattern=mail/queued/message", "client").await, ["acme"]);
    assert!(acme.list("~/events?pattern=store/*/*").await.is_empty());
}

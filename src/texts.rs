//! Texts for callers outside the program.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use ebl_bus::{
    Captures, Context, Error, Handle, ItemStream, Manifest, Operation, Result, Service, Spec,
    Workers,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Two pools, so that no sender waits while regexes are compiled.
pub(crate) fn services() -> Vec<Workers> {
    let publishing = Publishing::default();
    vec![Workers::pool(16, move || publishing.clone()), Workers::pool(2, || Subscribing)]
}

/// Send a text to every subscription in this client whose regex is found in it.
///
/// The text is not stored.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(examples(json!({"text": "temp:15°C, moist:68%"})))]
struct PublishText {
    /// Up to 16 KiB.
    text: String,
}

impl Operation for PublishText {
    type Reply = Publication;
    const SPEC: Spec = Spec::new("bus/publish/text").post("~/texts");
}

/// What came of a text.
#[derive(Serialize, ToSchema)]
struct Publication {
    /// How many subscriptions matched.
    delivered: usize,
}

/// Follow what a regex captures of this client's texts.
///
/// Each event is the array of the regex's groups. The subscription holds from the moment that the
/// headers arrive. A listener that falls 2 MiB behind gets the error `too_slow`.
#[derive(Serialize, Deserialize, ToSchema)]
struct SubscribeTexts {
    /// A Perl-like regex, which is searched for anywhere in a text. `(.*)` captures a whole line.
    #[schema(examples("temp:(.*)°C"))]
    regex: String,
}

impl Operation for SubscribeTexts {
    type Reply = ItemStream<Captures>;
    const SPEC: Spec = Spec::new("bus/subscribe/text").get("~/texts");
}

#[derive(Clone, Default)]
struct Publishing {
    /// Locked while a text of the client with this uid is matched.
    turns: Arc<Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>>,
}

impl Publishing {
    fn turn_of(&self, client_uid: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(client_uid).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(client_uid.into(), Arc::downgrade(&turn));
        turn
    }
}

impl Service for Publishing {
    const CONTEXT: &str = "bus";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<PublishText>();
    }
}

impl Handle<PublishText> for Publishing {
    async fn handle(&mut self, input: PublishText, cx: &Context) -> Result<Publication> {
        // However slow its regexes are, a client keeps one thread busy and no more.
        let _turn = self.turn_of(cx.client().uid()).lock_owned().await;
        let cx = cx.clone();
        let delivered = tokio::task::spawn_blocking(move || cx.publish_text(&input.text));
        Ok(Publication { delivered: delivered.await.map_err(Error::internal)?? })
    }
}

struct Subscribing;

impl Service for Subscribing {
    const CONTEXT: &str = "bus";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<SubscribeTexts>();
    }
}

impl Handle<SubscribeTexts> for Subscribing {
    async fn handle(
        &mut self,
        input: SubscribeTexts,
        cx: &Context,
    ) -> Result<ItemStream<Captures>> {
        cx.listen(&input.regex).await
    }
}

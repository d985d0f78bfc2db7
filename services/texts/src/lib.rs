//! Texts for callers outside the program.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

use std::sync::Arc;

use ebl_bus::{
    Captures, Context, FairSemaphore, Handle, ItemStream, Manifest, Result, Service, Workers,
    operation,
};
use serde::Serialize;
use utoipa::ToSchema;

/// The workers of this service: two pools, so that no sender waits while regexes are compiled.
pub fn services() -> Vec<Workers> {
    let publishing = Publishing { turns: Arc::new(FairSemaphore::new(16, 1)) };
    vec![Workers::pool(16, move || publishing.clone()), Workers::pool(2, || Subscribing)]
}

/// Send a text to every subscription in this client whose regex is found in it.
///
/// The text is not stored.
#[operation("bus/publish/text" -> Publication, post = "~/texts")]
#[schema(examples(json!({"text": "temp:15°C, moist:68%"})))]
struct PublishText {
    /// Up to 16 KiB.
    text: String,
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
#[operation("bus/subscribe/text" -> ItemStream<Captures>, get = "~/texts")]
struct SubscribeTexts {
    /// A Perl-like regex, which is searched for anywhere in a text. `(.*)` captures a whole line.
    #[schema(examples("temp:(.*)°C"))]
    regex: String,
}

#[derive(Clone)]
struct Publishing {
    /// However slow its regexes are, a client keeps one thread busy and no more.
    turns: Arc<FairSemaphore>,
}

impl Service for Publishing {
    const CONTEXT: &str = "bus";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<PublishText>();
    }
}

impl Handle<PublishText> for Publishing {
    async fn handle(&mut self, input: PublishText, cx: &Context) -> Result<Publication> {
        let (turn, cx) = (self.turns.acquire(cx.client().uid(), 1).await?, cx.clone());
        let delivered = turn.run_blocking(move || cx.publish_text(&input.text)).await??;
        Ok(Publication { delivered })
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

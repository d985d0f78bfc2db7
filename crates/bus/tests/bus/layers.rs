//! Tower layers around calls and sends.

use ebl_bus::{Bus, Dispatch, Envelope, Error};
use tower::ServiceExt;
use tower::layer::layer_fn;
use tower::util::MapRequestLayer;

use crate::probe::*;

#[tokio::test(start_paused = true)]
async fn layers_see_every_call_and_send_outermost_first() {
    let lab = Lab::default();
    let noting = |name: &'static str| {
        MapRequestLayer::new(move |envelope: Envelope| {
            Journal::of(envelope.context()).note(format!("{name} {}", envelope.entry().address()));
            envelope
        })
    };
    let builder = Bus::builder().share(lab.journal.clone()).service(lab.single());
    let bus = builder.layer(noting("outer")).layer(noting("inner")).start().unwrap();
    bus.context().call(run(async |cx| cx.send(nothing()).await)).await.unwrap();
    assert_eq!(lab.journal.take(), ["outer probe/run/first", "inner probe/run/first"].repeat(2));
}

#[tokio::test(start_paused = true)]
async fn a_layer_can_refuse_a_message_by_its_input() {
    let lab = Lab::default();
    let censor = layer_fn(|inner: Dispatch| {
        tower::service_fn(move |envelope: Envelope| {
            let inner = inner.clone();
            async move {
                if envelope.input()["is_last"] == true {
                    return Err(Error::forbidden("nobody leaves"));
                }
                inner.oneshot(envelope).await
            }
        })
    });
    let cx = Bus::builder().service(lab.single()).layer(censor).start().unwrap().context();
    assert_eq!(code(cx.call(last()).await), "forbidden");
    assert!(lab.lives.take().is_empty());
    cx.call(nothing()).await.unwrap();
}

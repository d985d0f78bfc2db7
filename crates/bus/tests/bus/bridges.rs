//! Subscriptions that stand for those of another bus, and those that are announced there.

use std::pin::pin;

use ebl_bus::{Interest, Workers};
use futures_util::{FutureExt, StreamExt};

use crate::probe::*;
use crate::texts::Greeter;

#[tokio::test]
async fn a_listener_hears_all_its_regexes_in_order_but_not_its_own_service() {
    let host = Lab::default().start([]);
    let bridge = host.bus().context_of("bridge");
    let (listener, heard) = bridge.listener();
    let first = listener.subscribe(7, "a(.)").await.unwrap();
    let _second = listener.subscribe(9, "(.)b").await.unwrap();
    assert_eq!(bridge.publish_text("ab").unwrap(), 0);
    host.publish_text("ab").unwrap();
    first.offer("a! and no other b");
    drop(first);
    host.publish_text("ax yb").unwrap();

    let heard = heard.map(|heard| heard.map(|h| format!("{} {}", h.tag, h.captures[0])).unwrap());
    assert_eq!(heard.take(4).collect::<Vec<_>>().await, ["7 b", "9 a", "7 !", "9 y"]);
}

#[tokio::test(start_paused = true)]
async fn a_bridge_follows_the_others_subscriptions_and_hands_them_captures() {
    let lab = Lab::default();
    let host = lab.start([Workers::single(|| Greeter)]);
    let bridge = host.bus().context_of("bridge");
    let _own = bridge.listener().0.subscribe(0, "own").await.unwrap();
    let mut interests = pin!(bridge.interests());
    let regexes = |all: &[Interest]| Vec::from_iter(all.iter().map(|i| i.regex().to_owned()));

    let declared = interests.next().await.unwrap();
    assert_eq!(regexes(&declared), ["^Hello, I'm (.*).", "^Welcome"]);
    declared[0].deliver(&["John".into(), "too many".into()]).unwrap();
    settle().await;
    assert_eq!(lab.journal.take(), [r#"["John"] in system"#]);
    assert!(interests.next().now_or_never().is_none());

    let mut stream = host.listen("(a)(b)?").await.unwrap();
    interests.next().await.unwrap()[2].deliver(&["a".into()]).unwrap();
    assert_eq!(*stream.next().await.unwrap().unwrap(), ["a", ""]);
    drop(stream);
    assert_eq!(regexes(&interests.next().await.unwrap()), regexes(&declared));
}

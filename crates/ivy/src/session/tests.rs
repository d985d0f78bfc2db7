//! Peers that are played by hand over pipes. In their lines `|` stands for STX and `;` for ETX.

use std::net::Ipv4Addr;

use ebl_bus::Bus;
use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, DuplexStream, duplex};
use tokio::time::sleep;

use super::*;

const MOMENT: Duration = Duration::from_millis(1);

/// A host, and a context for the rest of its bus.
fn host(port: u16) -> (Arc<Host>, Context) {
    let bus = Bus::builder().start().unwrap();
    let (cx, leaving) = (bus.context_of("ivy"), CancellationToken::new());
    let host = Host { name: "EBL".into(), port, roster: Arc::default(), cx, leaving };
    (Arc::new(host), bus.context())
}

fn plug(host: &Arc<Host>, pipe: DuplexStream) {
    let host = host.clone();
    tokio::spawn(async move { host.converse(pipe, Ipv4Addr::LOCALHOST.into()).await });
}

struct Played(DuplexStream);

impl Played {
    async fn connect(host: &Arc<Host>, lines: &str) -> Self {
        let (ours, theirs) = duplex(1 << 18);
        plug(host, theirs);
        let mut peer = Self(ours);
        peer.say(lines).await;
        peer
    }

    /// A peer that subscribes to all, and has read the handshake and the greeting.
    async fn ready(host: &Arc<Host>, name: &str) -> Self {
        let mut peer = Self::connect(host, &format!("6 7|{name}\n1 0|(?s)(.*)\n5 0|\n")).await;
        assert!(peer.told().await.ends_with("5 0|\n2 0|EBL READY;\n"));
        peer
    }

    async fn say(&mut self, lines: &str) {
        self.0.write_all(lines.replace('|', "\x02").replace(';', "\x03").as_bytes()).await.unwrap();
        sleep(MOMENT).await;
    }

    /// All that has come since the last look.
    async fn told(&mut self) -> String {
        let mut bytes = Vec::new();
        while let Ok(Ok(1..)) = timeout(MOMENT, self.0.read_buf(&mut bytes)).await {}
        String::from_utf8(bytes).unwrap().replace('\x02', "|").replace('\x03', ";")
    }
}

#[tokio::test(start_paused = true)]
async fn subscriptions_come_and_go_both_ways() {
    let (host, cx) = host(9);
    let mut early = cx.listen("^in (.*)").await.unwrap();
    let mut peer = Played::connect(&host, "6 7|PY\n1 4|(a)?(b)\n1 5|READY\n5 0|\n").await;
    assert_eq!(peer.told().await, "6 9|EBL\n1 0|^in (.*)\n5 0|\n2 5|\n");

    peer.say("2 0|zoë;\n2 99|nobody's;\n7 1|in person\n4 5|\n").await;
    assert_eq!(*early.next().await.unwrap().unwrap(), ["zoë"]);
    assert_eq!(*early.next().await.unwrap().unwrap(), ["person"]);
    assert_eq!(cx.publish_text("b READY").unwrap(), 1);
    assert_eq!(peer.told().await, "2 4|;b;\n");

    drop(early);
    let _late = cx.listen("late").await.unwrap();
    assert_eq!(peer.told().await, "4 0|\n1 3|late\n");
    host.leaving.cancel();
    assert_eq!(peer.told().await, "0 0|\n");
    assert_eq!((cx.publish_text("b").unwrap(), host.roster.peers()), (0, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_peer_stays_after_a_bad_regex_a_die_and_an_unknown_frame() {
    let (host, _) = host(9);
    let mut peer = Played::ready(&host, "PY").await;
    peer.say("1 3|(\n8 0|\n42 0|\n9 5|\n").await;
    let told = peer.told().await;
    let heads = Vec::from_iter(told.lines().map(|line| line.split('|').next().unwrap()));
    assert_eq!(heads, ["3 3", "3 0", "10 5"], "{told}");
}

#[tokio::test(start_paused = true)]
async fn no_text_can_forge_a_frame_and_none_is_passed_from_peer_to_peer() {
    let (host, cx) = host(9);
    let (mut first, mut second) =
        (Played::ready(&host, "1").await, Played::ready(&host, "2").await);
    first.say("7 0|for EBL alone\n").await;
    cx.publish_text("hello\n8 0\x02").unwrap();
    cx.publish_text("plain").unwrap();
    assert_eq!([first.told().await, second.told().await], ["2 0|plain;\n"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_malformed_endless_or_silent_peer_loses_only_its_own_connection() {
    let (host, cx) = host(9);
    let mut good = Played::ready(&host, "good").await;
    let endless = format!("6 7|x\n5 0|\n2 0|{}", "a".repeat(200_000));
    let faults = [
        ("GET / HTTP/1.1\r\n", "malformed"),
        ("5 0|\n", "must come first"),
        (&endless, "has over"),
        ("", "send its name"),
        ("6 7|x\n", "handshake"),
    ];
    for (lines, reason) in faults {
        let mut bad = Played::connect(&host, lines).await;
        sleep(PEER_TIMEOUT).await;
        let told = bad.told().await;
        assert!(told.contains(reason) && told.ends_with("\n0 0|\n"), "{told}");
        cx.publish_text("still here").unwrap();
        assert_eq!(good.told().await, "2 0|still here;\n");
    }
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_stops_reading_is_cut_off_and_slows_nobody() {
    let (host, cx) = host(9);
    let (mut good, _stalled) =
        (Played::ready(&host, "good").await, Played::ready(&host, "x").await);
    let text = "a".repeat(16_000);
    for _ in 0..30 {
        cx.publish_text(&text).unwrap();
        assert_eq!(good.told().await, format!("2 0|{text};\n"));
    }
    sleep(PEER_TIMEOUT).await;
    assert_eq!((cx.publish_text("").unwrap(), host.roster.peers().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn of_two_connections_to_one_peer_one_is_used_and_the_other_takes_over() {
    let (host, cx) = host(9);
    let _subscription = cx.listen("ours").await.unwrap();
    let mut first = Played::ready(&host, "PY").await;
    let mut second = Played::connect(&host, "6 7|PY\n1 0|(.*)\n5 0|\n").await;
    cx.publish_text("once").unwrap();
    assert_eq!(first.told().await, "2 0|once;\n");
    assert_eq!(second.told().await, "6 9|EBL\n5 0|\n");

    first.say("0 0|\n").await;
    assert_eq!(second.told().await, "1 0|ours\n");
    cx.publish_text("again").unwrap();
    assert_eq!(second.told().await, "2 0|again;\n");
}

#[tokio::test(start_paused = true)]
async fn two_of_us_that_favour_different_connections_hear_each_text_once() {
    let ((left, left_cx), (right, right_cx)) = (host(1), host(2));
    let heard = [left_cx.listen("^r(.)").await.unwrap(), right_cx.listen("^l(.)").await.unwrap()];
    let ((left_a, right_a), (left_b, right_b)) = (duplex(1024), duplex(1024));
    for (host, pipe) in [(&left, left_a), (&right, right_b), (&left, left_b), (&right, right_a)] {
        plug(host, pipe);
    }
    sleep(MOMENT).await;
    for number in 1..=2 {
        left_cx.publish_text(&format!("l{number}")).unwrap();
        right_cx.publish_text(&format!("r{number}")).unwrap();
    }
    for heard in heard {
        let heard = heard.take_until(sleep(MOMENT)).map(|captures| captures.unwrap().concat());
        assert_eq!(heard.collect::<Vec<_>>().await, ["1", "2"]);
    }
}

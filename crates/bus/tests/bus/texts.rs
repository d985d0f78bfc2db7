//! Texts, and subscriptions to them by regex.

use ebl_bus::{Captures, Client, Context, ItemStream, Manifest, Result, Service, Workers};
use futures_util::{FutureExt, StreamExt};
use tokio::task::unconstrained;

use crate::probe::*;

pub(crate) struct Greeter;

impl Service for Greeter {
    const CONTEXT: &str = "greeter";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.subscribe_texts("^Hello, I'm (.*).", Self::welcome);
        manifest.subscribe_texts("^Welcome", Self::welcome);
    }
}

impl Greeter {
    async fn welcome(&mut self, captures: Captures, cx: &Context) -> Result<()> {
        Journal::of(cx).note(format!("{:?} in {}", &*captures, cx.client().id()));
        cx.publish_text(&format!("Welcome {}!", captures.concat())).map(drop)
    }
}

#[derive(Default)]
struct Sensor {
    messages: u32,
}

impl Service for Sensor {
    const CONTEXT: &str = "sensor";

    fn declare(manifest: &mut Manifest<Self>) {
        let number = |captures: &Captures| captures.concat();
        manifest.keyed_by(number).subscribe_texts("^sensor start ([0-9]+)", Self::start);
        manifest.keyed_by(number).subscribe_texts("^sensor stop", Self::stop);
    }
}

impl Sensor {
    async fn start(&mut self, captures: Captures, cx: &Context) -> Result<()> {
        self.messages += 1;
        Journal::of(cx).note(format!("start {:?} #{}", &*captures, self.messages));
        Ok(())
    }

    async fn stop(&mut self, captures: Captures, cx: &Context) -> Result<()> {
        Journal::of(cx).note(format!("stop {:?}", &*captures));
        Ok(())
    }
}

/// What has arrived so far.
fn heard(stream: &mut ItemStream<Captures>) -> Vec<Vec<String>> {
    std::iter::from_fn(|| Some(unconstrained(stream.next()).now_or_never()??.unwrap().to_vec()))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_gets_only_its_captures_and_does_not_hear_its_own_answer() {
    let lab = Lab::default();
    let cx = lab.start([Workers::single(|| Greeter)]).in_client(Client::new("acme", "uid-1"));
    let mut all = cx.listen("(.*)").await.unwrap();
    assert_eq!(cx.publish_text("Hello, I'm John.").unwrap(), 2);
    settle().await;
    assert_eq!(lab.journal.take(), [r#"["John"] in acme"#]);
    assert_eq!(heard(&mut all), [["Hello, I'm John."], ["Welcome John!"]]);
}

#[tokio::test]
async fn one_text_reaches_each_regex_that_it_matches() {
    let cx = Lab::default().start([]);
    let mut temperature = cx.listen("^.*temp:(.*)°C.*").await.unwrap();
    let mut moisture = cx.listen("^.*moist:(.*)%.*").await.unwrap();
    assert_eq!(cx.publish_text("temp:18°C").unwrap(), 1);
    assert_eq!(heard(&mut temperature), [["18"]]);
    assert!(heard(&mut moisture).is_empty());
    assert_eq!(cx.publish_text("temp:15°C, moist:68%").unwrap(), 2);
    assert_eq!(heard(&mut temperature), [["15"]]);
    assert_eq!(heard(&mut moisture), [["68"]]);
}

#[tokio::test(start_paused = true)]
async fn each_regex_has_its_callback_on_a_single_worker_a_pool_or_a_processor() {
    let ways = [
        (Workers::single(Sensor::default), r#"start ["6"] #2"#),
        (Workers::pool(2, Sensor::default), r#"start ["6"] #2"#),
        (Workers::keyed(8, |_| Sensor::default()), r#"start ["6"] #1"#),
    ];
    for (sensors, second_start) in ways {
        let lab = Lab::default();
        let cx = lab.start([sensors]);
        for text in ["sensor start 5", "sensor stop", "sensor start 6", "a sensor stop"] {
            cx.publish_text(text).unwrap();
            settle().await;
        }
        assert_eq!(lab.journal.take(), [r#"start ["5"] #1"#, "stop []", second_start]);
    }
}

#[tokio::test]
async fn texts_stay_inside_their_client() {
    let cx = Lab::default().start([]);
    let _in_system = cx.listen("").await.unwrap();
    assert_eq!(cx.in_client(Client::new("acme", "uid-1")).publish_text("psst").unwrap(), 0);
    assert_eq!(cx.publish_text("psst").unwrap(), 1);
}

#[tokio::test]
async fn the_dialect_is_perls_as_an_unanchored_search() {
    let cx = Lab::default().start([]);
    let cases: &[(&str, &str, &[&str])] = &[
        (r"mid (\d+)", "xx mid 5", &["5"]),
        ("(a)?(b)?(c)?", "b", &["", "b", ""]),
        (r"\b(\w+)\b!", "so café!", &["café"]),
        (r"\B(a)", "a ba", &["a"]),
        ("(?i)HELLO (?<name>.+?)$", "hello Zoë", &["Zoë"]),
        ("(?m)^(b)$", "a\nb\nc", &["b"]),
        (r"(?<=\$)(\d+)(?!%)", "7 for $12", &["12"]),
        (r"(\w+) \1(x)?", "it is is so", &["is", ""]),
        ("(a++)b", "aab", &["aa"]),
        (r"(\((?:[^()]|\g<1>)*\))", "f(a(b))", &["(a(b))"]),
    ];
    for (regex, text, captures) in cases {
        let mut stream = cx.listen(regex).await.unwrap();
        cx.publish_text(text).unwrap();
        assert_eq!(heard(&mut stream), [*captures], "{regex}");
    }
}

#[tokio::test]
async fn a_bad_or_oversized_regex_is_refused_with_the_reason() {
    let cx = Lab::default().start([]);
    let (long, groups) = ("a".repeat(5000), "(a)".repeat(101));
    let cases =
        [("(a", "parenthesis"), (&long, "4096"), (&groups, "groups"), (r"(\w{99}){99}", "large")];
    for (regex, reason) in cases {
        let error = cx.listen(regex).await.unwrap_err();
        assert!(error.code() == "bad_regex" && error.detail().contains(reason), "{error}");
    }
    assert_eq!(code(cx.publish_text(&"a".repeat(20_000))), "too_large");
}

#[tokio::test]
async fn regexes_are_bounded_in_sum_for_each_client_until_one_ends() {
    let cx = Lab::default().start([]);
    let heavy = |number: usize| format!(r"(?=x)(\w{{30}}){number}");
    let mut held = Vec::new();
    let refusal = loop {
        match cx.listen(&heavy(held.len())).await {
            Ok(stream) => held.push(stream),
            Err(refusal) => break refusal,
        }
    };
    assert!(refusal.detail().contains("64 MiB of compiled regexes"), "{refusal}");
    cx.in_client(Client::new("acme", "uid-1")).listen(&heavy(0)).await.unwrap();
    held.pop();
    cx.listen(&heavy(0)).await.unwrap();
}

#[tokio::test]
async fn many_regexes_together_hear_what_each_would_alone() {
    let cx = Lab::default().start([]);
    let regexes = [r"\b(é)", "", "^(a)", "(b)$", r"(\d)", "(?m)^(b)", "(?i)(É)", r"\B(a)", "(x)"];
    let mut streams = Vec::new();
    for regex in regexes.repeat(8) {
        streams.push((fancy_regex::Regex::new(regex).unwrap(), cx.listen(regex).await.unwrap()));
    }
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..200 {
        let text: String =
            (0..4).map(|_| random.choice(['a', 'b', 'é', '1', ' ', '\n']).unwrap()).collect();
        cx.publish_text(&text).unwrap();
        for (regex, stream) in &mut streams {
            let matches = usize::from(regex.is_match(&*text).unwrap());
            assert_eq!(heard(stream).len(), matches, "{regex} on {text:?}");
        }
    }
}

#[tokio::test]
async fn any_regex_is_refused_or_means_what_it_does_to_the_backtracking_engine() {
    const PIECES: &str = r"a b é . ^ $ ( ) ( ) (?: (?i) (?m) (?s) (?= | * + ? {2} {,} [a-c] [^a] \b \B \d \1 \z \R \h";
    let pieces: Vec<_> = PIECES.split(' ').collect();
    let (cx, mut random) = (Lab::default().start([]), fastrand::Rng::with_seed(3));
    let mut compared = 0;
    for _ in 0..600 {
        let length = random.usize(1..6);
        let regex: String = (0..length).map(|_| *random.choice(&pieces).unwrap()).collect();
        let Ok(mut stream) = cx.listen(&regex).await else { continue };
        let text: String =
            (0..6).map(|_| random.choice(['a', 'b', 'é', '1', ' ', '\n']).unwrap()).collect();
        cx.publish_text(&text).unwrap();
        let found = fancy_regex::Regex::new(&regex).unwrap().captures(&*text).unwrap();
        let expected = found.map(|found| {
            Vec::from_iter(found.iter().skip(1).map(|group| group.map_or("", |g| g.as_str())))
        });
        assert_eq!(heard(&mut stream), Vec::from_iter(expected), "{regex} on {text:?}");
        compared += 1;
    }
    assert!(compared > 100, "{compared}");
}

#[tokio::test]
async fn a_regex_that_backtracks_without_end_costs_only_its_own_listener() {
    let cx = Lab::default().start([]);
    let mut costly = cx.listen(r"^(a|a?)+\1b(?=c)").await.unwrap();
    let _modest = cx.listen("a").await.unwrap();
    assert_eq!(cx.publish_text(&format!("{}b", "a".repeat(60))).unwrap(), 1);
    assert_eq!(code(costly.next().await.unwrap()), "regex_too_costly");
}

#[tokio::test]
async fn a_slow_listener_gets_its_backlog_and_is_cut_off_with_a_word() {
    let cx = Lab::default().start([]);
    let slow = cx.listen("(.*)").await.unwrap();
    let text = "a".repeat(16_000);
    let delivered: usize = (0..200).map(|_| cx.publish_text(&text).unwrap()).sum();
    let mut codes: Vec<_> = slow.map(code).collect().await;
    assert_eq!(codes.pop().unwrap(), "too_slow");
    assert_eq!(codes, vec!["ok"; delivered]);
}

#[tokio::test]
async fn the_backlogs_of_a_client_are_bounded_in_sum_and_leave_room_for_the_next() {
    let cx = Lab::default().start([]);
    let text = "a".repeat(16_000);
    let mut unread = Vec::new();
    let mut fill = async |cx: &Context, listeners| {
        for _ in 0..listeners {
            unread.push(cx.listen("^(a.*)").await.unwrap());
        }
        (0..100).map(|_| cx.publish_text(&text).unwrap()).sum::<usize>()
    };
    // Each of them alone has room for all 100 texts, and together they would take 32 MB.
    let held = fill(&cx, 20).await * text.len();
    assert!((16 << 20..19 << 20).contains(&held), "{held}");
    assert_eq!(fill(&cx.in_client(Client::new("other", "cli_other")), 1).await, 100);
}

#[tokio::test]
async fn subscriptions_hold_from_the_moment_that_they_come_until_they_go() {
    let cx = Lab::default().start([]);
    let mut streams = Vec::new();
    for number in 0..100 {
        streams.push(cx.listen(&format!("^n({number})$")).await.unwrap());
        assert_eq!(cx.publish_text(&format!("n{number}")).unwrap(), 1);
    }
    for (number, mut stream) in streams.into_iter().enumerate() {
        assert_eq!(cx.publish_text(&format!("n{number}")).unwrap(), 1);
        assert_eq!(heard(&mut stream), [[number.to_string()], [number.to_string()]]);
        drop(stream);
        assert_eq!(cx.publish_text(&format!("n{number}")).unwrap(), 0);
    }
}

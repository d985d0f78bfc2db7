use ebl::testing::{Pending, Session, json};

use super::Capped;

fn subscribe(caller: &Session, regex: &str) -> Pending {
    let regex: String = form_urlencoded::byte_serialize(regex.as_bytes()).collect();
    caller.get(&format!("~/texts?regex={regex}"))
}

#[tokio::test]
async fn wide_regexes_are_refused_long_before_they_fill_the_memory() {
    let server = Capped::start().await;
    let mut streams = Vec::new();
    let refusal = loop {
        assert!(streams.len() < 828);
        match subscribe(&server.acme, &format!(r"(\w{{30}}){}", streams.len())).try_events().await {
            Ok(stream) => streams.push(stream),
            Err(refusal) => break refusal,
        }
    };
    assert_eq!(refusal["code"], "too_many_subscriptions");
    assert!(refusal.text("detail").contains("64 MiB"));

    let word = "é".repeat(30);
    let published = server.acme.post("~/texts", json!({"text": format!("{word}0")})).await;
    assert_eq!(published.expect(200)["delivered"], 1);
    assert_eq!(streams[0].next().await, Some(json!([word])));
    server.assert_unharmed().await;
}

#[tokio::test]
async fn a_short_regex_that_expands_is_refused() {
    let server = Capped::start().await;
    let calls = String::from_iter((2..30).map(|next| format!(r"(\g<{next}>\g<{next}>)")));
    for regex in [
        r"(?=\w{30})".repeat(400),
        format!("{calls}(a)"),
        r"(a\g<1>\g<1>\g<1>)".into(),
        format!(r"{}\w{{60}}", "(a?)".repeat(99)),
        r"(?i)\p{Any}".repeat(300),
        r"(?=a)".to_owned() + &r"(?i)[\s\S]".repeat(300),
        "((((a{100}){100}){100}){100})".into(),
    ] {
        subscribe(&server.acme, &regex).await.expect_problem(422, "bad_regex");
    }
    server.assert_unharmed().await;
}

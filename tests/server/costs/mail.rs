//! Templates that multiply their values.

use ebl::testing::json;
use futures_util::future::join_all;

use super::Capped;

#[tokio::test]
async fn a_template_that_repeats_a_long_value_is_refused_by_its_filled_size() {
    let server = Capped::start().await;
    let body = "{{name}}".repeat(3700) + "{{link}}";
    let template = json!({"value": {"subject": "Hi", "text": body, "html": body}});
    server.acme.put("~/config/ebl.mail.template.invitation", template).await.expect(201);
    let invite = |number: usize, name: String| {
        let user = json!({"email": format!("user{number}@example.com"), "display_name": name});
        server.acme.post("~/invitations", user).into_future()
    };
    for reply in join_all((0..32).map(|number| invite(number, "\"".repeat(200)))).await {
        assert!(reply.expect(413).text("detail").contains("with its values filled in"));
    }
    invite(32, "Ada".into()).await.expect(201);
    server.assert_unharmed().await;
}

use ebl::App;
use ebl::testing::{Session, TestApp, json};

use super::{Outcome, Shell};
use crate::support::{column, create};

const PORTAL: &str = include_str!("../../../examples/portal.toml");
const NOTHING: &str = "Nothing to change.\n";

async fn start() -> (TestApp, Shell) {
    let app = TestApp::start(App::new()).await;
    let shell = Shell::of(&app.operator()).with("ACME_PAYMENT_KEY", "hunter2");
    (app, shell)
}

async fn apply(shell: &Shell, file: &str) -> Outcome {
    shell.write("portal.toml", file);
    shell.run("apply portal.toml").await
}

/// Applies the file, and checks that once was enough.
async fn settle(shell: &Shell, file: &str) -> String {
    let changes = apply(shell, file).await.ok();
    assert_eq!(apply(shell, file).await.ok(), NOTHING);
    changes
}

async fn may(admin: &Session, subject: &str, permission: &str) -> bool {
    let check = json!({ "subject": subject, "permission": permission });
    admin.post("~/checks", check).await.expect(200)["allowed"] == true
}

#[tokio::test]
async fn the_example_is_shown_then_applied_once() {
    let (app, shell) = start().await;
    let acme = app.operator().within("acme");
    shell.write("portal.toml", PORTAL);
    let shown = shell.run("apply portal.toml --dry-run").await.ok();
    assert!(shown.contains("+ client acme\n    name: \"Acme Ltd\"\n"), "{shown}");
    assert!(shown.ends_with("15 changes to make; nothing is written.\n"), "{shown}");
    acme.get("~").await.expect(404);

    let made = settle(&shell, PORTAL).await;
    assert!(!(shown + &made).contains("hunter2"));
    assert_eq!(made.matches("secret, shown only this once: ebl_app_").count(), 1);
    assert_eq!(acme.get("~/config/shop.currency").await["value"], "CHF");
    assert_eq!(acme.get("~/config/shop.vat").await["locked"], true);
    assert_eq!(acme.get("~/config/shop.payment_key").await["secret"], true);
    assert_eq!(acme.post("~/config/shop.payment_key/reveal", json!({})).await["value"], "hunter2");
    let shop = &column(&acme, "~/apps", "id").await[0];
    let with_secret = made.lines().find(|line| line.contains("ebl_app_")).unwrap();
    assert!(with_secret.contains(shop), "{made}");
    assert!(may(&acme, shop, "user/list/user").await);
    assert!(!may(&acme, shop, "address/get/book").await);
    assert_eq!(
        apply(&shell, &format!("\u{feff}{}", PORTAL.replace('\n', "\r\n"))).await.ok(),
        NOTHING
    );
}

#[tokio::test]
async fn a_difference_shows_old_and_new_values_but_no_secret() {
    let (app, shell) = start().await;
    settle(&shell, PORTAL).await;
    let shell = shell.with("ACME_PAYMENT_KEY", "hunter3");
    let edited = PORTAL.replace("plan = \"gold\"", "since = 2020-01-31").replace("= 19", "= 20");
    let expected = r#"~ default shop.vat
    value: 19 -> 20
~ client acme
    attributes: {"plan":"gold"} -> {"since":"2020-01-31"}
~ setting acme/shop.payment_key
    value: "(secret)" -> "(secret)"
3 changes made.
"#;
    assert_eq!(settle(&shell, &edited).await, expected);
    assert_eq!(
        app.operator().within("acme").get("~").await["attributes"],
        json!({ "since": "2020-01-31" })
    );
}

#[tokio::test]
async fn a_list_is_whole_and_what_is_left_out_stays() {
    let (app, shell) = start().await;
    let acme = app.client("acme").await;
    let ada = create(&acme, "~/users", json!({ "username": "ada" })).await;
    let adam = create(&acme, "~/users", json!({ "username": "adam" })).await;
    let sales = |fields: &str| format!("[clients.acme.groups.Sales]\n{fields}");
    settle(&shell, &sales("members.users = ['Ada']\ngrants = ['admin']")).await;
    assert_eq!(apply(&shell, &sales("")).await.ok(), NOTHING);
    assert!(
        may(&acme, &ada, "user/create/user").await && !may(&acme, &adam, "user/get/user").await
    );

    let ended = "{ role = 'admin', expires_at = 2020-01-01T00:00:00Z }";
    let moved = sales(&format!("members.users = ['adam']\ngrants = ['viewer', {ended}]"));
    let expected = "\
+ user acme/adam in group acme/Sales
+ grant of viewer to group acme/Sales
- user acme/ada in group acme/Sales
- grant of admin to group acme/Sales
4 changes made.
";
    assert_eq!(settle(&shell, &moved).await, expected);
    assert!(
        may(&acme, &adam, "user/get/user").await && !may(&acme, &adam, "user/create/user").await
    );
    assert!(!may(&acme, &ada, "user/get/user").await);
}

#[tokio::test]
async fn names_are_alike_where_the_server_takes_them_for_one() {
    let (app, shell) = start().await;
    let acme = app.client("acme").await;
    create(&acme, "~/users", json!({ "username": "Strauß" })).await;
    let group = |name: &str| format!("[clients.acme.groups.'{name}']\nmembers.users = ['STRAUSS']");
    settle(&shell, &group("Außendienst")).await;
    settle(&shell, &group("AUSSENDIENST")).await;
    assert_eq!(acme.list("~/groups").await.len(), 1);
}

#[tokio::test]
async fn changes_that_depend_on_each_other_take_one_run() {
    let (app, shell) = start().await;
    let file = |lock: bool, a: &str, b: &str| {
        format!(
            "defaults.vat = {{ value = 19, locked = {lock} }}
            [clients.acme]
            name = 'Acme'
            status = 'suspended'
            settings.vat = 8
            groups.A.members.groups = [{a}]
            groups.B.members.groups = [{b}]"
        )
    };
    settle(&shell, &file(false, "", "'A'")).await;
    settle(&shell, &file(true, "'B'", "")).await;
    let acme = app.operator().within("acme");
    assert_eq!(acme.get("~").await["status"], "suspended");
    assert_eq!(acme.get("~/config/vat").await["value"], 8);
}

#[tokio::test]
async fn a_setting_is_open_to_users_only_while_the_file_says_so() {
    let (app, shell) = start().await;
    let is_open = async || app.operator().get("~/config/theme").await["open_to_users"] == true;
    settle(&shell, "clients.system.settings.theme = { value = 1, open_to_users = true }").await;
    assert!(is_open().await);
    let own = "clients.system.settings.theme = 1\n";
    assert!(settle(&shell, own).await.contains("open_to_users: true -> false"));
    assert!(!is_open().await);
    settle(&shell, &format!("{own}defaults.theme = {{ value = 2, open_to_users = true }}")).await;
    assert!(is_open().await);
}

#[tokio::test]
async fn a_mistake_anywhere_is_named_with_its_line_and_nothing_is_written() {
    let (app, shell) = start().await;
    let cases = [
        ("nmae = 'x'", "unknown field `nmae`"),
        ("apps.Shop.redirect_uri = []", "unknown field `redirect_uri`"),
        ("settings.shop.currency = 'CHF'", "put a key with dots in quotes"),
        ("settings.key = { value = 'hunter2', secert = true }", "unknown field `secert`"),
        ("settings.key = \"hunter2", "string"),
        ("settings.key = nan", "must be finite"),
        ("settings.key = { env = 'UNSET' }", "set the environment variable UNSET"),
        ("settings.key = { value = 1, locked = true }", "only a default"),
        ("settings.size = 'hunter2'", "breaks its schema"),
        ("settings.'ebl.authn.require_totp' = 'yes'", "breaks its schema"),
        ("settings.'ebl.event.retention_seconds' = 60", "holds for the whole server"),
        ("settings.'ebl.authn.require_top' = true", "none of EBL's settings"),
        ("roles.admin = []", "`admin` is built in"),
        ("roles.Clerk = []", "lower-case"),
        ("roles.clerk = ['user/list']", "a pattern is"),
        ("apps.Shop.redirect_uris = ['/callback']", "absolute URL"),
        ("apps.Shop.grants = ['clerk']", "there is no role `clerk`"),
        ("apps.Shop.grants = [{ role = 'admin', resource = '' }]", "resource"),
        ("groups.A.members.users = ['ada']", "no user `ada`"),
        ("groups.A.members.groups = ['A']", "would contain itself"),
        ("groups = { a = {}, A = {} }", "differ only in letter case"),
    ];
    let head =
        "defaults.size = { value = 1, schema.type = 'integer' }\n[clients.acme]\nname = 'Acme'\n";
    for (line, message) in cases {
        let error = apply(&shell, &format!("{head}{line}\n")).await.fails(message);
        assert!(error.contains("portal.toml:4: ") && !error.contains("hunter2"), "{error}");
    }
    apply(&shell, "# Empty.\n").await.fails("declares nothing");
    let error = apply(&shell, "[clients.b]\n[clients.a]\n").await.fails("there is no client `b`");
    assert!(error.starts_with("portal.toml:1: ") && error.contains("\nportal.toml:2: "), "{error}");
    assert_eq!(column(&app.operator(), "/v1/clients", "id").await, ["system"]);
    app.operator().get("/v1/config/size").await.expect(404);
}

#[tokio::test]
async fn a_clients_administrator_applies_its_part_and_a_refusal_names_its_line() {
    let (app, _) = start().await;
    app.client("acme").await;
    let shell = Shell::of(&app.user_with("acme", "ada", &["*/*/*"]).await);
    let own = "[clients.acme]\nsettings.theme = 'dark'\ngroups.Sales.grants = ['viewer']\n";
    settle(&shell, own).await;
    let refused = apply(&shell, &format!("{own}external_id = '7'")).await;
    refused.fails("portal.toml:1: stopped at client acme, after 0 of 1 changes");
    apply(&shell, "roles.clerk = []").await.fails("(forbidden)");
}

#[tokio::test]
async fn a_number_is_applied_exactly_or_refused() {
    let (app, shell) = start().await;
    for rounded in ["0.12345678901234567890123", "123456789012345678901"] {
        apply(&shell, &format!("[defaults]\nn = {rounded}\n")).await.fails("portal.toml:2");
    }
    settle(&shell, "[defaults]\nn = [+1_000.50, 9007199254740993]\n").await;
    assert_eq!(
        app.operator().get("/v1/config/n").await["value"],
        json!([1000.5, 9007199254740993_u64])
    );
}

#[tokio::test]
async fn an_own_only_grant_is_another_than_the_whole_one() {
    let (app, shell) = start().await;
    let file = |grant| format!("[clients.acme]\nname = 'Acme'\ngroups.Buyers.grants = [{grant}]");
    settle(&shell, &file("'viewer'")).await;
    let changes = settle(&shell, &file("{ role = 'viewer', own_only = true }")).await;
    assert!(
        changes.contains("+ grant of viewer for own records to group acme/Buyers"),
        "{changes}"
    );
    assert!(changes.contains("- grant of viewer to group acme/Buyers"), "{changes}");
    let grants = app.operator().within("acme").list("~/grants").await;
    assert_eq!(Vec::from_iter(grants.iter().map(|grant| &grant["own_only"])), [true]);
}

use ebl::App;
use ebl::testing::{TestApp, json};

use super::Shell;
use crate::support::{column, create};

const ADA: &str = "BEGIN:VCARD\nVERSION:3.0\nFN:Ada Lovelace\nEMAIL:ada@example.com\nEND:VCARD\n";

#[tokio::test]
async fn a_file_name_is_enough_while_there_is_at_most_one_book() {
    let app = TestApp::start(App::new()).await;
    let shell = Shell::of(&app.operator());
    shell.run("import missing.vcf").await.fails("cannot read missing.vcf");
    shell.write("ada.vcf", ADA);
    shell.run("import ada.vcf --dry-run").await.fails("a dry run makes none");
    shell.run("export").await.fails("system has no book");

    let first = shell.run("import ada.vcf").await.ok();
    assert_eq!(first, "Contacts of system: 1 created, 0 updated, 0 unchanged, 0 skipped\n");
    assert!(shell.feed("import -", ADA).await.ok().contains("1 unchanged"));
    assert!(shell.run("export").await.ok().contains("VERSION:4.0\r\n"));
    shell.run("export all.CSV").await.ok();
    assert!(shell.read("all.CSV").contains(",ada@example.com"));
}

#[tokio::test]
async fn one_of_several_books_is_chosen_by_name_or_id() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let shell = Shell::of(&acme).with("EBL_CLIENT", "acme");
    let customers = create(&acme, "~/books", json!({ "name": "Customers" })).await;
    shell.write("ada.vcf", ADA);
    shell.run("import ada.vcf --book Suppliers").await.fails("only `Customers`");
    shell.run("import ada.vcf --book Suppliers --create").await.ok();
    shell.run("import ada.vcf").await.fails("choose a book with --book: `Customers`");
    assert!(shell.run("export --book suppliers").await.ok().contains("FN:Ada"));
    assert_eq!(shell.run(&format!("export --book {customers}")).await.ok(), "");
}

#[tokio::test]
async fn a_user_without_grants_imports_into_a_personal_book() {
    let app = TestApp::start(App::new()).await;
    app.client("acme").await;
    let ada = app.user("acme", "ada").await;
    let shell = Shell::of(&ada);
    shell.feed("import -", ADA).await.ok();
    assert_eq!(column(&ada, "/v1/me/books", "name").await, ["Contacts"]);
    assert!(shell.run("export --format vcard3").await.ok().contains("VERSION:3.0\r\n"));
}

#[tokio::test]
async fn each_problem_is_reported_by_line_and_fails_the_command() {
    let app = TestApp::start(App::new()).await;
    let shell = Shell::of(&app.operator());
    shell.write(
        "people.csv",
        "Name,Email\nAda,a@example.com\nBob,b@example.com,x\nCy,c@example.com,y\n",
    );
    let outcome = shell.run("import people.csv").await;
    assert_eq!(outcome.status, Some(1));
    assert!(outcome.out.contains("1 created, 0 updated, 0 unchanged, 2 skipped"), "{outcome:?}");
    for line in ["\npeople.csv:3: problem: ", "\npeople.csv:4: problem: "] {
        assert!(outcome.err.contains(line), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_refusal_of_a_large_upload_is_reported_as_such() {
    let app = TestApp::start(App::new()).await;
    create(&app.operator(), "~/books", json!({ "name": "Customers" })).await;
    let shell = Shell::of(&app.user_with("system", "ada", &["address/list/book"]).await);
    shell.write("large.vcf", ADA.repeat(300_000));
    shell.run("import large.vcf").await.fails("(forbidden)");
}

#[tokio::test]
async fn a_failed_export_leaves_the_old_file_and_a_link_stays_a_link() {
    let app = TestApp::start(App::new()).await;
    let shell = Shell::of(&app.operator());
    shell.feed("import -", ADA).await.ok();
    shell.write("old.vcf", "old");
    std::os::unix::fs::symlink("old.vcf", shell.path("link.vcf")).unwrap();
    shell.run("export link.vcf --book bok_none").await.fails("(not_found)");
    assert_eq!(shell.read("old.vcf"), "old");
    shell.run("export link.vcf").await.ok();
    assert!(shell.path("link.vcf").is_symlink() && shell.read("old.vcf").contains("FN:Ada"));
}

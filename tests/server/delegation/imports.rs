//! An import gives groups and roles under the usual rules, and can disable those who have left.

use ebl::testing::{Reply, Session, json};

use super::Company;
use crate::support::{column, create};

async fn import(caller: &Session, query: &str, file: &str) -> Reply {
    caller
        .request("POST", &format!("~/users/import?{query}"))
        .body("text/csv", file)
        .await
        .expect(200)
}

fn texts(report: &Reply, list: &str, field: &str) -> Vec<String> {
    Vec::from_iter(
        report[list].as_array().unwrap().iter().map(|it| it[field].as_str().unwrap().into()),
    )
}

#[tokio::test]
async fn rows_name_groups_and_roles_as_people_write_lists() {
    let company = Company::start().await;
    let admin = &company.admin;
    create(admin, "~/groups", json!({"name": "Sales, North"})).await;
    create(admin, "~/groups", json!({"name": "Support"})).await;
    let file = "Username,Groups,Roles\na,\"buyers; Sales, North\",Approver\nb,\"Buyers, Support\",\"approver,viewer\"\n\
                c,\"[\"\"Support\"\"]\",\nd,Nobody,\ne,,chief\n";
    for (query, created, unchanged) in [("dry_run=true", 3, 0), ("", 3, 0), ("", 0, 3)] {
        let report = import(admin, query, file).await;
        assert_eq!(
            (&report["created"], &report["unchanged"]),
            (&json!(created), &json!(unchanged))
        );
        let problems = texts(&report, "problems", "message");
        assert_eq!(
            problems,
            ["`groups`: there is no group `Nobody`", "`roles`: there is no role `chief`"]
        );
    }
    let ids = column(admin, "~/users", "id").await;
    for (id, groups, roles) in [
        (&ids[0], "Buyers|Sales, North", "approver"),
        (&ids[1], "Buyers|Support", "approver|viewer"),
        (&ids[2], "Support", ""),
    ] {
        assert_eq!(column(admin, &format!("~/groups?member={id}"), "name").await.join("|"), groups);
        assert_eq!(column(admin, &format!("~/grants?subject={id}"), "role").await.join("|"), roles);
    }
    assert_eq!(import(admin, "", r#"{"username": "c", "roles": ["viewer"]}"#).await["updated"], 1);
}

#[tokio::test]
async fn an_import_is_no_way_round_the_rules() {
    let company = Company::start().await;
    let lead =
        company.holder("lead", &["user/*/*", "authz/*/*"], json!({"roles": ["approver"]})).await;
    let (bob, eve) = (company.user("bob", &[]).await, company.user("eve", &[]).await);
    let file = "username,email,roles,groups\nbob,,approver,\neve,mine@example.com,approver,\nnew,new@example.com,approver,\n\
                lead,,approver,\nbuyer,,,Buyers\nboss,,admin,\n";
    let report = import(&lead, "", file).await;
    assert_eq!(
        (&report["updated"], &report["created"]),
        (&json!(1), &json!(0)),
        "{}",
        report.json()
    );
    assert_eq!(report["problems"].as_array().unwrap().len(), 5);
    assert!(
        company.may(&bob, "order/approve/order").await
            && !company.may(&eve, "order/approve/order").await
    );
    assert_eq!(lead.get(&format!("~/users/{eve}")).await["email"], json!(null));
}

#[tokio::test]
async fn those_whom_the_file_lacks_are_disabled_unless_that_looks_like_a_mistake() {
    let company = Company::start().await;
    let hr = company.app.user_with("acme", "hr", &["user/*/*"]).await;
    import(&hr, "", "username\na\nb\nc\nd\ne\n").await;
    let disabled = async || column(&hr, "~/users?status=disabled", "username").await;

    for (file, why) in [
        ("username\na\nb\n", "max_disabled=3"),
        ("username\n", "max_disabled=5"),
        ("username,email\na,\nb,\nc,\nd,not an address\n", "line 5"),
    ] {
        let report = import(&hr, "disable_missing=true", file).await;
        assert!(texts(&report, "problems", "message")[0].contains(why), "{}", report.json());
        assert!(disabled().await.is_empty());
    }
    let file = "username,shoe size\na,\nb,\nc,\nd,\nnew,\n";
    for (query, after) in
        [("dry_run=true&disable_missing=true", &[][..]), ("disable_missing=true", &["e"])]
    {
        assert_eq!(texts(&import(&hr, query, file).await, "disabled", "username"), ["e"]);
        assert_eq!(disabled().await, after);
    }
    company.app.user_with("acme", "boss", &["*/*/*"]).await;
    let report = import(&hr, "disable_missing=true&max_disabled=5", "username\na\n").await;
    assert_eq!(texts(&report, "disabled", "username"), ["b", "c", "d", "new"]);
    assert!(texts(&report, "problems", "message")[0].starts_with("`boss` is not disabled"));
    hr.get("/v1/me").await.expect(200);
}

#[tokio::test]
async fn those_who_left_long_ago_do_not_make_a_file_look_complete() {
    let Company { admin, app: _app, .. } = Company::start().await;
    import(&admin, "", "username,status\na,active\nb,active\nc,disabled\nd,disabled\ne,disabled\n")
        .await;
    let report = import(&admin, "disable_missing=true", "username\nc\nd\ne\n").await;
    assert!(texts(&report, "problems", "message")[0].contains("lacks 2 of 2 users"));
    assert_eq!(report["disabled"], json!([]));
}

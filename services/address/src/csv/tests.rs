use ebl_sheet::{Charset, Mapping, Sheet};
use serde_json::{Value, json};

use super::*;
use crate::reading::Reading;
use crate::vcard::tests::{card, lines};
use crate::{columns, form};

pub(crate) fn rows(file: &str) -> Vec<Reading> {
    let sheet = Sheet::open(file.as_bytes(), Charset::default(), columns::is_known, Mapping::NONE);
    Table::read_sheet(sheet.unwrap(), Mapping::NONE, None, drop)
        .unwrap()
        .1
        .map(Result::unwrap)
        .collect()
}

fn only(file: &str) -> Value {
    let [row] = &rows(file)[..] else { panic!("one row") };
    assert_eq!(row.problems, []);
    json!(form::read(row.card.as_ref().unwrap()))
}

#[test]
fn a_persons_own_columns_are_understood() {
    let contact = only(
        "Members\n\nNAME;Surname;E-mail Address;Mobile;Work Phone;Address 1;Address 2;Town;ZIP;Title;Tags;DOB\n\
         Ada;King;a@x.org, b@x.org;0700;0800;Lane 1;Back;York;Y1;Chair;Choir, Board;24.3.1979",
    );
    assert_eq!((&contact["full_name"], &contact["title"]), (&json!("Ada King"), &json!("Chair")));
    assert_eq!(contact["emails"][1]["value"], "b@x.org");
    assert_eq!(
        (&contact["phones"][0]["types"], &contact["phones"][1]["types"]),
        (&json!(["cell"]), &json!(["work"]))
    );
    let [address] = &contact["addresses"].as_array().unwrap()[..] else { panic!("one address") };
    assert_eq!(
        [&address["street"], &address["locality"], &address["postal_code"]],
        ["Lane 1\nBack", "York", "Y1"]
    );
    assert_eq!(
        (&contact["categories"], &contact["birthday"]),
        (&json!(["Choir", "Board"]), &json!("1979-03-24"))
    );
}

#[test]
fn googles_joined_addresses_come_apart() {
    let contact = only(
        "Name,Address 1 - Label,Address 1 - Formatted,Address 1 - Street,Address 1 - City,Address 2 - Label,Address 2 - Formatted\n\
         Ada,Home,x ::: y,Lane 1 ::: Lane 2, ::: York,Boat,\"Dock 3\nHull\"",
    );
    let addresses = contact["addresses"].as_array().unwrap().iter();
    let found: Vec<_> =
        addresses.map(|a| json!([a["street"], a["locality"], a["types"], a["label"]])).collect();
    let expected = json!([
        ["Lane 1", null, ["home"], null],
        ["Lane 2", "York", ["home"], null],
        ["Dock 3\nHull", null, [], "Boat"]
    ]);
    assert_eq!(json!(found), expected);
}

#[test]
fn a_title_can_be_a_prefix_and_outlooks_defaults_say_nothing() {
    assert_eq!(only("Title,Surname\nMs,King")["full_name"], "Ms King");
    let contact = only(
        "Title,Last Name,Job Title,Priority,Gender,Home Street,Home Street 2,Business City\nDr.,King,Chair,Normal,Unspecified,A,B,C",
    );
    assert_eq!((&contact["full_name"], &contact["title"]), (&json!("Dr. King"), &json!("Chair")));
    assert_eq!(
        (&contact["addresses"][0]["street"], &contact["addresses"][1]["types"]),
        (&json!("A\nB"), &json!(["work"]))
    );
}

#[test]
fn a_column_that_is_not_understood_is_reported_once() {
    let found = rows("Name,Shoe size,Unused\nAda,,\nBo,44,\nCy,45,\n,46,");
    let problems: Vec<_> =
        found.iter().flat_map(|row| &row.problems).map(|p| (p.line, p.message.as_str())).collect();
    assert_eq!(
        problems,
        [
            (1, "the column `Shoe size` is not understood, and its values were left out"),
            (5, "the row has no value in a column that is understood")
        ]
    );
}

#[test]
fn a_row_updates_only_the_fields_that_it_has_columns_for() {
    let mut stored = card("3.0", "UID:u\nFN:Ada\nTEL;X-ID=7:1\nEMAIL:a@x.org\nX-PET:Cat");
    let row = rows("UID,Phone\nu,2").remove(0);
    row.covers.unwrap().update(&mut stored, &row.card.unwrap());
    assert_eq!(lines(&stored), ["UID:u", "FN:Ada", "TEL;X-ID=7:2", "EMAIL:a@x.org", "X-PET:Cat"]);
}

#[test]
fn what_a_spreadsheet_adds_or_spoils_is_not_taken_in_silence() {
    let found = rows("```\nName,Phone\n---,---\nAda,\"4,42079E+11\"\nTotal:,1\n```");
    let [ada, total] = &found[..] else { panic!("two rows") };
    assert!(ada.card.is_some() && ada.problems[0].message.contains("rounded"));
    assert!(total.card.is_none() && total.problems[0].message.contains("total"));
}

#[test]
fn the_columns_of_an_address_stay_together() {
    let addresses = |file| {
        let found = only(file)["addresses"].as_array().unwrap().clone();
        json!(Vec::from_iter(found.iter().map(|it| [&it["street"], &it["locality"]])))
    };
    let two = json!([["Lane 1", "Leeds"], ["Lane 2", "York"]]);
    assert_eq!(
        addresses("Name,Street 1,City 1,Street 2,City 2\nAda,Lane 1,Leeds,Lane 2,York"),
        two
    );
    assert_eq!(addresses("Name,Street,City,Street,City\nAda,Lane 1,Leeds,Lane 2,York"), two);
    assert_eq!(addresses("Name,Home Address,City,Zip\nAda,Lane 1,Leeds,L1"), json!([two[0]]));
}

#[test]
fn a_row_leaves_the_entries_and_parts_that_it_has_no_column_for() {
    let mut stored =
        card("3.0", "UID:1\nFN:Ada\nTEL;TYPE=home:1\nTEL;TYPE=cell:2\nADR:;;Lane 1;Leeds;;L1;");
    let [row] = &rows("UID,Mobile,City\n1,3,York")[..] else { panic!("one row") };
    for _ in 0..2 {
        row.covers.as_ref().unwrap().update(&mut stored, row.card.as_ref().unwrap());
        let fields = json!(form::read(&stored));
        assert_eq!([&fields["phones"][0]["value"], &fields["phones"][1]["value"]], ["1", "3"]);
        assert_eq!((&fields["phones"][2], &fields["addresses"][1]), (&Value::Null, &Value::Null));
        let address = &fields["addresses"][0];
        assert_eq!([&address["street"], &address["locality"]], ["Lane 1", "York"]);
    }
}

#[test]
fn a_row_updates_the_properties_that_have_no_field() {
    let mut stored = card("3.0", "UID:u\nFN:Ada\nX-SPOUSE:Al\nROLE:Chair");
    let row = rows("UID,Spouse,Role,Anniversary,Birthday\nu,Bo,,2005-06-24,spring").remove(0);
    row.covers.unwrap().update(&mut stored, &row.card.unwrap());
    assert_eq!(
        lines(&stored)[2..],
        ["ROLE:Chair", "X-SPOUSE:Bo", "ANNIVERSARY:2005-06-24", "BDAY;VALUE=text:spring"]
    );
}

#[test]
fn a_value_that_only_a_passed_over_column_has_is_reported() {
    for (file, cause) in [
        ("Name,E-mail Address,E-mail Display Name\nAda,b@x.org,Ada (a@x.org)", "Display Name"),
        ("Name,E-mail Address,E-mail Display Name\nAda,/o=Org/cn=ada,Ada", "only within Exchange"),
        ("Name,Address 1 - Formatted,Address 1 - Country\nAda,\"Lane 1\nYork\",GB", "formatted"),
        (&format!("Name,Phone,Phone Label\nAda,1,{}", "x".repeat(2001)), "2000 characters"),
    ] {
        assert!(rows(file)[0].problems[0].message.contains(cause), "{cause}");
    }
    only("Name,E-mail Address,E-mail Display Name\nAda,a@x.org,Ada (A@x.org)");
    let row = rows("Name,Role,Gender\nAda,Normal,Unspecified").remove(0).card.unwrap();
    assert_eq!(lines(&row), ["FN:Ada", "ROLE:Normal", "N:;;;;"]);
}

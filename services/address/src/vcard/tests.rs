use ebl_sheet::Charset;
use proptest::prelude::*;

use super::*;
use crate::date::DateOrder;
use crate::form;
use crate::form::tests::seeded;
use crate::parse::read;
use crate::reading::Reading;

fn readings(file: impl AsRef<[u8]>) -> Vec<Reading> {
    read(file.as_ref(), Charset::default(), None).map(Result::unwrap).collect()
}

pub(crate) fn card(version: &str, lines: &str) -> Card {
    Card::parse(format!("BEGIN:VCARD\nVERSION:{version}\n{lines}\nEND:VCARD\n").as_bytes()).unwrap()
}

pub(crate) fn lines(card: &Card) -> Vec<String> {
    card.properties.iter().map(Property::to_string).collect()
}

/// The lines that `input` becomes in `to`, without the name that every card has.
fn converted(from: &str, input: &str, to: Version) -> String {
    let mut card = card(from, input).in_version(to);
    card.properties.retain(|property| !property.is("FN") && property.to_string() != "N:;;;;");
    lines(&card).join("\n")
}

#[test]
fn version_2_1_is_repaired_into_3_0() {
    for (input, repaired) in [
        ("tel;work;Pref:1", "TEL;TYPE=work;TYPE=Pref:1"),
        ("NOTE:C:\\temp\\new, too", "NOTE:C:\\\\temp\\\\new\\, too"),
        ("NOTE;quoted-printable:Ren=C3=\n=A9e=0D=0A= \n= 2", "NOTE:Renée\\n= 2"),
        ("NOTE;CHARSET=ISO-8859-1;ENCODING=QUOTED-PRINTABLE:J=F6rn", "NOTE:Jörn"),
        ("NOTE;CHARSET=SHIFT_JIS;ENCODING=QUOTED-PRINTABLE:=94\\=97\\", "NOTE:能予"),
        ("NOTE;ENCODING=BASE64:SsO2cm4=", "NOTE:Jörn"),
        ("NOTE;ENCODING=QUOTED-PRINTABLE:last=", "NOTE:last"),
        ("ORG;ENCODING=QUOTED-PRINTABLE:A=3BB;C, D", "ORG:A\\;B;C\\, D"),
        ("N;ENCODING=QUOTED-PRINTABLE:Doe=3BJo", "N:Doe;Jo;;;"),
        ("ADR:;;Lane 1\\\nBack door;Town", "ADR:;;Lane 1\\nBack door;Town;;;"),
        ("PHOTO;JPEG;BASE64:\n  /9j/\n4AA\n\n", "PHOTO;TYPE=JPEG;ENCODING=b:/9j/4AA="),
        (
            "AGENT:\nBEGIN:VCARD\nFN:Fred\nEND:VCARD\nTEL:1",
            "AGENT:BEGIN:VCARD\\nFN:Fred\\nEND:VCARD\\n\nTEL:1",
        ),
    ] {
        assert_eq!(converted("2.1", input, Version::V3), repaired);
    }
}

#[test]
fn what_differs_between_the_versions_is_converted_both_ways() {
    for (v3, v4) in [
        ("EMAIL;TYPE=work;TYPE=pref:a@x.org", "EMAIL;TYPE=work;PREF=1:a@x.org"),
        ("BDAY:--04-12", "BDAY:--0412"),
        ("BDAY:1980-04-12", "BDAY:19800412"),
        ("REV:2012-03-05T13:32:54Z", "REV:20120305T133254Z"),
        ("GEO:-2.6;3.4", "GEO:geo:-2.6,3.4"),
        ("TZ:-05:00", "TZ;VALUE=utc-offset:-0500"),
        ("PHOTO;ENCODING=b;TYPE=PNG:iVBORw==", "PHOTO:data:image/png;base64,iVBORw=="),
        ("KEY;ENCODING=b;TYPE=X509:MIID", "KEY:data:application/pkix-cert;base64,MIID"),
        (
            "ADR;TYPE=home:;;Lane 1;;;;\nLABEL;TYPE=home:Lane 1\\nTown\\, X",
            "ADR;TYPE=home;LABEL=\"Lane 1^nTown, X\":;;Lane 1;;;;",
        ),
        ("a.X-Odd;x-p=\"1;2\",3:x;y,z\\q", "a.X-Odd;x-p=\"1;2\",3:x;y,z\\q"),
    ] {
        assert_eq!(converted("3.0", v3, Version::V4), v4);
        assert_eq!(converted("4.0", v4, Version::V3), v3);
    }
    assert_eq!(
        converted("3.0", "BDAY;X-APPLE-OMIT-YEAR=1604:1604-04-12", Version::V4),
        "BDAY:--0412"
    );
    assert_eq!(
        converted("3.0", "URL:http\\://x.org\nCLASS:Public", Version::V4),
        "URL:http://x.org\nX-CLASS:Public"
    );
    assert_eq!(
        converted("4.0", "TEL;VALUE=uri;PREF=2:tel:+1;ext=2", Version::V3),
        "TEL;X-PREF=2:+1\\;ext=2"
    );
    assert_eq!(
        converted("4.0", "PHOTO:https://x.org/a", Version::V3),
        "PHOTO;VALUE=uri:https://x.org/a"
    );
}

#[test]
fn a_broken_card_costs_no_other_and_is_told_by_its_line() {
    let file =
        b"junk\nBEGIN:VCARD\nFN:One\nBEGIN:VCARD\nFN:J\xf6rn\nEND:VCARDBEGIN:VCARD\nEND:VCARD\n\n\
                 \xef\xbb\xbfbegin:vcard \nfn:Two";
    let found: Vec<_> = readings(file)
        .into_iter()
        .map(|reading| {
            reading
                .card
                .map(|card| form::read(&card).full_name)
                .ok_or_else(|| reading.problems[0].line)
        })
        .collect();
    assert_eq!(found, [Err(1), Ok("One".into()), Err(5), Err(6), Ok("Two".into())]);
}

#[test]
fn cards_that_ran_together_come_apart_or_are_reported() {
    let joined = |seam| {
        readings(format!("BEGIN:VCARD\nVERSION:3.0\nFN:Ann{seam}\nVERSION:3.0\nFN:Bob\nEND:VCARD"))
    };
    for seam in ["BEGIN:VCARD", "\n BEGIN:VCARD", "\u{feff}begin:vcard"] {
        let cards = Vec::from_iter(joined(seam).iter().map(|it| lines(it.card.as_ref().unwrap())));
        assert_eq!(cards, [["FN:Ann"], ["FN:Bob"]]);
    }
    assert_eq!(joined("")[0].problems[0].line, 4);
}

#[test]
fn a_value_that_is_not_in_its_own_charset_is_reported_and_the_card_kept() {
    let [reading] =
        &readings("BEGIN:VCARD\nFN:A\nORG;CHARSET=UTF-8;QUOTED-PRINTABLE:=C3=91=C3\nEND:VCARD")[..]
    else {
        panic!("one card")
    };
    assert_eq!(lines(reading.card.as_ref().unwrap()), ["FN:A", "ORG:Ñ\u{fffd}"]);
    assert_eq!(reading.problems[0].line, 3);
}

#[test]
fn a_birthday_that_reads_two_ways_is_kept_as_text() {
    let file = "BEGIN:VCARD\nFN:A\nBDAY:12/04/1980\nEND:VCARD";
    let unread = readings(file).remove(0);
    assert!(unread.problems[0].message.contains("date_order"));
    let unread = unread.card.unwrap();
    assert_eq!(lines(&unread)[1], "BDAY;VALUE=text:12/04/1980");

    let mut told = read(file.as_bytes(), Charset::default(), Some(DateOrder::Dmy));
    let told = told.next().unwrap().unwrap().card.unwrap();
    assert_eq!(lines(&told)[1], "BDAY:1980-04-12");
    assert_eq!(told.derived_uid(), unread.derived_uid());
}

#[test]
fn the_recipe_of_derived_uids_is_the_one_that_stored_contacts_were_made_with() {
    let uid =
        card("3.0", "FN:Ada\nTEL;TYPE=pref:1\nBDAY:1980-04-12\nREV:20200101T000000Z").derived_uid();
    assert_eq!(uid, "urn:uuid:a031249b-4343-840b-afe4-0fb52c1d3d4a");
}

#[test]
fn a_card_past_the_limit_is_refused_and_the_next_is_read() {
    let file = format!(
        "BEGIN:VCARD\n{}BEGIN:VCARD\nFN:Next\nEND:VCARD",
        "TEL:1\n".repeat(MAX_PROPERTIES + 2)
    );
    let found = readings(file);
    assert!(found[0].card.is_none() && found[0].problems[0].message.contains("10000 properties"));
    assert!(found[1].card.is_some());
}

#[test]
fn a_line_with_too_many_components_stays_as_it_is_and_the_rest_is_read() {
    let monster = format!("CATEGORIES:{}", "a,".repeat(MAX_COMPONENTS + 1));
    let card = card("3.0", &format!("FN:Ada\n{monster}\nADR:;;Lane 1"));
    assert_eq!(lines(&card), ["FN:Ada", "ADR:;;Lane 1"]);
    assert!(card.has_too_many_components());
    assert!(card.in_version(Version::V4).to_string().replace("\r\n ", "").contains(&monster));

    let prose = self::card("2.1", &format!("NOTE:{}", "a;,".repeat(MAX_COMPONENTS)));
    assert!(!prose.has_too_many_components());
}

#[test]
fn a_group_is_spelled_as_its_version_spells_it() {
    let v3 = "X-ADDRESSBOOKSERVER-KIND:group\nX-ADDRESSBOOKSERVER-MEMBER:urn:uuid:1";
    let v4 = "KIND:group\nMEMBER:urn:uuid:1";
    for input in [v3, v4, &format!("{v3}\n{v4}"), &v3.to_lowercase().replace("uuid:", "uuid\\:")] {
        for from in ["3.0", "4.0"] {
            assert_eq!(converted(from, input, Version::V3), v3);
            assert_eq!(converted(from, input, Version::V4), v4);
        }
    }
    assert_eq!(converted("4.0", "KIND:org", Version::V3), "KIND:org");
}

#[test]
fn a_photo_is_served_as_what_its_bytes_are() {
    let photo = |value| card("4.0", &format!("PHOTO:{value}")).photo();
    assert_eq!(photo("data:text/html;base64,iVBORw=="), Some(("image/png", b"\x89PNG".to_vec())));
    assert_eq!(photo("data:image/svg+xml;base64,PHN2Zz4=").unwrap().0, "application/octet-stream");
    assert_eq!(photo("https://example.org/a.png"), None);
}

/// Lines that are almost those of a card.
fn debris() -> impl Strategy<Value = String> {
    let name = "(item[12]\\.)?(FN|N|ADR|LABEL|TEL|URL|UID|NOTE|ORG|BDAY|REV|GEO|TZ|PHOTO|CATEGORIES|AGENT|X-ABLabel|X-A|END|VERSION)";
    let params = "(;(PREF|HOME|BASE64|QUOTED-PRINTABLE|CHARSET=latin1|VALUE=(uri|text)|(TYPE|LABEL)=[\"a,^:é]{0,4}|[= \"]))*";
    let value =
        "(data:(image/png)?;base64,|--0412|1980-04-12T|-05:00|[\\\\,;:=n \\n\\r\\tA1é\\x10]){0,6}";
    prop::collection::vec(
        proptest::string::string_regex(&format!("{name}{params}:{value}")).unwrap(),
        1..6,
    )
    .prop_map(|lines| lines.join("\r\n"))
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn whatever_was_read_is_written_as_a_fixed_point(version in "2\\.1|3\\.0|4\\.0", lines in debris()) {
        let file = format!("BEGIN:VCARD\r\nVERSION:{version}\r\n{lines}\r\nEND:VCARD\r\n");
        for card in readings(file).into_iter().filter_map(|reading| reading.card) {
            let stored = Card::parse(card.to_string().as_bytes()).unwrap();
            prop_assert_eq!(stored.to_string(), card.to_string());
            for version in [Version::V3, Version::V4] {
                let text = card.in_version(version).to_string();
                prop_assert!(text.split("\r\n").all(|line| line.len() <= 75 && line.chars().all(|c| is_allowed(c) && c != '\n')));
                prop_assert_eq!(&Card::parse(text.as_bytes()).unwrap().in_version(version).to_string(), &text);
            }
        }
    }
}

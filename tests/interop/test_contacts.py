"""Real exports of phones and mail programs import rightly, and vobject reads what EBL exports.

EBL_PUBLIC_CONTACTS names a folder with test files of ez-vcard and Android, and their expected.json.
"""

import json
import os
from pathlib import Path

import pytest
import vobject

FOLDERS = {
    "public": lambda: Path(os.environ["EBL_PUBLIC_CONTACTS"]),
    "own": lambda: Path(__file__).parent.parent / "fixtures" / "contacts",
}


def new_book(server):
    return "~/books/" + server.call("POST", "~/books", json={"name": "Sample"})["id"]


def upload(server, book, file, charset=None):
    return server.call("POST", f"{book}/import", data=file, params={"charset": charset})


def export(server, book, version):
    response = server.request("GET", f"{book}/export", params={"format": f"vcard{version}"})
    assert response.ok, response.text
    return response.content


def essence(name, emails, phones, expected):
    return (
        name.strip() if expected["fn"] else None,
        [email.strip() for email in emails],
        [phone.strip().removeprefix("tel:") for phone in phones],
    )


def check_file(server, path, expected):
    book, file, cards = new_book(server), path.read_bytes(), expected["cards"]
    wanted = [essence(card["fn"], card["emails"], card["tels"], card) for card in cards]
    first, again = (upload(server, book, file, expected.get("charset")) for _ in range(2))
    assert (first["created"], first["skipped"], again["unchanged"]) == (len(cards), 0, len(cards))

    contacts = sorted(server.call("GET", f"{book}/contacts")["items"], key=lambda contact: contact["id"])
    assert wanted == [
        essence(contact["full_name"], *([e["value"] for e in contact[key]] for key in ("emails", "phones")), card)
        for contact, card in zip(contacts, cards, strict=True)
    ]

    exports = {version: export(server, book, version) for version in (3, 4)}
    unfolded = exports[3 if b"VERSION:3.0" in file else 4].decode().replace("\r\n ", "")
    assert [text for text in expected.get("must_keep", []) if text not in unfolded] == []
    for version, exported in exports.items():
        copy = new_book(server)
        upload(server, copy, exported)
        assert export(server, copy, version) == exported

    read = list(vobject.readComponents(exports[3].decode(), validate=True))
    assert wanted == [
        essence(
            vcard.fn.value, *([line.value for line in vcard.contents.get(key, [])] for key in ("email", "tel")), card
        )
        for vcard, card in zip(read, cards, strict=True)
    ]


@pytest.mark.parametrize("kind", FOLDERS)
def test_each_file_gives_its_contacts_and_exports_as_a_fixed_point(server, subtests, kind):
    folder = FOLDERS[kind]()
    samples = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    assert samples
    assert set(samples) == {path.name for path in folder.iterdir() if path.suffix in (".vcf", ".csv")}
    for name, expected in samples.items():
        with subtests.test(name):
            check_file(server, folder / name, expected)

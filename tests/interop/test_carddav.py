"""The real vdirsyncer discovers books and syncs them both ways, within its user's rights."""

import os
import subprocess

import pytest

CONFIG = """
[general]
status_path = "{folder}/status"

[pair books]
a = "local"
b = "ebl"
collections = ["from a", "from b"]
metadata = ["displayname"]

[storage local]
type = "filesystem"
path = "{folder}/books"
fileext = ".vcf"

[storage ebl]
type = "carddav"
url = "{url}/"
username = "system/ada"
password = "{key}"
"""


def vcard(uid, name):
    return f"BEGIN:VCARD\r\nVERSION:3.0\r\nUID:{uid}\r\nFN:{name}\r\nX-PET:Cat\r\nEND:VCARD\r\n".encode()


class Laptop:
    """The user ada, with vdirsyncer set up from nothing but the server's URL and an API key."""

    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        login = {"username": "ada", "password": server.password}
        self.user = server.call("POST", "~/users", json=login)["id"]
        self.as_ada = {"Authorization": "Bearer " + server.call("POST", "~/sessions", json=login)["token"]}
        key = {"name": "laptop", "permissions": ["address/*/*"]}
        key = server.call("POST", "/v1/me/keys", json=key, headers=self.as_ada)["token"]
        (folder / "books").mkdir()
        (folder / "config").write_text(CONFIG.format(folder=folder, url=server.url, key=key))

    def share(self, name, permissions):
        book = self.server.call("POST", "~/books", json={"name": name})["id"]
        self.server.call("PUT", f"~/roles/{name}", json={"permissions": permissions})
        self.server.call("POST", "~/grants", json={"subject": self.user, "role": name, "resource": f"books/{book}"})
        return f"~/books/{book}/contacts", self.folder / "books" / book

    def run(self, command, check=True):
        done = subprocess.run(
            ["vdirsyncer", "--config", self.folder / "config", command],
            input="y\n" * 9,
            env={"PATH": os.environ["PATH"]},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == 0 or not check, done.stderr
        return done


@pytest.fixture
def laptop(server, tmp_path):
    return Laptop(server, tmp_path)


def on_server(server, contacts, **options):
    return {contact["full_name"]: contact["id"] for contact in server.call("GET", contacts, **options)["items"]}


def on_disk(folder):
    lines = ((line, file) for file in folder.glob("*.vcf") for line in file.read_text(encoding="utf-8").splitlines())
    return {line.removeprefix("FN:"): file for line, file in lines if line.startswith("FN:")}


def test_additions_edits_and_deletions_go_both_ways(server, laptop):
    contacts, folder = laptop.share("suppliers", ["address/*/contact"])
    server.call("POST", "~/books", json={"name": "not shared"})
    server.call("POST", contacts, json={"full_name": "Zoë <&>"})
    server.call("POST", contacts, json={"full_name": "Kept"})
    laptop.run("discover")
    laptop.run("metasync")
    assert list(folder.parent.iterdir()) == [folder]
    assert (folder / "displayname").read_text() == "suppliers"

    (folder / "bo.vcf").write_bytes(vcard("bo", "Bo"))
    laptop.run("sync")
    assert set(on_server(server, contacts)) == set(on_disk(folder)) == {"Bo", "Kept", "Zoë <&>"}

    zoe = on_disk(folder)["Zoë <&>"]
    zoe.write_bytes(zoe.read_bytes().replace(b"<&>", b"Ash"))
    server.call("PATCH", f"{contacts}/{on_server(server, contacts)['Bo']}", json={"full_name": "Bo King"})
    laptop.run("sync")
    assert set(on_server(server, contacts)) == set(on_disk(folder)) == {"Bo King", "Kept", "Zoë Ash"}
    assert (folder / "bo.vcf").read_bytes() == vcard("bo", "Bo King")

    zoe.unlink()
    server.call("DELETE", f"{contacts}/{on_server(server, contacts)['Bo King']}")
    laptop.run("sync")
    assert set(on_server(server, contacts)) == set(on_disk(folder)) == {"Kept"}


def test_a_read_only_book_is_fetched_and_refuses_changes(server, laptop):
    contacts, folder = laptop.share("staff", ["address/get/contact", "address/list/contact"])
    server.call("POST", contacts, json={"full_name": "Ada"})
    laptop.run("discover")
    laptop.run("sync")
    assert set(on_disk(folder)) == {"Ada"}

    (folder / "bo.vcf").write_bytes(vcard("bo", "Bo"))
    refused = laptop.run("sync", check=False)
    assert refused.returncode != 0
    assert "403" in refused.stderr
    assert set(on_server(server, contacts)) == {"Ada"}


def test_a_new_folder_becomes_a_personal_book(server, laptop):
    folder = laptop.folder / "books" / "friends"
    folder.mkdir()
    (folder / "cy.vcf").write_bytes(vcard("cy", "Cy"))
    laptop.run("discover")
    laptop.run("sync")
    given, book = server.call("GET", "/v1/me/books", headers=laptop.as_ada)["items"]
    assert given["name"] == "Contacts"
    assert set(on_server(server, f"~/books/{book['id']}/contacts", headers=laptop.as_ada)) == {"Cy"}

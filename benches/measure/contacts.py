"""One book of 10,000 contacts, in a new server for each round."""

import base64
import sys
from collections.abc import Iterator

from .portal import family_name, portal, vcards
from .programs import folder, serving
from .report import Row, compare
from .web import Request

COUNT = 10_000
WORK = ["Import", "Export", "List by `PROPFIND`", "Search"]
PROPFIND = '<propfind xmlns="DAV:"><prop><getetag/></prop></propfind>'
QUERY = """<addressbook-query xmlns="urn:ietf:params:xml:ns:carddav" xmlns:d="DAV:"><d:prop><address-data/></d:prop>
<filter><prop-filter name="FN"><text-match>{}</text-match></prop-filter></filter></addressbook-query>"""


def dav(login: str) -> dict[str, str]:
    return {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}", "Depth": "1"}


def of_ebl(cards: str) -> list[float]:
    with portal() as ebl:
        book = ebl.add_book("/v1/clients/system")
        key = ebl.call("POST", "/v1/me/keys", {"name": "Phone"})["token"]
        listing = Request("PROPFIND", f"/dav/system/{book.rpartition('/')[2]}/", PROPFIND, dav(f"system/admin:{key}"))
        searches = [ebl.as_admin("GET", f"{book}/contacts?q={family_name(n)}") for n in range(0, COUNT, 100)]
        return [
            ebl.milliseconds([ebl.upload(f"{book}/import", cards, "text/vcard")], b'"created":%d' % COUNT, 1),
            ebl.milliseconds([ebl.as_admin("GET", f"{book}/export?format=vcard3")], b"END:VCARD", COUNT),
            ebl.milliseconds([listing], b".vcf<", COUNT),
            ebl.milliseconds(searches, b'"full_name"', 10),
        ]


def of_radicale(cards: str) -> list[float]:
    options = "--config= --hosts=127.0.0.1:{port} --auth-type=none --storage-filesystem-folder=."
    with folder() as data, serving(f"{sys.executable} -m radicale {options}", cwd=data) as radicale:
        book, headers = "/ada/customers/", dav("ada:any")
        search = Request("REPORT", book, QUERY.format(family_name(5000)), headers)
        return [
            radicale.milliseconds([Request("PUT", book, cards, headers | {"Content-Type": "text/vcard"})]),
            radicale.milliseconds([Request("GET", book, "", headers)], b"END:VCARD", COUNT),
            radicale.milliseconds([Request("PROPFIND", book, PROPFIND, headers)], b".vcf<", COUNT),
            radicale.milliseconds([search], b"END:VCARD", 10),
        ]


def measure() -> Iterator[Row]:
    cards = vcards(COUNT)
    rounds = [(of_ebl(cards), of_radicale(cards)) for _ in range(3)]
    for step, work in enumerate(WORK):
        own, theirs = ([times[side][step] for times in rounds] for side in (0, 1))
        yield compare(f"{work}, 10,000 contacts", own, "Radicale", theirs, " ms")

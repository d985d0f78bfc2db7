"""What a user and a contact take on disk, and the first search after a restart."""

import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from .people import Person, as_row, as_vcard, people
from .portal import Portal, portal
from .programs import folder
from .report import Row, figure


def import_users(ebl: Portal, client: str, crowd: list[Person]) -> str:
    rows = "username,email,name,external_id\n" + "".join(map(as_row, crowd))
    ebl.milliseconds([ebl.upload(f"{client}/users/import", rows, "text/csv")], b'"created":%d' % len(crowd), 1)
    return f"{client}/users"


def import_contacts(ebl: Portal, client: str, crowd: list[Person]) -> str:
    book, cards = ebl.add_book(client), "".join(map(as_vcard, crowd))
    ebl.milliseconds([ebl.upload(f"{book}/import", cards, "text/vcard")], b'"created":%d' % len(crowd), 1)
    return f"{book}/contacts"


def first_search(ebl: Portal, path: str, person: Person) -> tuple[float, float]:
    """Its time, and the longest that a read in another client takes meanwhile."""
    search, read = ebl.as_admin("GET", f"{path}?q={person.login}"), ebl.as_admin("GET", "/v1/clients/system/users")
    reads = [ebl.milliseconds([read] * 20)]
    with ThreadPoolExecutor(1) as thread:
        searching = thread.submit(ebl.milliseconds, [search], person.email.encode(), 1)
        while not searching.done():
            reads.append(ebl.milliseconds([read]))
    return searching.result(), max(reads)


def measure() -> Iterator[Row]:
    for count in [10_000, 100_000]:
        crowd = list(people(count))
        for kind, fill in [("user", import_users), ("contact", import_contacts)]:
            with folder() as data:
                with portal(data) as ebl:
                    path = fill(ebl, ebl.add_clients(1)[0], crowd)
                    yield figure(f"On disk for each of {count:,} {kind}s", ebl.disk_mb() * 1e6 / count, " bytes")
                rounds = []
                for person in crowd[:3]:
                    with portal(data) as ebl:
                        rounds.append(first_search(ebl, path, person))
                searches, reads = zip(*rounds, strict=True)
                yield figure("The first search of them after a restart", median(searches), " ms")
                yield figure("The slowest read in another client meanwhile", median(reads), " ms")
                subprocess.check_output(["ebl", "compact", f"--data-dir={data}"], stderr=subprocess.STDOUT)
                yield figure("On disk for each after `ebl compact`", ebl.disk_mb() * 1e6 / count, " bytes")

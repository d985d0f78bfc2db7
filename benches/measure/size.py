"""An idle server, and a large one beside one of a tenth of its size."""

import random
import time
from collections.abc import Iterator
from functools import partial
from statistics import median

from .portal import Portal, family_name, portal, vcards
from .programs import folder
from .report import Row, compare, figure, in_turns
from .web import Request


def idle() -> Iterator[Row]:
    starts, memories, own_memories = [], [], []
    with folder() as data:
        with portal(data) as first:
            first_ms = first.start_ms
        for _ in range(5):
            with portal(data) as ebl:
                ebl.call("GET", "/v1/me")
                time.sleep(3)
                starts.append(ebl.start_ms)
                memories.append(ebl.memory_mb())
                own_memories.append(ebl.memory_mb("RssAnon"))
    yield figure("Memory when idle, 3 s after a sign-in", median(memories), " MB")
    yield figure("The part of it that is not the program's file", median(own_memories), " MB")
    yield figure("Start to ready", median(starts), " ms")
    yield figure("The first start, which makes the store and `admin`", first_ms, " ms")


def walk(ebl: Portal, path: str) -> tuple[list[str], Request]:
    """The ids of a list, and the request for its last 50 items."""
    ids: list[str] = []
    cursors = [""]
    while cursors[-1] is not None:
        page = ebl.call("GET", f"{path}?limit=50{cursors[-1] and '&cursor=' + cursors[-1]}")
        ids += [item["id"] for item in page["items"]]
        cursors.append(page["next_cursor"])
    return ids, ebl.as_admin("GET", f"{path}?cursor={cursors[-2 if len(page['items']) == 50 else -3]}")


def fill(ebl: Portal, people: int) -> dict[str, list[Request]]:
    """All users are in one client and all contacts in one book, which is the hardest case."""
    client = ebl.add_clients(people // 10)[0]
    ebl.import_users(client, people)
    book = ebl.add_book(client)
    ebl.send(ebl.upload(f"{book}/import", vcards(people), "text/vcard"))
    pick, work = random.Random(1), {}
    for kind, path in [("client", "/v1/clients"), ("user", f"{client}/users"), ("contact", f"{book}/contacts")]:
        ids, last_page = walk(ebl, path)
        work[f"Get a {kind}"] = [ebl.as_admin("GET", f"{path}/{id}") for id in pick.choices(ids, k=2500)]
        if kind != "client":
            names = map(family_name, pick.choices(range(people), k=2500))
            work[f"Search {kind}s"] = [ebl.as_admin("GET", f"{path}?q={name}") for name in names]
        work[f"Last page of {kind}s"] = [last_page] * 500
    return work


def next_fifth(ebl: Portal, requests: list[Request], turns: Iterator[int]) -> float:
    """Each round asks for other records."""
    return ebl.milliseconds(requests[next(turns) :: 5])


def growth() -> Iterator[Row]:
    with portal() as large, portal() as small:
        in_large, in_small = fill(large, 100_000), fill(small, 10_000)
        for work in in_large:
            own, tenth = in_turns(
                partial(next_fifth, large, in_large[work], iter(range(5))),
                partial(next_fifth, small, in_small[work], iter(range(5))),
            )
            yield compare(f"{work}, large server", own, "a tenth of the size", tenth, " ms")
        yield figure("Its peak memory, with the imports", large.memory_mb("VmHWM"), " MB")
        yield figure("Its data folder", large.disk_mb(), " MB")

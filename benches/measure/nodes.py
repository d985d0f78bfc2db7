"""A call between two nodes, and one node on PostgreSQL."""

import base64
import os
from collections.abc import Iterator
from functools import partial

from . import settings
from .portal import Portal, portal
from .programs import native, postgres, serving
from .report import Row, compare, in_turns
from .web import Request


def in_groups(ebl: Portal, count: int) -> list[list[Request]]:
    """The read of a user who is in so many groups, each with a grant, and that of one who is in none."""
    client = "/v1/clients/" + ebl.call("POST", "/v1/clients", {"id": "grouped", "name": "Grouped"})["id"]
    members = ebl.add_members([client], 2, ["config/get/setting"])
    ebl.call("PUT", f"{client}/config/shop.currency", {"value": "EUR"})
    user = ebl.json(members[0].request("GET", "/v1/me"))["id"]
    for n in range(count):
        group = ebl.call("POST", f"{client}/groups", {"name": f"Team {n}"})["id"]
        ebl.call("PUT", f"{client}/groups/{group}/members/{user}")
        ebl.call("POST", f"{client}/grants", {"subject": group, "role": "member"})
    return [[member.request("GET", "config/shop.currency")] for member in members]


def measure() -> Iterator[Row]:
    with postgres() as store, serving("nats-server --addr=127.0.0.1 --port={port}") as nats:
        url = f"nats://127.0.0.1:{nats.port}"
        for callers in ["1", "64"]:
            across, bare = partial(native, "across", url, callers, store), partial(native, "nats", url, callers)
            own, theirs = in_turns(across, bare, rounds=3)
            yield compare(f"Call across nodes, {callers} at once", own, "a bare NATS request", theirs)

    key = base64.b64encode(os.urandom(32)).decode()
    with postgres() as store, portal(EBL_STORE=store, EBL_SECRET_KEY=key) as shared, portal() as alone:
        for work, ours, others in zip(
            ["Read", "Write"], settings.prepare(shared), settings.prepare(alone), strict=True
        ):
            own, on_sled = in_turns(partial(shared.rate, ours), partial(alone.rate, others), rounds=3)
            yield compare(f"{work} a setting on PostgreSQL", own, "on sled", on_sled)
        many, none = in_turns(*(partial(shared.rate, reads) for reads in in_groups(shared, 500)), rounds=3)
        yield compare("Read a setting on PostgreSQL, as a user in 500 groups", many, "in none", none)

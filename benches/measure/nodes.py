"""A call between two nodes, and one node on PostgreSQL."""

import base64
import os
from collections.abc import Iterator
from functools import partial

from . import settings
from .portal import portal
from .programs import native, postgres, serving
from .report import Row, compare, in_turns


def measure() -> Iterator[Row]:
    with postgres() as store, serving("nats-server --addr=127.0.0.1 --port={port}") as nats:
        url = f"nats://127.0.0.1:{nats.port}"
        for callers in ["1", "64"]:
            across, bare = partial(native, "across", url, callers, store), partial(native, "nats", url, callers)
            own, theirs = in_turns(across, bare, rounds=3)
            yield compare(f"Call across nodes, {callers} at once", own, "a bare NATS request", theirs, None)

    key = base64.b64encode(os.urandom(32)).decode()
    with postgres() as store, portal(EBL_STORE=store, EBL_SECRET_KEY=key) as shared, portal() as alone:
        for work, ours, others in zip(
            ["Read", "Write"], settings.prepare(shared), settings.prepare(alone), strict=True
        ):
            own, on_sled = in_turns(partial(shared.rate, ours), partial(alone.rate, others), rounds=3)
            yield compare(f"{work} a setting on PostgreSQL", own, "on sled", on_sled, None)

"""Reading and writing 2,000 settings in 20 clients, as 100 users."""

import base64
import random
from collections.abc import Iterator

from .portal import Portal, portal
from .programs import folder, free_port, native, serving
from .report import Row, compare, in_turns
from .web import Request, api


def prepare(ebl: Portal) -> tuple[list[Request], list[Request]]:
    """The reads and the writes. Each write has a new value, or EBL would have nothing to store."""
    members = ebl.add_members(ebl.add_clients(20), 5, ["config/get/setting", "config/set/setting"])
    keys = [(f"{it.client}/config/shop.{it.username}.key{n}", it.token) for it in members for n in range(20)]
    random.Random(1).shuffle(keys)
    writes = [api("PUT", path, {"value": "value-########"}, token) for path, token in keys]
    ebl.all(writes)
    return [api("GET", path, token=token) for path, token in keys], writes


def measure() -> Iterator[Row]:
    urls = "--listen-client-urls=http://127.0.0.1:{port} --advertise-client-urls=http://127.0.0.1:{port}"
    with (
        portal() as ebl,
        serving("native axum {port}") as axum,
        folder() as data,
        folder() as files,
        serving(f"etcd --data-dir={data} {urls} --listen-peer-urls=http://127.0.0.1:{free_port()}") as etcd,
    ):
        reads, writes = prepare(ebl)
        keys = [base64.b64encode(read.path.encode()).decode() for read in reads]
        puts = [api("POST", "/v3/kv/put", {"key": key, "value": "dmFsdWUt########"}) for key in keys]
        ranges = [api("POST", "/v3/kv/range", {"key": key}) for key in keys]
        (files / "keys").write_text("\n".join(read.path for read in reads))

        def by_grpc(method: str) -> float:
            return native("etcd", str(etcd.port), method, str(files / "keys"))

        written = in_turns(lambda: ebl.rate(writes), lambda: etcd.rate(puts), lambda: by_grpc("Put"))
        own, bare, *theirs = in_turns(
            lambda: ebl.rate(reads), lambda: axum.rate(reads), lambda: etcd.rate(ranges), lambda: by_grpc("Range")
        )
    yield compare("Read a setting", own, "bare axum", bare)
    for work, ours, rates in [("Read a setting", own, theirs), ("Write a setting durably", written[0], written[1:])]:
        for peer, rate in zip(["etcd over JSON", "etcd over gRPC"], rates, strict=True):
            yield compare(work, ours, peer, rate)

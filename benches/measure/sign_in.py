"""Passwords of 100 users, and tokens for 50 apps."""

import base64
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from .portal import portal, sign_in
from .programs import PEERS, native, serving
from .report import Row, compare, figure, in_turns, rounded
from .web import Load, Request, api


def passwords() -> Iterator[Row]:
    beside: list[Load] = []
    with portal() as ebl, ThreadPoolExecutor(1) as reader:
        members = ebl.add_members(ebl.add_clients(20), 5, ["config/get/setting"])
        ebl.call("PUT", "/v1/config/shop.currency", {"value": "EUR"})
        sign_ins = [sign_in(it.client, it.username) for it in members]
        reads = [api("GET", f"{it.client}/config/shop.currency", token=it.token) for it in members]

        def alone() -> float:
            return ebl.load(sign_ins, connections=8).rate

        def with_reads() -> float:
            reading = reader.submit(ebl.load, reads, connections=50, pause_ms=48)
            rate = alone()
            beside.append(reading.result())
            return rate

        own, shared, bare = in_turns(alone, with_reads, partial(native, "argon2"))
    reading = f"{rounded(median(load.rate for load in beside))} reads a second"
    yield compare("Password sign-in", own, "bare argon2id on all cores", bare)
    yield compare(f"Password sign-in beside {reading}", shared, "bare argon2id on all cores", bare)
    yield figure("The p99 of those reads", median(load.p99_ms for load in beside), " ms")


def token_request(path: str, app: str, secret: str) -> Request:
    basic = base64.b64encode(f"{app}:{secret}".encode()).decode()
    headers = {"Authorization": f"Basic {basic}", "Content-Type": "application/x-www-form-urlencoded"}
    return Request("POST", path, "grant_type=client_credentials", headers)


def tokens() -> Iterator[Row]:
    with portal() as ebl, serving("node oidc-provider.mjs {port}", cwd=PEERS) as peer:
        ebl.add_clients(10)
        apps = [(n % 10, ebl.call("POST", f"/v1/clients/c{n % 10}/apps", {"name": f"App {n}"})) for n in range(50)]
        ours = [token_request(f"/oidc/c{client}/token", app["id"], app["secret"]) for client, app in apps]
        theirs = [token_request("/token", f"app{n}", f"secret{n}") for n in range(50)]
        for answer in [ebl.json(ours[0]), peer.json(theirs[0])]:
            if json.loads(base64.urlsafe_b64decode(answer["access_token"].split(".")[0] + "=="))["alg"] != "ES256":
                raise RuntimeError("a token is not signed with ES256")
        own, other = in_turns(lambda: ebl.rate(ours), lambda: peer.rate(theirs))
    yield compare("Client-credentials token, ES256", own, "`oidc-provider`", other)

"""Ten minutes of mixed load on a fixed amount of data, with events kept for one minute."""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from .portal import Portal, family_name, portal, sign_in, vcards
from .report import Row, rounded
from .web import Request, api

MINUTES = 10


def prepare(ebl: Portal) -> list[Request]:
    ebl.call("PUT", "/v1/config/ebl.event.retention_seconds", {"value": 60})
    requests = []
    for member in ebl.add_members(ebl.add_clients(20), 1, ["*/*/*"]):
        client, book = member.client, ebl.add_book(member.client)
        ebl.send(ebl.upload(f"{book}/import", vcards(50), "text/vcard"))
        contacts = [f"{book}/contacts/{it['id']}" for it in ebl.call("GET", f"{book}/contacts")["items"]]
        for n, (user, contact) in enumerate(zip(ebl.import_users(client, 50), contacts, strict=True)):
            setting = f"{client}/config/shop.key{n % 5}"
            ebl.call("PUT", setting, {"value": 0})
            requests += [
                api(method, path, body, member.token)
                for method, path, body in [
                    ("PUT", setting, {"value": "value-########"}),
                    ("PATCH", f"{client}/users/{user}", {"display_name": "Ada ########"}),
                    ("PATCH", contact, {"note": "Call ########"}),
                    ("GET", setting, None),
                    ("GET", contact, None),
                    ("GET", f"{client}/users/{user}", None),
                    ("GET", f"{book}/contacts?q={family_name(n)}", None),
                    ("GET", f"{client}/users?limit=10", None),
                    ("POST", f"{client}/checks", {"subject": user, "permission": "shop/get/order"}),
                    ("POST", f"{client}/texts", {"text": "temp:########"}),
                ]
            ]
    random.Random(1).shuffle(requests)
    return requests


def measure() -> Iterator[Row]:
    with portal() as ebl, ThreadPoolExecutor(1) as thread:
        loading = thread.submit(ebl.load, prepare(ebl), connections=32, seconds=60 * MINUTES, pause_ms=25)
        started, samples = time.monotonic(), []
        for minute in range(1, MINUTES + 1):
            while time.monotonic() < started + 60 * minute:
                token = ebl.json(sign_in("/v1/clients/c0", "member0"))["token"]
                ebl.send(api("DELETE", "/v1/me/session", token=token))
                time.sleep(1)
            samples.append((ebl.memory_mb(), ebl.disk_mb()))
        yield Row("Mixed load", f"{rounded(loading.result().rate)}/s")
    for what, figures in zip(["Memory", "Data folder"], zip(*samples, strict=True), strict=True):
        yield Row(f"{what} after each minute", ", ".join(f"{figure:.0f}" for figure in figures) + " MB")

"""EBL as it is shipped, and the people and contacts to fill it with."""

import itertools
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .programs import folder, running
from .web import Request, Site, api

PASSWORD = "plum orchard at dusk"
SYLLABLES = ["".join(pair) for pair in itertools.product("bdfghklmnprstvwz", "aeiou")]


@dataclass
class Member:
    """A user who has signed in. `client` is the path of theirs."""

    client: str
    username: str
    token: str

    def request(self, method: str, path: str) -> Request:
        """A relative `path` is within their client."""
        return api(method, path if path.startswith("/") else f"{self.client}/{path}", token=self.token)


class Portal(Site):
    """A running server. Its first administrator signs in when first needed."""

    def __init__(self, port: int, pid: int, data: Path, start_ms: float) -> None:
        super().__init__(port)
        self.pid, self.data, self.start_ms, self.token = pid, data, start_ms, ""

    def as_admin(self, method: str, path: str, body: object = None) -> Request:
        self.token = self.token or self.json(sign_in("/v1/clients/system", "admin"))["token"]
        return api(method, path, body, self.token)

    def upload(self, path: str, text: str, media_type: str) -> Request:
        return Request("POST", path, text, self.as_admin("POST", path).headers | {"Content-Type": media_type})

    def call(self, method: str, path: str, body: object = None) -> Any:
        return self.json(self.as_admin(method, path, body))

    def add_clients(self, count: int) -> list[str]:
        made = self.all(self.as_admin("POST", "/v1/clients", {"id": f"c{n}", "name": name(n)}) for n in range(count))
        return [f"/v1/clients/{client['id']}" for client in made]

    def add_members(self, clients: list[str], each: int, permissions: list[str]) -> list[Member]:
        self.call("PUT", "/v1/roles/member", {"permissions": permissions})
        places = [(client, f"member{n}") for n in range(each) for client in clients]
        users = self.all(
            self.as_admin("POST", f"{at}/users", {"username": u, "password": PASSWORD}) for at, u in places
        )
        grants = [{"subject": user["id"], "role": "member"} for user in users]
        self.all(self.as_admin("POST", f"{at}/grants", grant) for (at, _), grant in zip(places, grants, strict=True))
        return [Member(*place, self.json(sign_in(*place))["token"]) for place in places]

    def import_users(self, client: str, count: int) -> list[str]:
        rows = "".join(f"user{n},{email(n)},{name(n)}\n" for n in range(count))
        report = self.json(self.upload(f"{client}/users/import", "username,email,name\n" + rows, "text/csv"))
        return [row["id"] for row in report["rows"]]

    def add_book(self, client: str) -> str:
        return f"{client}/books/{self.call('POST', f'{client}/books', {'name': 'Customers'})['id']}"

    def memory_mb(self, kind: str = "VmRSS") -> float:
        [kilobytes] = re.findall(rf"{kind}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        return int(kilobytes) * 1024 / 1e6

    def cpu_ms(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) * 1000 / os.sysconf("SC_CLK_TCK")

    def walk_ms(self, first: Request, count: int) -> float:
        """The time for all pages of a list, which must have so many items. Its path has a query."""
        started, page = time.perf_counter(), self.json(first)
        seen = len(page["items"])
        while page["next_cursor"]:
            page = self.json(Request("GET", f"{first.path}&cursor={page['next_cursor']}", headers=first.headers))
            seen += len(page["items"])
        if seen != count:
            raise RuntimeError(f"{first.path} has {seen} items, and not {count}")
        return (time.perf_counter() - started) * 1000

    def disk_mb(self) -> float:
        return int(subprocess.check_output(["du", "--summarize", "--block-size=1", self.data]).split()[0]) / 1e6


@contextmanager
def portal(data: Path | None = None, **variables: str) -> Iterator[Portal]:
    with ExitStack() as stack:
        data = data or stack.enter_context(folder())
        environment = {"PATH": os.environ["PATH"], "EBL_ADMIN_PASSWORD": PASSWORD, "EBL_LOG": "error"} | variables
        command = ["ebl", "serve", "--listen=127.0.0.1:0", f"--data-dir={data}"]
        started = time.perf_counter()
        process = stack.enter_context(running(*command, env=environment, stdout=subprocess.PIPE))
        port = int(next(iter(process.stdout or [])).rpartition(":")[2])
        Site(port).send(Request("GET", "/readyz"))
        yield Portal(port, process.pid, data, (time.perf_counter() - started) * 1000)


def sign_in(client: str, username: str) -> Request:
    return api("POST", f"{client}/sessions", {"username": username, "password": PASSWORD})


def word(number: int) -> str:
    return "".join(SYLLABLES[number * 7919 // 80**place % 80] for place in range(3)).title()


def family_name(person: int) -> str:
    """Ten people share each, however many there are."""
    return word(person // 10) + "son"


def name(person: int) -> str:
    return f"{word(person % 997)}x {family_name(person)}"


def email(person: int) -> str:
    return f"p{person}@firm{person % 500}.example"


def vcards(count: int) -> str:
    def card(n: int) -> str:
        lines = [
            f"BEGIN:VCARD\r\nVERSION:3.0\r\nUID:person-{n}",
            f"FN:{name(n)}\r\nN:{';'.join(reversed(name(n).split()))};;;\r\nORG:Firm {n % 500}",
            f"EMAIL;TYPE=WORK:{email(n)}\r\nTEL;TYPE=CELL:+49 170 {n * 7919 % 10**7:07}",
            f"ADR;TYPE=HOME:;;{n % 200} High Street;{word(n % 300)}ton;;{10000 + n % 9000};Germany",
        ]
        return "\r\n".join([*lines, "END:VCARD\r\n"])

    return "".join(map(card, range(count)))

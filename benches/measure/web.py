"""HTTP: single requests for setting up and for timing, and wrk for load."""

import http.client
import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any


@dataclass
class Request:
    method: str
    path: str
    body: str = ""
    headers: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        length = {"Content-Length": len(self.body.encode())} if self.body else {}
        lines = "".join(f"{name}: {value}\r\n" for name, value in (self.headers | length).items())
        return f"{self.method} {self.path} HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n{self.body}"


def api(method: str, path: str, body: object = None, token: str = "") -> Request:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    if body is None:
        return Request(method, path, "", headers)
    return Request(method, path, json.dumps(body), headers | {"Content-Type": "application/json"})


@dataclass
class Load:
    rate: float
    p99_ms: float


class Site:
    """A server on a loopback port. Any answer but a success is an error."""

    def __init__(self, port: int) -> None:
        self.port, self.local = port, threading.local()

    def send(self, request: Request) -> bytes:
        # Servers close a connection that has been idle.
        if time.monotonic() - getattr(self.local, "used", -9) > 5:
            self.local.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        connection: http.client.HTTPConnection = self.local.connection
        connection.request(request.method, request.path, request.body.encode(), request.headers)
        response = connection.getresponse()
        body, self.local.used = response.read(), time.monotonic()
        if response.status >= 300:
            raise RuntimeError(f"{request.method} {request.path}: {response.status} {body[:300]!r}")
        return body

    def json(self, request: Request) -> Any:
        return json.loads(self.send(request) or "null")

    def all(self, requests: Iterable[Request]) -> list[Any]:
        with ThreadPoolExecutor(32) as threads:
            return list(threads.map(self.json, requests))

    def milliseconds(self, requests: Iterable[Request], mark: bytes = b"", count: int = 0) -> float:
        """The median time of the requests, one after another. Each answer must have `mark` so many times."""
        times = []
        for request in requests:
            started = time.perf_counter()
            body = self.send(request)
            times.append((time.perf_counter() - started) * 1000)
            if mark and body.count(mark) != count:
                raise RuntimeError(f"{request.path} has {mark!r} {body.count(mark)} times, and not {count}")
        return median(times)

    def rate(self, requests: Iterable[Request]) -> float:
        return self.load(requests).rate

    def load(self, requests: Iterable[Request], connections: int = 64, seconds: int = 3, pause_ms: int = 0) -> Load:
        with tempfile.NamedTemporaryFile("w", newline="") as file:
            file.writelines(f"{request}\0" for request in requests)
            file.flush()
            script, url = Path(__file__).with_name("requests.lua"), f"http://127.0.0.1:{self.port}"
            options = f"--threads=1 --connections={connections} --duration={seconds} --timeout=30".split()
            command = ["wrk", *options, f"--script={script}", url, "--", file.name, str(pause_ms)]
            rate, p99_ms, failed = map(float, subprocess.check_output(command, text=True).split()[-3:])
        if failed:
            raise RuntimeError(f"{failed:.0f} requests under load failed")
        return Load(rate, p99_ms)

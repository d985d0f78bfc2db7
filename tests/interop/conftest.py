"""Starts the real binary on an empty data folder and a free loopback port."""

import contextlib
import json
import os
import re
import subprocess

import pytest
import requests

pytest_plugins = ["postgres", "cluster"]

PASSWORD = "plum orchard at dusk"


class Server:
    """A running server, called as its first administrator. `~` stands for the client `system`."""

    password = PASSWORD

    def __init__(self, url, data_dir, process):
        self.process = process
        self.url = url
        self.data_dir = data_dir
        self.http = requests.Session()
        self.http.trust_env = False
        self.token = self.call("POST", "~/sessions", json={"username": "admin", "password": PASSWORD})["token"]
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    def request(self, method, path, **options):
        return self.http.request(method, self.url + re.sub("^~", "/v1/clients/system", path), timeout=120, **options)

    def call(self, method, path, **options):
        """The JSON of an answer that must be a success."""
        response = self.request(method, path, **options)
        assert response.ok, response.text
        return response.json() if response.content else None

    def all_of(self, path, **filters):
        """The items of every page."""
        page = {"next_cursor": None}
        while True:
            page = self.call("GET", path, params={"limit": 1000, "cursor": page["next_cursor"], **filters})
            yield from page["items"]
            if not page["next_cursor"]:
                return

    def is_ready(self):
        return self.request("GET", "/readyz").ok and self.request("GET", "~/users").ok


def events_of(response):
    """The data of each event of a stream, as it arrives."""
    assert response.ok, response.text
    lines = response.iter_lines(chunk_size=None)
    return (json.loads(line.removeprefix(b"data:")) for line in lines if line.startswith(b"data:"))


@contextlib.contextmanager
def running(data_dir, flags, binary=None, **variables):
    command = [binary or os.environ["EBL_BINARY"], "serve", "--listen=127.0.0.1:0", f"--data-dir={data_dir}", *flags]
    environment = {"EBL_ADMIN_PASSWORD": PASSWORD, **variables}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            greeting = process.stdout.readline()
            assert "listening on" in greeting, "the server did not start"
            yield Server(greeting.split()[-1], data_dir, process)
        finally:
            process.terminate()


@pytest.fixture
def start_server(tmp_path_factory):
    """Starts servers with further flags of `ebl serve` and variables, and stops them after the test."""
    with contextlib.ExitStack() as servers:
        yield lambda *flags, **options: servers.enter_context(
            running(tmp_path_factory.mktemp("data"), flags, **options)
        )


@pytest.fixture
def server(start_server):
    return start_server()

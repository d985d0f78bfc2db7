"""Starts the peers, each on a free loopback port and in a temporary folder."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .web import Site

PEERS = Path(__file__).parents[1] / "peers"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def folder() -> Iterator[Path]:
    """Under /var/tmp, which unlike /tmp is always on a disk."""
    with tempfile.TemporaryDirectory(prefix="ebl-bench-", dir="/var/tmp") as name:
        yield Path(name)


@contextmanager
def running(*command: str | Path, **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(command: str, **options: Any) -> Iterator[Site]:
    """Runs `command` with its `{port}` filled in, once it listens there."""
    port = free_port()
    words = command.replace("{port}", str(port)).split()
    with running(*words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    yield Site(port)
                    return
            time.sleep(0.05)
        raise RuntimeError(f"`{command}` did not start")


def native(*arguments: str) -> float:
    """What the Rust half of the benchmarks measures."""
    return float(subprocess.check_output(["native", *arguments]))


@contextmanager
def postgres() -> Iterator[str]:
    """The URL of a server with its default settings, so durable."""
    # PostgreSQL refuses to run as root.
    account: dict[str, Any] = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
    with folder() as data:
        if account:
            shutil.chown(data, **account)
        subprocess.check_output(["initdb", "--username=ebl", "--auth=trust", "--no-locale", "."], cwd=data, **account)
        with serving("postgres -D . -h 127.0.0.1 -p {port} -k .", cwd=data, **account) as server:
            while subprocess.call(["pg_isready", "--quiet", "--host=127.0.0.1", f"--port={server.port}"]):
                time.sleep(0.1)
            yield f"postgres://ebl@127.0.0.1:{server.port}/postgres"

"""A NATS server of the tests' own, with the configuration that EBL ships, and nodes that it joins."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from postgres import eventually, free_port

ROOT = Path(__file__).parents[2]
PASSWORDS = {"nodes": "harbour-of-nine-bells", "greeter": "quince-and-thistle"}


class Nats:
    """It has the certificate of the tests' PostgreSQL, and a small `max_payload` to force chunks."""

    def __init__(self, postgres, folder):
        self.port, self.ca, self.process = free_port(), postgres.ca, None
        self.config, self.log = folder / "nats.conf", folder / "log"
        self.config.write_text((ROOT / "deploy/nats.conf").read_text() + "max_payload: 64KB\n")
        self.environment = {f"NATS_{user.upper()}_PASSWORD": password for user, password in PASSWORDS.items()} | {
            "NATS_TLS_CERT": postgres.data / "server.crt",
            "NATS_TLS_KEY": postgres.data / "server.key",
        }

    def start(self):
        program = shutil.which("nats-server", path=os.environ["PATH"] + ":/usr/sbin")
        command = [program, f"--config={self.config}", "--addr=127.0.0.1", f"--port={self.port}", f"--log={self.log}"]
        self.process = subprocess.Popen(command, env=self.environment)
        eventually(self.is_listening)

    def is_listening(self):
        assert self.process.poll() is None, "NATS did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    def url(self, user):
        return f"tls://{user}:{PASSWORDS[user]}@localhost:{self.port}"


@pytest.fixture
def nats_server(postgres, tmp_path_factory):
    server = Nats(postgres, tmp_path_factory.mktemp("nats"))
    server.start()
    yield server
    server.kill()


@pytest.fixture
def cluster(nodes, nats_server):
    """`nodes`, on one NATS."""
    nodes.variables = {"EBL_NATS": nats_server.url("nodes"), "EBL_NATS_CA": str(nats_server.ca)}
    return nodes

"""A PostgreSQL server of the tests' own, and EBL nodes that share a database on it."""

import contextlib
import copy
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from conftest import PASSWORD, Server

PROGRAMS = Path("/usr/lib/postgresql/15/bin")
DATABASE_PASSWORD = "walnut-lantern-at-noon"
SERVER_KEY = "dGhlIGtleSBvZiBFQkwncyB0ZXN0IHNlcnZlcnMuLi4="


def eventually(probe, seconds=60):
    """The first true result of `probe`."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"it did not happen within {seconds} s"
        time.sleep(0.05)
    return result


def free_port():
    """One below those that the system hands out, so that it stays free while its server is stopped."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", random.randrange(20000, 32000)))
            return probe.getsockname()[1]


class Postgres:
    """It asks for a password, and offers TLS as `localhost` under the authority in `ca`."""

    def __init__(self, folder):
        self.folder, self.data, self.port = folder, folder / "data", free_port()
        self.ca = folder / "ca.crt"
        self.numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        self.account = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
        if self.account:
            shutil.chown(folder, **self.account)
        (folder / "password").write_text(DATABASE_PASSWORD)
        options = "--username=ebl --pwfile=password --auth=scram-sha-256 --no-sync --no-locale --encoding=UTF8"
        self.run(PROGRAMS / "initdb", *options.split(), self.data)
        self.certify("ca", "/CN=Test authority")
        leaf = "-CA ca.crt -CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
        self.certify("data/server", "/CN=localhost", *leaf.split())
        settings = f"port={self.port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\n"
        (self.data / "postgresql.conf").write_text(settings + "ssl=on\nfsync=off\nmax_connections=200\n")

    @contextlib.contextmanager
    def standby(self):
        """A stopped physical copy, on another port, that has what was written up to now."""
        twin = copy.copy(self)
        twin.data, twin.port = self.folder / f"standby{next(self.numbers)}", free_port()
        self.run(PROGRAMS / "pg_basebackup", "--no-sync", "--checkpoint=fast", "-D", twin.data, "-d", self.url())
        self.run("touch", twin.data / "standby.signal")
        with (twin.data / "postgresql.conf").open("a") as settings:
            settings.write(f"port={twin.port}\n")
        try:
            yield twin
        finally:
            twin.stop()
            shutil.rmtree(twin.data)

    def promote(self):
        self.start()
        self.run(PROGRAMS / "pg_ctl", "promote", "--wait", "-D", self.data)

    def configure(self, settings="", rules=None):
        """Starts it again with further settings, and other rules for who may connect."""
        self.stop("fast")
        with (self.data / "postgresql.conf").open("a") as file:
            file.write(settings)
        if rules:
            (self.data / "pg_hba.conf").write_text(rules)
        self.start()

    def run(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False, **self.account)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def certify(self, name, subject, *options):
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
        self.run(*request.split(), "-subj", subject, "-keyout", f"{name}.key", "-out", f"{name}.crt", *options)
        return self.folder / f"{name}.crt"

    def start(self):
        if not (self.data / "postmaster.pid").exists():
            self.run(PROGRAMS / "pg_ctl", "start", "--wait", "-D", self.data, "--log", "log")

    def stop(self, mode="immediate"):
        """`immediate` is a crash, and `fast` a stop in good order."""
        if (self.data / "postmaster.pid").exists():
            self.run(PROGRAMS / "pg_ctl", "stop", "--wait", "-D", self.data, "--mode", mode)

    @contextlib.contextmanager
    def frozen(self):
        """Meanwhile its connections stay open, and get no answer."""
        main = int((self.data / "postmaster.pid").read_text().split()[0])
        os.kill(main, signal.SIGSTOP)
        children = [int(pid) for pid in Path(f"/proc/{main}/task/{main}/children").read_text().split()]
        try:
            for child in children:
                os.kill(child, signal.SIGSTOP)
            yield
        finally:
            for pid in [*children, main]:
                os.kill(pid, signal.SIGCONT)

    def url(self, database="postgres"):
        return f"postgres://ebl:{DATABASE_PASSWORD}@localhost:{self.port}/{database}"

    def sql(self, statement, url=None):
        return self.run(PROGRAMS / "psql", "--no-psqlrc", "-qAt", "--command", statement, url or self.url())

    def dump_of(self, url):
        """The URL of a new database that is filled by `pg_dump` from the one at `url`."""
        target = self.new_database()
        self.run(PROGRAMS / "pg_dump", "--format=custom", "--file=dump", url)
        self.run(PROGRAMS / "pg_restore", "--dbname", target, "dump")
        return target

    def new_database(self):
        """Its URL."""
        name = f"test{next(self.numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)


class Node(Server):
    """A `Server` with its log in a file."""

    def __init__(self, process, data_dir):
        self.log = data_dir / "log"
        greeting = process.stdout.readline()
        assert "listening on" in greeting, self.log.read_text()
        super().__init__(greeting.split()[-1], data_dir, process)


class Nodes:
    """Starts `ebl serve` on the database at `store`. Variables that are `None` are left out."""

    def __init__(self, store, folders):
        self.store, self.folders, self.processes, self.variables = store, folders, [], {}

    def spawn(self, *flags, binary=None, **variables):
        data_dir = self.folders.mktemp("node")
        program = binary or os.environ["EBL_BINARY"]
        command = [program, "serve", "--listen=127.0.0.1:0", f"--data-dir={data_dir}", *flags]
        shared = {"EBL_STORE": self.store, "EBL_SECRET_KEY": SERVER_KEY, "EBL_ADMIN_PASSWORD": PASSWORD}
        variables = shared | self.variables | variables
        environment = {name: value for name, value in variables.items() if value is not None}
        with (data_dir / "log").open("w") as log:
            process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True)
        self.processes.append(process)
        return process, data_dir

    def start(self, count, *flags, **options):
        """Starts so many nodes at once, and returns them when all serve."""
        return [Node(*started) for started in [self.spawn(*flags, **options) for _ in range(count)]]

    def refusal(self, *flags, **options):
        """What a node says that must not start."""
        process, data_dir = self.spawn(*flags, **options)
        assert process.wait(timeout=60) == 1
        return (data_dir / "log").read_text()


@contextlib.contextmanager
def new_postgres():
    # Not in pytest's own folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="ebl-postgres-") as folder:
        postgres = Postgres(Path(folder))
        try:
            yield postgres
        finally:
            postgres.stop()


@pytest.fixture(scope="session")
def installed_postgres():
    with new_postgres() as postgres:
        yield postgres


@pytest.fixture
def postgres(installed_postgres):
    """A running server, which a test may stop and start."""
    installed_postgres.start()
    return installed_postgres


@pytest.fixture
def nodes(postgres, tmp_path_factory):
    """Starts nodes on one new database, and kills them after the test."""
    nodes = Nodes(postgres.new_database(), tmp_path_factory)
    yield nodes
    for process in nodes.processes:
        process.kill()
        process.communicate()

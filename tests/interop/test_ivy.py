"""EBL and the real ivy-python exchange texts on a loopback bus, whichever starts first."""

import json
import queue
import socket
import subprocess
import time

import pytest
from ivy.ivy import IvyApplicationDisconnected, IvyServer

PATIENCE = 60


def until(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


class Agent(IvyServer):
    """Notes what it hears, and takes connections on loopback alone."""

    def __init__(self):
        self.heard = queue.Queue()
        super().__init__("PY", "PY READY", app_callback=self.note_goodbye, usesDaemons=True)
        self.bind_direct_msg(lambda _, number, text: self.heard.put(("direct", number, text)))
        self.bind_pong(lambda *_: self.heard.put(("pong",)))

    def server_bind(self):
        self.server_address = ("127.0.0.1", 0)
        super().server_bind()

    def note_goodbye(self, _, event):
        if event == IvyApplicationDisconnected:
            self.heard.put(("goodbye",))

    def subscribe(self, label, regex):
        return self.bind_msg(lambda _, *captures: self.heard.put((label, *captures)), regex)

    def next(self):
        return self.heard.get(timeout=PATIENCE)

    @property
    def ebl(self):
        return self.get_client_with_name("EBL")[0]

    def knows(self, regex):
        return regex in dict(self.get_client_bindings(self.ebl)).values()

    def sync(self):
        """Returns when EBL has dealt with all that was sent to it, and has had nothing else to say."""
        self.ebl.send_ping()
        assert self.next() == ("pong",)


class Listener:
    """A subscription over HTTP, once the agent has learnt of it."""

    def __init__(self, server, agent, regex):
        self.response = server.request("GET", "~/texts", params={"regex": regex}, stream=True)
        self.lines = self.response.iter_lines(chunk_size=None)
        until(lambda: agent.knows(regex))

    def next(self):
        return next(json.loads(line[5:]) for line in self.lines if line.startswith(b"data:"))


def publish(server, text):
    return server.call("POST", "~/texts", json={"text": text})["delivered"]


def free_bus():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.255.255.255:{probe.getsockname()[1]}"


def start_after_announcement(bus, start):
    """Starts an agent, and returns once it has announced itself, so that the order is certain."""
    address, port = bus.split(":")
    with socket.socket(type=socket.SOCK_DGRAM) as witness:
        witness.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        witness.bind((address, int(port)))
        witness.settimeout(PATIENCE)
        started = start()
        assert witness.recv(1024).startswith(b"3 ")
        return started


@pytest.fixture(params=["ebl first", "python first"])
def pair(request, start_server):
    bus, agent = free_bus(), Agent()
    ready = agent.subscribe("ready", "^(.*) READY$")
    if request.param == "python first":
        start_after_announcement(bus, lambda: agent.start(bus))
    server = start_after_announcement(bus, lambda: start_server(f"--ivy={bus}", "--ivy-client=system"))
    if request.param == "ebl first":
        agent.start(bus)
    assert agent.next() == ("ready", "EBL")
    agent.unbind_msg(ready)
    yield server, agent
    if agent.isAlive():
        agent.stop()


def test_python_hears_ebl(pair):
    server, agent = pair
    agent.subscribe("hello", "^Hello, I'm (.*).")
    agent.subscribe("temp", "^.*temp:(.*)°C.*")
    agent.subscribe("moist", "^.*moist:(.*)%.*")
    agent.subscribe("start", "^sensor start ([0-9]+)")
    stop = agent.subscribe("stop", "^sensor stop")
    agent.sync()
    everything = Listener(server, agent, "(.*)")

    assert publish(server, "Hello, I'm John.") == 2
    assert agent.next() == ("hello", "John")
    agent.send_msg("Welcome John!")
    assert [everything.next(), everything.next()] == [["Hello, I'm John."], ["Welcome John!"]]

    for text in ["temp:18°C", "temp:15°C, moist:68%", "sensor start 5", "sensor stop"]:
        publish(server, text)
    assert [agent.next() for _ in range(5)] == [
        ("temp", "18"),
        ("temp", "15"),
        ("moist", "68"),
        ("start", "5"),
        ("stop",),
    ]

    agent.unbind_msg(stop)
    agent.sync()
    assert publish(server, "sensor stop") == 1


def test_ebl_hears_python(pair):
    server, agent = pair
    regexes = ["^Hello, I'm (.*).", "^.*temp:(.*)°C.*", "^.*moist:(.*)%.*", "^sensor start ([0-9]+)", "^sensor stop"]
    hello, temp, moist, start, stop = (Listener(server, agent, regex) for regex in regexes)
    agent.subscribe("all", "(.*)")

    assert agent.send_msg("Hello, I'm John.") == 1
    assert hello.next() == ["John"]
    agent.sync()
    publish(server, "Welcome John!")
    assert agent.next() == ("all", "Welcome John!")

    texts = ["temp:18°C", "temp:15°C, moist:68%", "sensor start 5", "sensor stop"]
    assert [agent.send_msg(text) for text in texts] == [1, 2, 1, 1]
    assert [temp.next(), temp.next(), moist.next(), start.next(), stop.next()] == [["18"], ["15"], ["68"], ["5"], []]

    stop.response.close()
    until(lambda: not agent.knows("^sensor stop"))


def test_direct_messages_die_and_goodbye(pair):
    server, agent = pair
    everything = Listener(server, agent, "")
    orders = Listener(server, agent, "^order (.*)")
    agent.ebl.send_die_message()
    agent.ebl.send_direct_message(1, "order tea")
    assert (orders.next(), everything.next()) == (["tea"], [])
    server.call("POST", "~/ivy/agents/PY/texts", json={"number": 7, "text": "with milk?"})
    assert agent.next() == ("direct", 7, "with milk?")

    agent.stop()
    until(lambda: server.call("GET", "~/ivy/agents")["items"] == [])


def test_a_loopback_bus_opens_no_port_to_other_machines_and_a_stop_says_goodbye(pair):
    server, agent = pair
    sockets = subprocess.check_output(["ss", "--no-header", "-lntup"], text=True).splitlines()
    addresses = [line.split()[4].rsplit(":", 1)[0] for line in sockets if f"pid={server.process.pid}," in line]
    assert sorted(addresses) == ["127.0.0.1", "127.0.0.1", "127.255.255.255"]
    server.process.terminate()
    assert agent.next() == ("goodbye",)

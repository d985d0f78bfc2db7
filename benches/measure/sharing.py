"""What one client's load does to another, at full size and at a tenth of it."""

import queue
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

from .portal import Portal, portal, vcards
from .report import Row, compare, in_turns

ROUNDS = 3


def at_both_sizes(work: str, measure: Callable[[int], float]) -> Row:
    """`measure` is given the number of tenths."""
    large, small = in_turns(lambda: measure(10), lambda: measure(1), rounds=ROUNDS)
    return compare(work, large, "a tenth of the size", small, " ms")


@contextmanager
def receiver() -> Iterator[tuple[str, queue.Queue[float]]]:
    """A webhook's URL, and the times at which it was called."""
    arrivals: queue.Queue[float] = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            arrivals.put(time.perf_counter())
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", arrivals
        server.shutdown()


def webhook_delay(hooks: int, events: int) -> float:
    """From a write to its delivery, right after another client's events for hooks that never answer."""
    with portal() as ebl, receiver() as (url, arrivals), socket.create_server(("127.0.0.1", 0)) as silent:
        noisy, quiet = ebl.add_clients(2)
        ebl.call("PUT", "/v1/config/ebl.webhook.allowed_networks", {"value": ["127.0.0.1/32"]})
        hanging = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}/", "pattern": "user/created/user"}
        ebl.all(ebl.as_admin("POST", f"{noisy}/webhooks", hanging) for _ in range(hooks))
        ebl.call("POST", f"{quiet}/webhooks", {"url": url, "pattern": "authz/created/group"})
        ebl.import_users(noisy, events)
        started = time.perf_counter()
        ebl.call("POST", f"{quiet}/groups", {"name": "Sales"})
        return (arrivals.get(timeout=120) - started) * 1000


@contextmanager
def streams(ebl: Portal, client: str, count: int) -> Iterator[None]:
    """Follows the client's events on so many connections, and reads all that comes."""
    request = ebl.as_admin("GET", f"{client}/events")
    request.headers["Accept"] = "text/event-stream"
    with ExitStack() as stack:
        selector, done = stack.enter_context(selectors.DefaultSelector()), threading.Event()
        for _ in range(count):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", ebl.port)))
            connection.sendall(str(request).encode())
            if b"text/event-stream" not in connection.recv(4096):
                raise RuntimeError("a stream did not open")
            selector.register(connection, selectors.EVENT_READ, connection)

        def read() -> None:
            while not done.is_set():
                for key, _ in selector.select(0.1):
                    key.data.recv(1 << 16)
                # A real reader is another program, and would not take this one's lock.
                time.sleep(0.02)

        reader = threading.Thread(target=read)
        reader.start()
        stack.callback(reader.join)
        stack.callback(done.set)
        yield


def beside_streams(count: int) -> tuple[float, float, float]:
    """The CPU time of a write that the streams show and of one that they do not, and another client's p99."""
    with portal() as ebl:
        noisy, quiet = ebl.add_clients(2)
        [reader] = ebl.add_members([quiet], 1, ["config/get/setting"])
        ebl.call("PUT", f"{quiet}/config/shop.open", {"value": True})
        read = reader.request("GET", "config/shop.open")

        def cpu_of_write(client: str) -> float:
            before = ebl.cpu_ms()
            for number in range(40):
                ebl.call("PUT", f"{client}/config/shop.number", {"value": f"{time.time()} {number}"})
                time.sleep(0.1)
            return (ebl.cpu_ms() - before) / 40

        with streams(ebl, noisy, count), ThreadPoolExecutor(1) as thread:
            shown, unseen = cpu_of_write(noisy), cpu_of_write(quiet)
            writing = thread.submit(cpu_of_write, noisy)
            p99 = ebl.load([read], connections=4, pause_ms=4).p99_ms
            writing.result()
        return shown, unseen, p99


def call_behind_imports(imports: int) -> float:
    """An import of one contact, while another client has so many of 2,000 under way."""
    with portal() as ebl, ThreadPoolExecutor(imports) as threads:
        noisy, quiet = ebl.add_clients(2)
        books, own = [ebl.add_book(noisy) for _ in range(imports)], ebl.add_book(quiet)
        large = vcards(2000)
        running = [threads.submit(ebl.send, ebl.upload(f"{book}/import", large, "text/vcard")) for book in books]
        time.sleep(0.2)
        taken = ebl.milliseconds([ebl.upload(f"{own}/import", vcards(1), "text/vcard")])
        if all(it.done() for it in running):
            raise RuntimeError("the imports were over too soon")
        for it in running:
            it.result()
        return taken


def holders(users: int) -> float:
    """All pages. Half of the users have a grant, and half are in a group that has one."""
    with portal() as ebl:
        [client] = ebl.add_clients(1)
        ids, group = ebl.import_users(client, users), ebl.call("POST", f"{client}/groups", {"name": "Sales"})["id"]
        grants = ({"subject": subject, "role": "viewer"} for subject in [group, *ids[::2]])
        ebl.all(ebl.as_admin("POST", f"{client}/grants", grant) for grant in grants)
        ebl.all(ebl.as_admin("PUT", f"{client}/groups/{group}/members/{user}") for user in ids[1::2])
        first = ebl.as_admin("GET", f"{client}/holders?permission=user/get/user")
        return median(ebl.walk_ms(first, users + 1) for _ in range(3))


def list_under_grants(grants: int) -> float:
    """All pages of twice as many users, for a caller with a grant on every other."""
    with portal() as ebl:
        [client] = ebl.add_clients(1)
        [caller] = ebl.add_members([client], 1, [])
        subject = ebl.json(caller.request("GET", "/v1/me"))["id"]
        users = ebl.import_users(client, 2 * grants)[::2]
        narrowed = ({"subject": subject, "role": "viewer", "resource": f"users/{user}"} for user in users)
        ebl.all(ebl.as_admin("POST", f"{client}/grants", grant) for grant in narrowed)
        return median(ebl.walk_ms(caller.request("GET", "users?limit=100"), grants) for _ in range(3))


def list_whole(users: int) -> float:
    """The same pages for a caller who may see all, to tell the cost of the grants from that of the list."""
    with portal() as ebl:
        [client] = ebl.add_clients(1)
        ebl.import_users(client, users)
        return median(ebl.walk_ms(ebl.as_admin("GET", f"{client}/users?limit=200"), users) for _ in range(3))


def nest_groups(chains: int) -> float:
    """Links groups, one after another, into chains of the greatest depth."""
    with portal() as ebl:
        [client] = ebl.add_clients(1)
        made = ebl.all(ebl.as_admin("POST", f"{client}/groups", {"name": f"g{n}"}) for n in range(32 * chains))
        started = time.perf_counter()
        for place in (place for place in range(len(made)) if place % 32):
            ebl.call("PUT", f"{client}/groups/{made[place - 1]['id']}/members/{made[place]['id']}")
        return (time.perf_counter() - started) * 1000


EVENT_FILTERS = [
    "record_id={user}",
    "actor={user}",
    "resource=users/{user}",
    "pattern=authz/deleted/*",
    "since=2999-01-01T00:00:00Z",
    "until=2001-01-01T00:00:00Z",
]


def event_filters(events: int) -> list[float]:
    """Each filter, in a log of so many events, of which it finds one at most."""
    with portal() as ebl:
        [client] = ebl.add_clients(1)
        user = ebl.import_users(client, events)[events // 2]
        # The index is written in the background.
        time.sleep(1)
        requests = [ebl.as_admin("GET", f"{client}/events?{query.format(user=user)}") for query in EVENT_FILTERS]
        return [ebl.milliseconds([request] * 20) for request in requests]


def measure() -> Iterator[Row]:
    yield at_both_sizes("A webhook beside 100 hanging ones, 500 events", lambda n: webhook_delay(10 * n, 50 * n))
    yield at_both_sizes("A webhook beside a hanging one, 5,000 events", lambda n: webhook_delay(1, 500 * n))
    rounds = [(beside_streams(1000), beside_streams(100)) for _ in range(ROUNDS)]
    works = ["CPU for a write that 1,000 streams show", "CPU for a write in another client", "That client's read p99"]
    for place, work in enumerate(works):
        large, small = ([sizes[size][place] for sizes in rounds] for size in (0, 1))
        yield compare(work, large, "a tenth of the size", small, " ms")
    yield at_both_sizes("A small import beside 20 large ones", lambda n: call_behind_imports(2 * n))
    yield at_both_sizes("Walk 10,000 holders", lambda n: holders(1000 * n))
    yield at_both_sizes("Walk a list under 5,000 narrowed grants", lambda n: list_under_grants(500 * n))
    yield at_both_sizes("Walk its 10,000 users with no narrowing", lambda n: list_whole(1000 * n))
    yield at_both_sizes("Make 1,860 links between groups", lambda n: nest_groups(6 * n))
    # Whole spans of the index, so that both logs end with as many events that it lacks.
    logs = [(event_filters(240 * 256 + 128), event_filters(24 * 256 + 128)) for _ in range(ROUNDS)]
    for place, query in enumerate(EVENT_FILTERS):
        large, small = ([sizes[size][place] for sizes in logs] for size in (0, 1))
        work = f"Filter 60,000 events by `{query.partition('=')[0]}`"
        yield compare(work, large, "a tenth of the size", small, " ms")

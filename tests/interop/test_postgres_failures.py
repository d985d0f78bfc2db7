"""Nodes that stop, die or pause, and a database that does."""

import contextlib
import http.server
import itertools
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import events_of
from postgres import DATABASE_PASSWORD, eventually

DEADLINE = 30


@pytest.fixture
def endpoint():
    """A URL for webhooks, and the ids of the records that it has been told of."""
    heard = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["content-length"])))["record_id"])
            self.send_response(204)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever).start()
        yield f"http://127.0.0.1:{listener.server_port}/", heard
        listener.shutdown()


def hook_up(node, url):
    """The path of the deliveries of a new webhook for new users."""
    node.call("PUT", "/v1/config/ebl.webhook.allowed_networks", json={"value": ["127.0.0.1/32"]})
    webhook = node.call("POST", "~/webhooks", json={"url": url, "pattern": "user/created/user"})
    return f"~/webhooks/{webhook['id']}/deliveries"


@pytest.mark.parametrize("blow", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP], ids=lambda blow: blow.name)
def test_webhooks_go_out_once_and_from_another_node_when_theirs_is_gone(nodes, endpoint, blow):
    url, heard = endpoint
    [on_duty] = nodes.start(1)
    started = [on_duty, *nodes.start(2)]
    deliveries = hook_up(started[1], url)
    users = []

    def deliver(node):
        users.append(node.call("POST", "~/users", json={"username": f"ada{len(users)}"})["id"])
        eventually(lambda: [it["status"] for it in node.all_of(deliveries)] == ["delivered"] * len(users))

    for node in started:
        deliver(node)
    on_duty.process.send_signal(blow)
    struck = time.monotonic()
    deliver(started[1])
    print(f"taken over in {time.monotonic() - struck:.1f} s")

    # Only a node that could not say goodbye has to be waited out.
    was_expelled = any("has been silent" in node.log.read_text() for node in started[1:])
    assert was_expelled == (blow != signal.SIGTERM)
    if blow == signal.SIGSTOP:
        on_duty.process.send_signal(signal.SIGCONT)
        eventually(on_duty.is_ready)
        deliver(on_duty)
    assert heard == users


def test_no_acknowledged_write_or_event_is_lost_when_the_database_crashes(nodes, postgres, endpoint):
    url, heard = endpoint
    started = nodes.start(2)
    hook_up(started[0], url)
    numbers, answers, done = itertools.count(), [], threading.Event()

    def write(node):
        while not done.wait(0.02) and (number := next(numbers)) < 5000:
            answers.append((node, node.request("POST", "~/users", json={"username": f"ada{number}"})))

    def wait_for(status):
        since = len(answers)
        eventually(lambda: {node for node, answer in answers[since:] if answer.status_code == status} == set(started))

    with ThreadPoolExecutor(4) as threads, contextlib.ExitStack() as finish:
        finish.callback(done.set)
        writers = [threads.submit(write, node) for node in started * 2]
        for mode in ["immediate", "fast"]:
            wait_for(201)
            postgres.stop(mode)
            wait_for(503)
            eventually(lambda: started[0].request("GET", "/readyz").status_code == 503)
            postgres.start()
        wait_for(201)
    for writer in writers:
        writer.result()

    assert {answer.status_code for _, answer in answers} == {201, 503}
    acknowledged = {answer.json()["id"] for _, answer in answers if answer.ok}
    unknown = sum(answer.json().get("code") == "outcome_unknown" for _, answer in answers)
    stored = {user["id"] for user in started[1].all_of("~/users") if user["username"] != "admin"}
    assert acknowledged <= stored and len(stored - acknowledged) <= unknown
    eventually(lambda: set(heard) == stored, seconds=120)
    assert all(DATABASE_PASSWORD not in node.log.read_text() for node in started)


def test_nodes_notice_a_failover_that_lost_writes(cluster, postgres, endpoint):
    nodes, (url, heard) = cluster, endpoint
    hook_up(first := nodes.start(1)[0], url)
    kept = first.call("POST", "~/users", json={"username": "kept"})["id"]
    token = {"Authorization": f"Bearer {first.token}"}
    first.process.terminate()
    first.process.wait()

    def last_event(node):
        return node.call("GET", "~/events?newest_first=true&limit=1", headers=token)["items"][0]["id"]

    def stream_after(event, node):
        headers = token | {"Accept": "text/event-stream", "Last-Event-ID": event}
        return node.request("GET", "~/events?pattern=user/created/user", headers=headers, stream=True)

    with postgres.standby() as standby:
        hosts = f"localhost:{postgres.port},localhost:{standby.port}"
        nodes.store = nodes.store.replace(f"localhost:{postgres.port}", hosts)
        started = [*nodes.start(1), *nodes.start(1, "--services=event")]
        before = started[0].call("GET", "~/events?pattern=user/created/user")["items"][-1]["id"]
        lost = started[0].request("POST", "~/users", json={"username": "lost"})
        eventually(lambda: lost.json()["id"] in heard)
        lost_event = last_event(started[0])
        # These stay open, so that each node keeps the lost event in memory.
        streams = [stream_after(before, node) for node in started]
        assert [next(events_of(stream))["record_id"] for stream in streams] == [lost.json()["id"]] * 2

        postgres.stop()
        standby.promote()
        for node in started:
            node.http.headers.update(token)
            eventually(node.is_ready)
        new = started[1].request("POST", "~/users", json={"username": "new"})
        assert int(new.headers["etag"].strip('"')) > int(lost.headers["etag"].strip('"'))
        eventually(lambda: new.json()["id"] in heard)
        assert set(heard) == {kept, lost.json()["id"], new.json()["id"]}
        for node in started:
            assert [user["username"] for user in node.all_of("~/users")] == ["admin", "kept", "new"]
            assert stream_after(lost_event, node).json()["code"] == "log_restored"
            assert next(events_of(stream_after(before, node)))["record_id"] == new.json()["id"]


def test_a_silent_database_gets_a_refusal_within_the_deadline(nodes, postgres):
    [node] = nodes.start(1)
    with postgres.frozen():
        answer = node.request("GET", "~/users")
    assert (answer.status_code, answer.json()["code"]) == (503, "store_unavailable")
    assert answer.elapsed.total_seconds() < DEADLINE
    eventually(node.is_ready)


@pytest.mark.parametrize(("moment", "code"), [("IMMEDIATE", "store_unavailable"), ("DEFERRED", "outcome_unknown")])
def test_only_a_connection_that_dies_in_the_commit_leaves_the_outcome_unknown(nodes, postgres, moment, code):
    [node] = nodes.start(1)
    hang_up = f"""
        CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER hang_up AFTER INSERT ON ebl_cell DEFERRABLE INITIALLY {moment}
            FOR EACH ROW WHEN (position('doomed' IN NEW.value) > 0) EXECUTE FUNCTION hang_up()"""
    postgres.sql(hang_up, nodes.store)
    call = {"json": {"username": "doomed"}, "headers": {"Idempotency-Key": "first"}}
    answer = node.request("POST", "~/users", **call)
    assert (answer.status_code, answer.json()["code"]) == (503, code)

    postgres.sql("DROP FUNCTION hang_up CASCADE", nodes.store)
    assert node.call("POST", "~/users", **call)["username"] == "doomed"

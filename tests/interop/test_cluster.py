"""Nodes on one bus: services on different nodes, texts between them, and failures of each part."""

import contextlib
import itertools
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import requests
from cluster import PASSWORDS, Nats
from conftest import PASSWORD, events_of
from postgres import SERVER_KEY, Node, eventually

DEADLINE = 30


def start_each(cluster, *services):
    return [Node(*started) for started in [cluster.spawn(f"--services={names}") for names in services]]


def test_a_node_without_services_serves_those_that_each_run_on_another(cluster):
    gateway, *others = start_each(
        cluster, "gateway", "client", "user", "authn,mail", "authz", "config", "address,event"
    )
    running_here = {service["context"] for service in gateway.call("GET", "/v1/bus")["services"]}
    assert running_here == {"bus", "gateway", "store"}
    gateway.call("POST", "/v1/clients", json={"id": "acme", "name": "Acme"})
    acme = "/v1/clients/acme"
    live = events_of(
        gateway.request(
            "GET", f"{acme}/events?pattern=user/created/*", headers={"Accept": "text/event-stream"}, stream=True
        )
    )

    # One commit holds what two nodes write, and the answer that a third keeps.
    create = {
        "json": {"username": "ada", "password": PASSWORD},
        "headers": {"Idempotency-Key": "first", "X-Request-Id": "across-nodes"},
    }
    ada = gateway.call("POST", f"{acme}/users", **create)
    assert others[0].call("POST", f"{acme}/users", **create) == ada
    event = next(live)
    assert (event["request_id"], event["actor"]["id"]) == ("across-nodes", gateway.call("GET", "/v1/me")["id"])
    assert gateway.request("POST", f"{acme}/users", json={"username": "ADA"}).status_code == 409
    stale = gateway.request("PATCH", f"{acme}/users/{ada['id']}", json={"locale": "de"}, headers={"If-Match": '"1"'})
    assert stale.status_code == 412

    token = gateway.call("POST", f"{acme}/sessions", json=create["json"])["token"]
    as_ada = {"headers": {"Authorization": f"Bearer {token}"}}
    book = gateway.call("POST", f"{acme}/books", json={"name": "All"})["id"]
    contacts = f"{acme}/books/{book}"
    assert gateway.request("GET", contacts, **as_ada).status_code == 403
    gateway.call("POST", f"{acme}/grants", json={"subject": ada["id"], "role": "admin", "resource": f"books/{book}"})

    # Each of these is several times NATS's `max_payload`.
    cards = "".join(f"BEGIN:VCARD\nVERSION:4.0\nFN:Ada {n}\nNOTE:{'x' * 9000}\nEND:VCARD\n" for n in range(40))
    assert gateway.call("POST", f"{contacts}/import", data=cards, **as_ada)["created"] == 40
    assert gateway.request("GET", f"{contacts}/export", **as_ada).text.count("END:VCARD") == 40
    assert {len(item["note"]) for item in gateway.all_of(f"{contacts}/contacts")} == {9000}
    gateway.call("PUT", f"{acme}/config/banner", json={"value": "é" * 30_000})
    assert gateway.call("GET", f"{acme}/config/banner")["value"] == "é" * 30_000

    app = gateway.call("POST", f"{acme}/apps", json={"name": "Robot"})
    grant = {"grant_type": "client_credentials"}
    assert "access_token" in gateway.call("POST", "/oidc/acme/token", data=grant, auth=(app["id"], app["secret"]))
    gateway.call("PATCH", f"{acme}/users/{ada['id']}", json={"status": "disabled"})
    assert gateway.request("GET", contacts, **as_ada).status_code == 401

    others[-1].process.terminate()
    assert others[-1].process.wait(timeout=DEADLINE) == 0
    answer = gateway.request("GET", contacts)
    assert (answer.status_code, answer.json()["code"]) == (503, "no_node")
    assert all(PASSWORDS["nodes"] not in node.log.read_text() for node in [gateway, *others])


def test_a_text_reaches_a_listener_on_another_node_until_that_dies(cluster):
    sender, listener = cluster.start(2)
    heard = events_of(listener.request("GET", "~/texts", params={"regex": r"^Hello, I'm (.*)\."}, stream=True))

    def say(text):
        return sender.call("POST", "~/texts", json={"text": text})["delivered"]

    assert [say("Hello, I'm John."), say("Goodbye."), say("Hello, I'm Zoë.")] == [1, 0, 1]
    assert [next(heard), next(heard)] == [["John"], ["Zoë"]]
    listener.process.kill()
    eventually(lambda: say("Hello, I'm alone.") == 0, seconds=15)


def test_copies_on_the_same_nats_get_none_of_the_calls(cluster, postgres, tmp_path):
    [original] = cluster.start(1)
    (tmp_path / "backup").write_bytes(original.request("GET", "/v1/backup").content)
    copy = {"EBL_STORE": postgres.new_database(), "EBL_SECRET_KEY": SERVER_KEY}
    subprocess.run([os.environ["EBL_BINARY"], "restore", "backup"], cwd=tmp_path, env=copy, check=True)
    cluster.start(1, **copy)
    cluster.start(1, EBL_STORE=postgres.dump_of(cluster.store))
    with postgres.standby() as clone:
        clone.promote()
        cluster.start(1, EBL_STORE=cluster.store.replace(f":{postgres.port}/", f":{clone.port}/"))
        [gateway] = cluster.start(1, "--services=gateway")
        for number in range(12):
            gateway.call("POST", "~/users", json={"username": f"user{number}"})
    assert len(original.call("GET", "~/users?q=user")["items"]) == 12


def test_a_clone_of_the_disk_shares_no_call_and_no_text_with_the_original(cluster, postgres):
    [original] = cluster.start(1)
    [gateway] = cluster.start(1, "--services=gateway")
    listening = original.request("GET", "~/texts", params={"regex": "^from (.*)"}, stream=True)
    with postgres.standby() as clone:
        (clone.data / "standby.signal").unlink()
        clone.start()
        store = cluster.store.replace(f":{postgres.port}/", f":{clone.port}/")
        # For some seconds its database still lists the original's nodes.
        [twin] = cluster.start(1, EBL_STORE=store)
        [twins_gateway] = cluster.start(1, "--services=gateway", EBL_STORE=store)
        for number in range(12):
            gateway.call("POST", "~/users", json={"username": f"first{number}"})
            twins_gateway.call("POST", "~/users", json={"username": f"second{number}"})
            assert twin.call("POST", "~/texts", json={"text": "from the clone"})["delivered"] == 0
        found = [[*node.all_of("~/users", q=name)] for node in [original, twin] for name in ["first", "second"]]
        assert [*map(len, found)] == [12, 0, 0, 12]
    gateway.call("POST", "~/texts", json={"text": "from the original"})
    assert next(events_of(listening)) == ["the original"]


def test_a_name_without_a_password_is_sent_to_nats_as_its_token(nodes, postgres, tmp_path):
    nats = Nats(postgres, tmp_path)
    nats.config.write_text('authorization { token: "s3cret/token" }')
    nats.start()
    try:
        assert nodes.start(1, EBL_NATS=f"nats://s3cret%2Ftoken@127.0.0.1:{nats.port}")[0].is_ready()
        assert "cannot connect to NATS" in nodes.refusal(EBL_NATS=f"nats://wrong@127.0.0.1:{nats.port}")
    finally:
        nats.kill()


def test_a_node_says_why_it_cannot_join(cluster, nats_server):
    assert "--services needs --nats" in cluster.refusal("--services=user", EBL_NATS=None, EBL_NATS_CA=None)
    assert "--store postgres" in cluster.refusal(EBL_STORE=None)
    assert "`usr`" in cluster.refusal("--services=usr")
    refusal = cluster.refusal(EBL_NATS=nats_server.url("nodes").replace("nine", "ten"))
    assert "cannot connect to NATS" in refusal and "bells" not in refusal


def test_nothing_acknowledged_is_lost_while_a_node_then_nats_then_postgres_die(cluster, nats_server, postgres):
    # The first node's writes cross NATS, to either of the others.
    [whole, doomed] = cluster.start(2)
    [gateway] = cluster.start(1, "--services=gateway")
    numbers, answers, done = itertools.count(), [], threading.Event()

    def write(node):
        while not done.wait(0.03) and (number := next(numbers)) < 10_000:
            try:
                answers.append((node, node.request("POST", "~/users", json={"username": f"ada{number}"})))
            except requests.RequestException:
                assert node is doomed
                return

    def wait_for(status, *nodes):
        since = len(answers)
        eventually(lambda: {node for node, answer in answers[since:] if answer.status_code == status} >= set(nodes))

    with ThreadPoolExecutor(6) as threads, contextlib.ExitStack() as finish:
        finish.callback(done.set)
        writers = [threads.submit(write, node) for node in [gateway, whole, doomed] * 2]
        wait_for(201, gateway, whole, doomed)
        doomed.process.kill()
        wait_for(201, gateway, whole)
        nats_server.kill()
        wait_for(503, gateway)
        wait_for(201, whole)
        eventually(lambda: whole.request("GET", "/readyz").status_code == 503)
        nats_server.start()
        wait_for(201, gateway, whole)
        postgres.stop()
        wait_for(503, gateway, whole)
        postgres.start()
        wait_for(201, gateway, whole)
    for writer in writers:
        writer.result()

    assert {answer.status_code for _, answer in answers} == {201, 503}
    assert max(answer.elapsed.total_seconds() for _, answer in answers) < DEADLINE
    eventually(lambda: gateway.is_ready() and whole.is_ready())
    acknowledged = {answer.json()["id"] for _, answer in answers if answer.ok}
    stored = [user["id"] for user in gateway.all_of("~/users")]
    logged = [event["record_id"] for event in gateway.all_of("~/events", pattern="user/created/user")]
    assert acknowledged <= set(stored) and sorted(logged) == sorted(stored)

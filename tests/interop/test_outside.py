"""The Python service of the examples, and what an outside service cannot do."""

import asyncio
import json
import re
import resource
import ssl
import subprocess
import sys
import time
from pathlib import Path

import nats
import pytest
from cluster import ROOT
from conftest import PASSWORD
from postgres import eventually

GREETING = "/v1/clients/acme/greeter/greetings/de"
SERVICE = "/v1/bus/services/greeter"


def key_for(node, permission):
    return node.call("POST", "/v1/me/keys", json={"name": "Greeter", "permissions": [permission]})["token"]


def sign_up(node, username):
    """The new user's id, and the options of a request of theirs."""
    login = {"username": username, "password": PASSWORD}
    user = node.call("POST", "/v1/clients/acme/users", json=login)
    token = node.call("POST", "/v1/clients/acme/sessions", json=login)["token"]
    return user["id"], {"headers": {"Authorization": f"Bearer {token}"}}


def connect(nats_server, **options):
    tls = ssl.create_default_context(cafile=nats_server.ca)
    return nats.connect(nats_server.url("greeter"), tls=tls, inbox_prefix="ebl.to.greeter.inbox", **options)


async def ask(connection, topic, **message):
    request = json.dumps(message, separators=(",", ":")).encode()
    return json.loads((await connection.request(f"ebl.from.greeter.{topic}", request, 60)).data)


def is_documented(node):
    return "/v1/clients/{client}/greeter/greetings/{language}" in node.call("GET", "/openapi.json")["paths"]


def test_the_python_service_answers_a_permitted_user_and_goes_when_it_goes(cluster, nats_server):
    node, second = cluster.start(2)
    node.call("POST", "/v1/clients", json={"id": "acme", "name": "Acme"})
    (ada, as_ada), (_, as_bob) = sign_up(node, "ada"), sign_up(node, "bob")
    node.call("PUT", "/v1/clients/acme/roles/greeted", json={"permissions": ["greeter/get/*"]})
    node.call("POST", "/v1/clients/acme/grants", json={"subject": ada, "role": "greeted"})
    environment = {
        "NATS_URL": nats_server.url("greeter"),
        "NATS_CA": nats_server.ca,
        "EBL_TOKEN": key_for(node, "user/get/user"),
    }
    command = [sys.executable, ROOT / "examples/greeter.py"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as service:
        try:
            assert "an operator must approve" in service.stderr.readline()
            assert node.request("GET", GREETING, **as_ada).status_code == 404
            assert node.request("PUT", SERVICE, **as_ada).status_code == 403
            node.call("PUT", SERVICE)
            eventually(lambda: is_documented(node) and is_documented(second))

            assert second.call("GET", GREETING, **as_ada) == {"text": "Hallo, ada!"}
            generic = "/v1/clients/acme/bus/greeter/get/greeting"
            assert node.call("POST", generic, json={"language": "fr"}, **as_ada) == {"text": "Bonjour, ada!"}
            assert node.request("GET", GREETING, **as_bob).status_code == 403
            assert node.request("GET", GREETING, headers={"Authorization": None}).status_code == 401
            assert node.request("DELETE", GREETING, **as_ada).status_code == 405
            unknown = node.request("GET", GREETING + "u", **as_ada)
            assert unknown.status_code == 422 and "`language`" in unknown.json()["detail"]
            assert "greeter/get/greeting" in [item["address"] for item in node.call("GET", "/v1/bus")["items"]]
        finally:
            service.kill()
    eventually(lambda: not is_documented(node), seconds=20)
    for method, path in [("GET", GREETING), ("POST", generic)]:
        assert node.request(method, path, **as_ada).json()["code"] == "service_away"
    node.call("DELETE", SERVICE)
    eventually(lambda: node.request("GET", GREETING, **as_ada).status_code == 404)


@pytest.mark.parametrize("context", ["user", "users", "gateway"])
def test_a_context_or_route_of_the_server_cannot_be_approved(server, context):
    assert server.request("PUT", f"/v1/bus/services/{context}").json()["code"] == "context_taken"


def test_an_outside_service_can_neither_read_nor_forge_the_traffic_of_others(cluster, nats_server):
    cluster.start(1)
    [node] = cluster.start(1, "--services=gateway")
    node.call("PUT", SERVICE)
    key, refusals, heard = key_for(node, "user/list/user"), [], []

    async def note(error):
        refusals.append(str(error).lower())

    async def hear(message):
        heard.append(message)
        if message.subject.endswith(".visit"):
            await message.respond(b'{"reply": null, "error": null, "took_ms": 3}')

    async def misbehave():
        connection = await connect(nats_server, error_cb=note)
        forbidden = [">", "ebl.>", "ebl.nodes.>", "ebl.to.shop.>", "ebl.from.>"]
        for subject in forbidden:
            await connection.subscribe(subject, cb=hear)
        for subject in ["ebl.nodes.any.service.user", "ebl.from.shop.announce", "ebl.to.shop.call.get.cart"]:
            forbidden.append(subject)
            await connection.publish(subject, b"{}")
        await connection.subscribe("ebl.to.greeter.call.>", cb=hear)

        def are_all_refused():
            return all(any(f'"{subject}"' in text for text in refusals) for subject in forbidden)

        await asyncio.to_thread(eventually, are_all_refused)

        operation = {"address": "user/create/user", "summary": "Mine", "input": {"type": "object"}}
        while (answer := await ask(connection, "announce", operations=[operation]))["error"]["code"] == "not_approved":
            await asyncio.sleep(0.1)
        assert "must start with `greeter/`" in answer["error"]["detail"]

        async def code_of(**call):
            return (await ask(connection, "call", **call)).get("error", {}).get("code")

        await asyncio.sleep(1)  # The approval holds on every node within a second.
        assert await code_of(token=key, address="user/list/user") is None
        assert await code_of(token=key, address="user/create/user", input={"username": "eve"}) == "forbidden"
        assert await code_of(token=key, address="authn/verify/token", input={"token": key}) == "unknown_address"
        assert await code_of(token=key, address="user/list/user", caller={"id": "admin"}) == "invalid"
        assert await code_of(token="made up", address="user/list/user") == "unauthenticated"

        optional = {"type": "object", "properties": {"n": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}}
        visit = operation | {"address": "greeter/note/visit", "input": optional}
        await ask(connection, "announce", operations=[visit, operation | {"address": "greeter/ignore/call"}])
        await asyncio.to_thread(eventually, lambda: node.request("POST", "~/bus/greeter/note/visit?n=3").ok)
        unanswered = await asyncio.to_thread(node.request, "POST", "~/bus/greeter/ignore/call")
        assert unanswered.json()["code"] == "service_lost"
        await connection.close()

    asyncio.run(misbehave())
    call, _ = heard
    assert json.loads(call.data)["input"] == {"n": 3}
    assert json.loads(call.data)["caller"] == {
        "id": node.call("GET", "/v1/me")["id"],
        "kind": "user",
        "client": "system",
    }
    assert node.token.encode() not in call.data and not call.headers


async def create_users(nats_server, key, prefix):
    connection = await connect(nats_server)
    for number in range(12):
        user = {"username": f"{prefix}{number}"}
        assert "reply" in await ask(connection, "call", token=key, address="user/create/user", input=user)
    await connection.close()


def test_a_copy_of_the_database_takes_no_call_of_an_outside_service_until_it_is_approved(
    cluster, nats_server, postgres
):
    [original] = cluster.start(1)
    original.call("PUT", SERVICE)
    key = key_for(original, "user/create/user")
    [copy] = cluster.start(1, EBL_STORE=postgres.dump_of(cluster.store))

    asyncio.run(create_users(nats_server, key, "first"))
    assert len(original.call("GET", "~/users?q=first")["items"]) == 12
    assert [node.call("GET", "/v1/bus/services")["items"][0]["needs_approval"] for node in [original, copy]] == [0, 1]

    original.call("DELETE", SERVICE)
    copy.call("PUT", SERVICE)
    time.sleep(2)  # An approval holds on every node within a second.
    asyncio.run(create_users(nats_server, key, "second"))
    assert len(copy.call("GET", "~/users?q=second")["items"]) == 12


def test_a_clone_of_the_disk_takes_no_call_of_an_outside_service(cluster, nats_server, postgres):
    [original] = cluster.start(1)
    original.call("PUT", SERVICE)
    key = key_for(original, "user/create/user")
    with postgres.standby() as disk:
        (disk.data / "standby.signal").unlink()
        disk.start()
        [clone] = cluster.start(1, EBL_STORE=cluster.store.replace(f":{postgres.port}/", f":{disk.port}/"))
        [later] = cluster.start(1)
        asyncio.run(create_users(nats_server, key, "first"))
        assert len(original.call("GET", "~/users?q=first")["items"]) == 12
        assert [node.call("GET", "/v1/bus/services")["items"][0]["needs_approval"] for node in [later, clone]] == [0, 1]

        # Once it is approved there, the clone keeps the service, and tells its own clones in turn.
        clone.call("PUT", SERVICE)
        [peer] = cluster.start(1, EBL_STORE=cluster.store.replace(f":{postgres.port}/", f":{disk.port}/"))
        with disk.standby() as second:
            (second.data / "standby.signal").unlink()
            second.start()
            [third] = cluster.start(1, EBL_STORE=cluster.store.replace(f":{postgres.port}/", f":{second.port}/"))
            nodes = [later, peer, third]
            assert [node.call("GET", "/v1/bus/services")["items"][0]["needs_approval"] for node in nodes] == [0, 0, 1]


def test_what_an_outside_service_sends_buys_no_large_work(cluster, nats_server):
    nats_server.kill()
    nats_server.config.write_text((ROOT / "deploy/nats.conf").read_text())
    nats_server.start()
    [first] = cluster.start(1)
    first.call("PUT", SERVICE)
    first.process.terminate()
    [node] = cluster.start(1)
    resource.prlimit(node.process.pid, resource.RLIMIT_DATA, (2 << 30, 2 << 30))

    def operation(number, schema):
        return {"address": f"greeter/get/n{number}", "summary": "Costly", "input": {"type": "object", **schema}}

    async def send():
        connection = await connect(nats_server)
        dense = {"token": "made up", "address": "user/list/user", "input": {"q": [0] * 65_000}}
        answers = await asyncio.gather(*[ask(connection, "call", **dense) for _ in range(250)])
        assert {answer["error"]["code"] for answer in answers} <= {"unauthenticated", "overloaded"}

        doubling = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(30)} | {"d30": {}}
        patterns = [
            {"properties": {f"p{n}": {"pattern": f"\\p{{L}}{{20}}{m}-{n}"} for n in range(6)}} for m in range(250)
        ]
        for schemas in [[{"$defs": doubling, "$ref": "#/$defs/d0"}], patterns]:
            answer = await ask(connection, "announce", operations=[operation(*each) for each in enumerate(schemas)])
            assert answer["error"]["kind"] in {"invalid", "too_large"}
        assert await ask(connection, "announce", operations=[operation(0, {})]) == {"reply": None}
        await connection.close()

    asyncio.run(send())
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    assert node.is_ready() and int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 300 << 10

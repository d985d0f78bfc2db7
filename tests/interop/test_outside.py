"""The Python service of the examples, and what an outside service cannot do."""

import asyncio
import json
import ssl
import subprocess
import sys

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
    assert node.request("GET", GREETING, **as_ada).status_code == 404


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
        connection = await nats.connect(
            nats_server.url("greeter"),
            tls=ssl.create_default_context(cafile=nats_server.ca),
            inbox_prefix="ebl.to.greeter.inbox",
            error_cb=note,
        )

        async def ask(topic, **message):
            answer = await connection.request(f"ebl.from.greeter.{topic}", json.dumps(message).encode(), 30)
            return json.loads(answer.data)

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
        while (answer := await ask("announce", operations=[operation]))["error"]["code"] == "not_approved":
            await asyncio.sleep(0.1)
        assert "must start with `greeter/`" in answer["error"]["detail"]

        async def code_of(**call):
            return (await ask("call", **call)).get("error", {}).get("code")

        await asyncio.sleep(1)  # The approval holds on every node within a second.
        assert await code_of(token=key, address="user/list/user") is None
        assert await code_of(token=key, address="user/create/user", input={"username": "eve"}) == "forbidden"
        assert await code_of(token=key, address="authn/verify/token", input={"token": key}) == "unknown_address"
        assert await code_of(token=key, address="user/list/user", caller={"id": "admin"}) == "invalid"
        assert await code_of(token="made up", address="user/list/user") == "unauthenticated"

        optional = {"type": "object", "properties": {"n": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}}
        visit = operation | {"address": "greeter/note/visit", "input": optional}
        await ask("announce", operations=[visit, operation | {"address": "greeter/ignore/call"}])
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

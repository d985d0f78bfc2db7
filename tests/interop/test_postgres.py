"""Nodes on one PostgreSQL database: joining, TLS, and what holds from one node to the next."""

import email
import email.policy
import json
import os
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from conftest import PASSWORD
from postgres import DATABASE_PASSWORD, eventually, new_postgres


def at_once(calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(lambda call: call(), calls))


def sign_in(node, username, password=PASSWORD):
    return node.request("POST", "~/sessions", json={"username": username, "password": password})


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


def test_nodes_that_start_at_once_set_the_store_up_once_and_list_alike(nodes):
    started = nodes.start(3)
    for node in started:
        assert [user["username"] for user in node.call("GET", "~/users")["items"]] == ["admin"]
        assert len(node.call("GET", "~/grants")["items"]) == 1
        assert len(node.call("GET", "~/events?pattern=user/created/user")["items"]) == 1
        assert not (node.data_dir / "store").exists()


def test_a_node_without_the_key_of_the_others_is_told_so(nodes):
    assert re.search("EBL_SECRET_KEY.*openssl rand", nodes.refusal(EBL_SECRET_KEY=None))
    nodes.start(1)
    assert "not the one that this store was made with" in nodes.refusal(EBL_SECRET_KEY="A" * 43 + "=")


def test_of_two_first_nodes_with_different_keys_one_starts(nodes):
    started = [nodes.spawn(EBL_SECRET_KEY=letter * 42 + "A=") for letter in "AB"]
    assert sorted("listening" in process.stdout.readline() for process, _ in started) == [False, True]


def test_the_password_shows_in_no_message(nodes, postgres):
    wrong = nodes.store.replace(DATABASE_PASSWORD, DATABASE_PASSWORD + "s")
    for url, cause in [
        (wrong, "password authentication failed"),
        (nodes.store + "x", "does not exist"),
        (nodes.store.replace("postgres:", "mysql:"), "postgres://"),
    ]:
        message = nodes.refusal(EBL_STORE=url, EBL_LOG="debug")
        assert cause in message and DATABASE_PASSWORD not in message
    command = [os.environ["EBL_BINARY"], "serve", "--help"]
    usage = subprocess.check_output(command, env={"EBL_STORE": nodes.store}, text=True)
    assert "EBL_STORE" in usage and DATABASE_PASSWORD not in usage


def test_tls_checks_the_authority_and_the_name(nodes, postgres):
    store = f"{nodes.store}?sslmode=verify-full&sslrootcert={postgres.ca}"
    nodes.start(1, EBL_STORE=store)
    ours = "application_name = 'ebl' AND datname = current_database()"
    encrypted = f"SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE {ours}"
    assert postgres.sql(encrypted, nodes.store) == "t"

    stranger = postgres.certify("stranger", "/CN=Another authority")
    assert "UnknownIssuer" in nodes.refusal(EBL_STORE=f"{nodes.store}?sslrootcert={stranger}")
    assert "UnknownIssuer" in nodes.refusal(EBL_STORE=f"{nodes.store}?sslmode=require")
    assert "not valid for name" in nodes.refusal(EBL_STORE=store.replace("localhost", "127.0.0.1"))


def test_a_pinned_self_signed_certificate_and_a_client_certificate_work(nodes):
    with new_postgres() as own:
        # As PostgreSQL's manual makes it: marked as an authority, and with its name in the subject alone.
        pinned, other = own.certify("data/server", "/CN=localhost"), own.certify("other", "/CN=localhost")
        signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
        certificate = own.certify("client", "/CN=portal", *signed.split())
        own.start()
        own.sql("CREATE USER portal")
        own.sql("CREATE DATABASE portal OWNER portal")
        own.configure(f"ssl_ca_file='{own.ca}'\n", rules="hostssl all all 127.0.0.1/32 cert\n")

        url = f"postgres://portal@localhost:{own.port}/portal"
        identity = f"sslcert={certificate}&sslkey={certificate.with_suffix('.key')}"
        assert nodes.start(1, EBL_STORE=f"{url}?sslrootcert={pinned}&{identity}")[0].is_ready()
        # As PostgreSQL's manual signs one: without extensions, which OpenSSL 3.0 writes as version 1.
        for step in [
            "req -new -key client.key -subj /CN=portal -out client.csr",
            "x509 -req -in client.csr -CA ca.crt -CAkey ca.key -set_serial 1 -out client.crt",
        ]:
            own.run("openssl", *step.split())
        assert nodes.start(1, EBL_STORE=f"{url}?sslrootcert={pinned}&{identity}")[0].is_ready()
        assert "invalid peer certificate" in nodes.refusal(EBL_STORE=f"{url}?sslrootcert={other}&{identity}")
        assert "client certificate" in nodes.refusal(EBL_STORE=f"{url}?sslrootcert={pinned}")


def test_a_silent_host_does_not_keep_a_node_from_the_next(nodes):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        store = nodes.store.replace("@", f"@127.0.0.1:{silent.getsockname()[1]},")
        assert nodes.start(1, EBL_STORE=store)[0].is_ready()


def test_a_token_a_grant_and_their_ends_hold_on_the_other_node_at_once(nodes):
    one, other = nodes.start(2)
    ada = one.call("POST", "~/users", json={"username": "ada", "password": PASSWORD})["id"]
    token = bearing(sign_in(other, "ada").json()["token"])
    for _ in range(5):
        assert one.request("GET", "~/users", headers=token).status_code == 403
        grant = other.call("POST", "~/grants", json={"subject": ada, "role": "admin"})["id"]
        assert one.request("GET", "~/users", headers=token).status_code == 200
        other.call("DELETE", f"~/grants/{grant}")
    other.call("DELETE", "/v1/me/session", headers=token)
    assert one.request("GET", "/v1/me", headers=token).status_code == 401


def test_what_a_node_has_cached_gives_way_to_the_other_nodes_next_change(nodes):
    one, other = nodes.start(2)
    acme = "/v1/clients/" + one.call("POST", "/v1/clients", json={"id": "acme", "name": "Acme"})["id"]
    app = one.call("POST", f"{acme}/apps", json={"name": "Robot"})

    def token_status(secret):
        grant = {"grant_type": "client_credentials"}
        return one.request("POST", "/oidc/acme/token", data=grant, auth=(app["id"], secret)).status_code

    for value, layer in enumerate(["/v1", "/v1", acme, acme]):
        other.call("PUT", f"{layer}/config/shop.vat", json={"value": value})
        assert at_once([lambda: one.call("GET", f"{acme}/config/shop.vat")["value"]] * 8) == [value] * 8
    assert token_status(app["secret"]) == 200
    secret = other.call("POST", f"{acme}/apps/{app['id']}/secret")["secret"]
    assert (token_status(app["secret"]), token_status(secret)) == (401, 200)
    other.call("PATCH", acme, json={"status": "suspended"})
    assert token_status(secret) == 401


def test_a_stream_has_the_other_nodes_events_and_resumes_from_its_ids(nodes):
    one, other = nodes.start(2)
    one.call("POST", "~/users", json={"username": "before"})
    last = one.call("GET", "~/events?newest_first=true&limit=1")["items"][0]["id"]
    for number, resume in enumerate([{"Last-Event-ID": last}, {}]):
        headers = {"Accept": "text/event-stream", **resume}
        with other.request("GET", "~/events?pattern=user/created/user", headers=headers, stream=True) as stream:
            user = one.call("POST", "~/users", json={"username": f"after{number}"})
            data = next(line for line in stream.iter_lines(chunk_size=1) if line.startswith(b"data:"))
            assert json.loads(data.removeprefix(b"data:"))["record_id"] == user["id"]


def test_failed_attempts_add_up_across_nodes(nodes):
    started = nodes.start(3)
    statuses = [sign_in(started[turn % 3], "admin", "a wrong guess").status_code for turn in range(7)]
    assert statuses[:5] == [401] * 5 and 429 in statuses[5:]


def test_one_node_sends_the_mail_and_its_link_works_once(nodes):
    [first] = nodes.start(1)
    started = [first, *nodes.start(2)]
    started[2].call("POST", "~/invitations", json={"email": "ada@example.com", "username": "ada"})
    eventually(lambda: first.call("GET", "~/events?pattern=mail/sent/message")["items"])
    [sent] = [file for node in started for file in node.data_dir.glob("mail/*.eml")]
    assert sent.is_relative_to(first.data_dir)

    text = email.message_from_bytes(sent.read_bytes(), policy=email.policy.default).get_body(["plain"]).get_content()
    accept = {"token": re.search(r"token=([\w.-]+)", text)[1], "password": PASSWORD}
    answers = at_once([lambda node=node: node.request("POST", "~/invitations/accept", json=accept) for node in started])
    assert sum(answer.ok for answer in answers) == 1


def test_one_idempotency_key_on_two_nodes_has_one_effect_and_one_answer(nodes):
    started = nodes.start(2)
    for turn in range(10):
        call = {"json": {"username": f"ada{turn}"}, "headers": {"Idempotency-Key": str(turn)}}
        first, second = at_once([lambda node=node, call=call: node.call("POST", "~/users", **call) for node in started])
        assert first == second
    assert len(started[0].call("GET", "~/users")["items"]) == 11

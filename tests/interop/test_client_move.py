"""A client moves from a server on sled to one on PostgreSQL with another key, from the command line."""

import base64
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from conftest import PASSWORD
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from joserfc import jwt
from joserfc.jwk import KeySet
from postgres import SERVER_KEY
from test_postgres import bearing

ACME = "/v1/clients/acme"
PASSPHRASE = "seven herons cross the weir"
CARD = "BEGIN:VCARD\r\nVERSION:4.0\r\nUID:grace\r\nFN:Grace Hopper\r\nEND:VCARD\r\n"


def ebl(server, *words):
    environment = {"EBL_URL": server.url, "EBL_TOKEN": server.token, "EBL_BACKUP_PASSPHRASE": PASSPHRASE}
    return subprocess.check_output([os.environ["EBL_BINARY"], *words], env=environment, text=True, timeout=120)


def code(secret, seconds_ahead=0):
    return TOTP(base64.b32decode(secret), 6, SHA1(), 30).generate(time.time() + seconds_ahead).decode()


def sign_in(server, **more):
    return server.request("POST", f"{ACME}/sessions", json={"username": "ada", "password": PASSWORD, **more})


def subject_of_app(server, app):
    """The `sub` of a token that the app gets with its secret, checked against that server's keys."""
    grant = {"data": {"grant_type": "client_credentials"}, "auth": (app["id"], app["secret"])}
    token = server.call("POST", "/oidc/acme/token", **grant)["access_token"]
    return jwt.decode(token, KeySet.import_key_set(server.call("GET", "/oidc/acme/jwks"))).claims["sub"]


def write_until(stop, node):
    written = 0
    while not stop.is_set():
        node.call("POST", "~/users", json={"username": f"bystander{written}"})
        written += 1
    return written


def test_a_user_signs_in_after_the_move_with_their_password_and_code(server, nodes, tmp_path):
    server.call("POST", "/v1/clients", json={"id": "acme", "name": "Acme"})
    ada = server.call("POST", f"{ACME}/users", json={"username": "ada", "password": PASSWORD})["id"]
    server.call("POST", f"{ACME}/grants", json={"subject": ada, "role": "admin"})
    server.call("POST", f"{ACME}/grants", json={"subject": server.call("GET", "/v1/me")["id"], "role": "viewer"})
    app = server.call("POST", f"{ACME}/apps", json={"name": "Shop"})
    server.call("PUT", f"{ACME}/config/shop.api_key", json={"value": "s3cret", "secret": True})
    book = server.call("POST", f"{ACME}/books", json={"name": "Customers"})["id"]
    server.call("POST", f"{ACME}/books/{book}/import", data=CARD)
    as_ada = bearing(sign_in(server).json()["token"])
    secret = server.call("POST", "/v1/me/totp", json={"password": PASSWORD}, headers=as_ada)["secret"]
    recovery = server.call("POST", "/v1/me/totp/confirm", json={"code": code(secret)}, headers=as_ada)
    history = [event["address"] for event in server.all_of(f"{ACME}/events")]

    one, other = nodes.start(2)
    assert (server.data_dir / "secret.key").read_text().strip() != SERVER_KEY
    ebl(server, "backup", tmp_path / "acme.backup", "--client", "acme")
    with ThreadPoolExecutor() as threads:
        stop = Event()
        writer = threads.submit(write_until, stop, other)
        try:
            report = ebl(one, "restore", tmp_path / "acme.backup", "--client", "acme")
        finally:
            stop.set()
    assert len(list(one.all_of("~/users"))) == 1 + writer.result() > 1
    assert "Not carried, 1 of authz/grant" in report

    assert other.request("GET", "/v1/me", headers=as_ada).status_code == 401
    assert sign_in(other).json()["code"] == "mfa_required"
    # A code is taken once, and the present one has confirmed the factor.
    as_ada = bearing(sign_in(other, code=code(secret, 30)).json()["token"])
    assert other.call("GET", "/v1/me", headers=as_ada)["id"] == ada
    assert sign_in(other, code=recovery["recovery_codes"][0]).ok
    assert subject_of_app(other, app) == subject_of_app(server, app) == app["id"]

    assert other.call("POST", f"{ACME}/config/shop.api_key/reveal", headers=as_ada)["value"] == "s3cret"
    assert len(other.call("GET", f"{ACME}/books/{book}/contacts?q=hop", headers=as_ada)["items"]) == 1
    assert [event["address"] for event in other.all_of(f"{ACME}/events")][: len(history)] == history

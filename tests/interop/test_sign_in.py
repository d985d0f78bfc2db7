"""Sign-in against other people's code: Authlib, an SMTP server, and hashes made elsewhere."""

import base64
import contextlib
import email
import email.policy
import hashlib
import queue
import re
import socket
import ssl
import time

import argon2
import bcrypt
import pytest
import requests
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from authlib.integrations.requests_client import OAuth2Session, OAuthError
from joserfc import jwk, jwt

PASSWORD = "crème brûlée for two"


def pbkdf2(digest, salt):
    return hashlib.pbkdf2_hmac(digest, PASSWORD.encode(), salt, 60_000)


def b64(data):
    return base64.b64encode(data).decode()


SALT = b"\xfb\xef\xbe sixteen byte"
HASHES = {
    "bcrypt": lambda: bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(10)).decode(),
    "bcrypt-2a": lambda: bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4, b"2a")).decode(),
    "argon2id": lambda: argon2.PasswordHasher().hash(PASSWORD),
    "argon2i": lambda: argon2.PasswordHasher(memory_cost=512, hash_len=16, type=argon2.Type.I).hash(PASSWORD),
    "django": lambda: f"pbkdf2_sha256$60000$salt${b64(pbkdf2('sha256', b'salt'))}",
    "werkzeug": lambda: f"pbkdf2:sha256:60000$salt${pbkdf2('sha256', b'salt').hex()}",
    "phc": lambda: f"$pbkdf2-sha256$i=60000,l=32${b64(SALT).rstrip('=')}${b64(pbkdf2('sha256', SALT)).rstrip('=')}",
    "passlib": lambda: f"$pbkdf2-sha512$60000${b64(SALT)}${b64(pbkdf2('sha512', SALT))}".replace("+", "."),
}


def sign_in(server, username, password):
    return server.request("POST", "~/sessions", json={"username": username, "password": password}).status_code


def test_hashes_made_elsewhere_sign_in_and_are_replaced(server):
    for name, make in HASHES.items():
        server.call("POST", "~/users", json={"username": name, "password_hash": make()})
        attempts = [PASSWORD + "!", PASSWORD, PASSWORD]
        assert [sign_in(server, name, password) for password in attempts] == [401, 201, 201], name
    assert len(server.call("GET", "~/events?pattern=authn/rehashed/password")["items"]) == len(HASHES)


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_authlib_gets_and_verifies_a_client_credentials_token(server, method):
    app = server.call("POST", "~/apps", json={"name": "Reports"})
    server.call("POST", "~/grants", json={"subject": app["id"], "role": "viewer"})
    issuer = server.call("GET", "/oidc/system/.well-known/openid-configuration")
    client = OAuth2Session(app["id"], app["secret"], token_endpoint_auth_method=method, scope="roles")
    client.trust_env = False
    token = client.fetch_token(issuer["token_endpoint"], grant_type="client_credentials")["access_token"]

    keys = jwk.KeySet.import_key_set(client.get(issuer["jwks_uri"]).json())
    decoded = jwt.decode(token, keys, algorithms=["ES256"])
    expected = {"iss": issuer["issuer"], "aud": app["id"], "sub": app["id"], "client_id": app["id"]}
    options = {name: {"essential": True, "value": value} for name, value in expected.items()}
    jwt.JWTClaimsRegistry(exp={"essential": True}, jti={"essential": True}, **options).validate(decoded.claims)
    assert (decoded.header["typ"], decoded.claims["roles"]) == ("at+jwt", ["viewer"])
    assert client.get(f"{server.url}/v1/clients/system/users").status_code == 200

    assert client.introspect_token(issuer["introspection_endpoint"], token=token).json()["active"]
    assert client.revoke_token(issuer["revocation_endpoint"], token=token).status_code == 200
    assert client.get(f"{server.url}/v1/clients/system/users").status_code == 401
    client.client_secret = "wrong"
    with pytest.raises(OAuthError, match="invalid_client"):
        client.fetch_token(issuer["token_endpoint"], grant_type="client_credentials")


class Inbox(queue.Queue):
    async def handle_DATA(self, _server, _session, envelope):
        self.put(envelope)
        return "250 OK"


@pytest.fixture
def start_smtp():
    with contextlib.ExitStack() as servers:

        def start(**options):
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            controller = Controller(Inbox(), hostname="127.0.0.1", port=port, **options)
            controller.start()
            servers.callback(controller.stop)
            return controller

        yield start


@pytest.mark.parametrize("is_trusted", [True, False])
def test_mail_goes_by_starttls_with_a_password_only_to_a_trusted_server(start_server, start_smtp, tmp_path, is_trusted):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "roots.pem")
    smtp = start_smtp(
        tls_context=context,
        require_starttls=True,
        auth_required=True,
        authenticator=lambda *given: AuthResult(success=tuple(given[-1]) == (b"ebl", b"p@ss")),
    )
    url = f"smtp://ebl:p%40ss@127.0.0.1:{smtp.port}?tls=required"
    server = start_server(EBL_SMTP_URL=url, SSL_CERT_FILE=str(tmp_path / "roots.pem"))
    server.call("POST", "~/invitations", json={"email": "zoe@example.com"})
    if is_trusted:
        assert smtp.handler.get(timeout=120).rcpt_tos == ["zoe@example.com"]
    else:
        deadline = time.monotonic() + 120
        while not (error := server.call("GET", "~/mail")["items"][0]["last_error"]):
            assert time.monotonic() < deadline, "the mail was never tried"
            time.sleep(0.05)
        assert "certificate" in error and smtp.handler.empty()


def test_a_reset_mail_arrives_by_smtp_and_its_link_works_once(start_server, start_smtp):
    smtp = start_smtp()
    server = start_server(f"--smtp-url=smtp://127.0.0.1:{smtp.port}", "--mail-from=id@example.com")
    server.call("PATCH", "~", json={"name": "Müller & Söhne"})
    user = {"username": "zoe", "display_name": "Zoë", "email": "zoe@example.com", "password": PASSWORD}
    server.call("POST", "~/users", json=user)
    server.call("POST", "~/password-resets", json={"username": "zoe@example.com"})

    envelope = smtp.handler.get(timeout=120)
    assert (envelope.mail_from, envelope.rcpt_tos) == ("id@example.com", ["zoe@example.com"])
    mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert mail["Subject"] == "Reset your password for Müller & Söhne"
    assert mail["From"].addresses[0].display_name == "Müller & Söhne"
    assert mail["Date"] and mail["Message-ID"] and mail.get_content().startswith("Hello Zoë,")
    link = re.search(r"http\S+", mail.get_content())[0]

    browser = requests.Session()
    browser.trust_env = False
    csrf = re.search(r'name="csrf" value="(\w+)"', browser.get(link).text)[1]
    assert browser.post(link, {"csrf": csrf, "password": "quince hedge at dawn"}).status_code == 200
    assert browser.post(link, {"csrf": csrf, "password": "medlar grove at noon"}).status_code == 400
    attempts = [PASSWORD, "medlar grove at noon", "quince hedge at dawn"]
    assert [sign_in(server, "zoe", password) for password in attempts] == [401, 401, 201]
    assert not (server.data_dir / "mail").exists()

"""EBL behind a real nginx: with its defaults, and with the site that EBL ships."""

import contextlib
import socket
import subprocess

import pytest
import trustme
from cluster import ROOT
from conftest import events_of
from postgres import eventually, free_port


@pytest.fixture
def start_nginx(tmp_path):
    """Runs nginx with one site on `port`, and with all that it writes in the test's folder."""
    with contextlib.ExitStack() as servers:

        def start(site, port):
            kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            paths = "".join(f"{kind}_temp_path {tmp_path / kind};" for kind in kinds)
            own = f"daemon off; master_process off; pid {tmp_path / 'pid'}; events {{}}"
            (tmp_path / "nginx.conf").write_text(f"{own} http {{ access_log off; {paths}\n{site}\n}}")
            nginx = subprocess.Popen(["/usr/sbin/nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf"])
            servers.enter_context(nginx)
            servers.callback(nginx.kill)

            def is_listening():
                assert nginx.poll() is None, "nginx did not start"
                with socket.socket() as probe:
                    return probe.connect_ex(("127.0.0.1", port)) == 0

            eventually(is_listening)

        yield start


def assert_an_event_arrives(server):
    headers = {"Accept": "text/event-stream"}
    with server.http.get(f"{server.url}/v1/events?pattern=user/*/user", headers=headers, stream=True, timeout=10) as it:
        user = server.call("POST", "~/users", json={"username": "ada"})
        assert next(events_of(it))["record_id"] == user["id"]


def test_a_stream_passes_through_nginx_with_its_defaults(server, start_nginx):
    port = free_port()
    start_nginx(f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {server.url}; }} }}", port)
    server.url = f"http://127.0.0.1:{port}"
    assert_an_event_arrives(server)


def test_the_shipped_site_carries_streams_and_large_imports(start_server, start_nginx, tmp_path):
    port, authority = free_port(), trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "fullchain.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    server = start_server(f"--public-url=https://127.0.0.1:{port}", "--trusted-proxy=127.0.0.1")
    site = (ROOT / "deploy/nginx.conf").read_text().replace("/etc/ssl/ebl", str(tmp_path))
    start_nginx(site.replace("443", f"127.0.0.1:{port}").replace("http://127.0.0.1:8080", server.url), port)
    server.url, server.http.verify = f"https://127.0.0.1:{port}", str(tmp_path / "ca.pem")

    assert_an_event_arrives(server)
    book = server.call("POST", "~/books", json={"name": "All"})["id"]
    cards = [f"BEGIN:VCARD\r\nVERSION:3.0\r\nFN:Ada {n}\r\nNOTE:{'x' * 50_000}\r\nEND:VCARD\r\n" for n in range(30)]
    upload = {"data": "".join(cards), "headers": {"Content-Type": "text/vcard"}}
    assert server.call("POST", f"~/books/{book}/import", **upload)["created"] == 30

"""What an operator's own tools make of the server: OpenSSL, Prometheus and systemd."""

import os
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
import requests
from conftest import PASSWORD
from prometheus_client.parser import text_string_to_metric_families


def certify(folder, name):
    files = {part: folder / f"{name}-{part}.pem" for part in ("cert", "key")}
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request, *names, "-out", files["cert"], "-keyout", files["key"]], check=True, capture_output=True)
    return files


def serve(folder, cert, key):
    flags = ["--listen=127.0.0.1:0", f"--data-dir={folder}/data", f"--tls-cert={cert}", f"--tls-key={key}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = {"EBL_ADMIN_PASSWORD": PASSWORD, "EBL_REQUEST_TIMEOUT": "3s"}
    return subprocess.Popen([os.environ["EBL_BINARY"], "serve", *flags], env=environment, **pipes)


def test_https_is_served_and_sighup_renews_the_certificate(tmp_path):
    files, renewed = certify(tmp_path, "old"), certify(tmp_path, "new")
    old = files["cert"].read_text()
    with serve(tmp_path, **files) as process:

        def hang_up(expected):
            process.send_signal(signal.SIGHUP)
            assert expected in next(line for line in process.stderr if "certificate" in line)

        try:
            url = process.stdout.readline().split()[-1]
            address = ("127.0.0.1", int(url.rpartition(":")[2]))
            discovery = requests.get(
                f"{url}/oidc/system/.well-known/openid-configuration", verify=files["cert"], timeout=60
            )
            assert discovery.json()["issuer"] == f"https://127.0.0.1:{address[1]}/oidc/system"
            assert "max-age" in discovery.headers["strict-transport-security"]
            with socket.create_connection(address, timeout=60) as silent:
                assert silent.recv(1) == b"", "a handshake that never starts is given up"

            files["cert"].write_text(renewed["cert"].read_text())
            hang_up("the old certificate stays")
            assert ssl.get_server_certificate(address) == old
            files["key"].write_text(renewed["key"].read_text())
            hang_up("read again")
            assert requests.get(f"{url}/readyz", verify=renewed["cert"], timeout=60).ok
        finally:
            process.terminate()


@pytest.mark.parametrize(
    ("cert", "key", "advice"),
    [("a-key", "a-key", "--tls-cert: cannot"), ("a-cert", "none", "--tls-key: cannot"), ("a-cert", "b-key", "pair")],
)
def test_an_unusable_certificate_stops_the_start(tmp_path, cert, key, advice):
    certify(tmp_path, "a"), certify(tmp_path, "b")
    process = serve(tmp_path, tmp_path / f"{cert}.pem", tmp_path / f"{key}.pem")
    assert advice in process.communicate(timeout=60)[1]
    assert process.returncode == 1


def test_prometheus_reads_the_metrics(server):
    server.request("GET", "~/users/nobody")
    families = {
        family.name: family for family in text_string_to_metric_families(server.request("GET", "/metrics").text)
    }
    assert all(family.type != "unknown" and family.documentation for family in families.values())
    series = [(sample.name, *sample.labels.items()) for family in families.values() for sample in family.samples]
    assert len(series) == len(set(series))
    errors = [(sample.labels, sample.value) for sample in families["ebl_call_errors"].samples]
    assert ({"address": "user/get/user", "kind": "not_found"}, 1) in errors


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = (Path(__file__).parents[2] / "deploy/ebl.service").read_text()
    (tmp_path / "ebl.service").write_text(unit.replace("/usr/local/bin/ebl", os.environ["EBL_BINARY"]))
    verdict = subprocess.run(
        ["systemd-analyze", "verify", tmp_path / "ebl.service"], capture_output=True, text=True, check=False
    )
    assert (verdict.returncode, verdict.stderr) == (0, "")

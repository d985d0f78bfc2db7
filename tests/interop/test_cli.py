"""The command line on a real terminal, in bash, and through TLS."""

import base64
import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from contextlib import contextmanager

import pytest
import trustme
from conftest import PASSWORD
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

EBL = os.environ["EBL_BINARY"]
PATIENCE = 120


class Terminal:
    """Runs `ebl` with a pseudo-terminal as its stdin, stdout and stderr."""

    def __init__(self, environment, *words):
        self.screen = ""
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
        self.process = subprocess.Popen([EBL, *words], env=environment, stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)

    def read(self):
        assert select.select([self.master], [], [], PATIENCE)[0], self.screen
        try:
            self.screen += os.read(self.master, 1 << 16).decode(errors="replace")
        except OSError:
            return False
        return True

    def answer(self, prompt, answer):
        while prompt not in self.screen:
            assert self.read(), self.screen
        deadline = time.monotonic() + PATIENCE
        while termios.tcgetattr(self.master)[3] & termios.ECHO:
            assert time.monotonic() < deadline, "the echo stays on"
            time.sleep(0.01)
        os.write(self.master, f"{answer}\n".encode())

    def finish(self):
        while self.read():
            pass
        assert termios.tcgetattr(self.master)[3] & termios.ECHO
        os.close(self.master)
        assert self.process.wait() == 0, self.screen
        return self.screen


@pytest.fixture
def environment(tmp_path):
    return {"HOME": str(tmp_path), "TERM": "xterm"}


def run(environment, *words, stdin=""):
    options = {"env": environment, "input": stdin, "capture_output": True, "text": True, "timeout": PATIENCE}
    return subprocess.run([EBL, *words], check=False, **options)


def totp(key):
    return TOTP(base64.b32decode(key), 6, SHA1(), 30).generate(time.time()).decode()


def test_login_asks_without_echo_and_sets_up_a_second_factor(server, environment):
    server.call("POST", "/v1/clients", json={"id": "acme", "name": "Acme"})
    server.call("POST", "/v1/clients/acme/users", json={"username": "admin", "password": PASSWORD})
    server.call("PUT", "/v1/clients/acme/config/ebl.authn.require_totp", json={"value": True})
    terminal = Terminal(environment, "login", "--url", server.url, "--client", "acme")
    terminal.answer("Enter the password of admin", PASSWORD)
    while "Enter the code" not in terminal.screen:
        assert terminal.read(), terminal.screen
    terminal.answer("Enter the code", totp(re.search(r"this key:\s+(\w+)", terminal.screen)[1]))
    screen = terminal.finish()
    assert "recovery codes" in screen and "Signed in" in screen
    assert PASSWORD not in screen
    assert json.loads(run(environment, "call", "authn/get/totp").stdout)["enabled"]


def test_transfers_show_a_bar_on_a_terminal_alone(server, environment, tmp_path):
    environment |= {"EBL_URL": server.url, "EBL_TOKEN": server.token}
    cards, back = tmp_path / "cards.vcf", tmp_path / "back.vcf"
    cards.write_text("".join(f"BEGIN:VCARD\nVERSION:3.0\nFN:Person {n}\nEND:VCARD\n" for n in range(500)))
    screen = Terminal(environment, "import", cards).finish()
    assert re.search(r"[█░]{20}.* left", screen), screen
    assert "500 created" in screen
    assert re.search(r"B at .*B/s", Terminal(environment, "export", back).finish())
    assert back.read_text().count("BEGIN:VCARD") == 500
    assert "B/s" not in Terminal(environment, "export").finish()
    assert run(environment, "import", cards).stderr == run(environment, "export").stderr == ""


@pytest.mark.parametrize("name", ["ebl", "my-portal"])
def test_bash_completes_commands_flags_and_addresses(environment, tmp_path, name):
    program = tmp_path / name
    program.symlink_to(EBL)

    def complete(*words):
        script = """source <("$0" completions bash); COMP_WORDS=("$0" "$@") COMP_CWORD=$#
            $(complete -p | grep -Po '(?<=-F )[^ ]+') "$0" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
        return subprocess.check_output(["bash", "-c", script, program, *words], env=environment, text=True).split()

    assert complete("imp") == ["import", "import-realm"]
    assert complete("apply", "--dry") == ["--dry-run"]
    assert complete("call", "user/list/u") == ["user/list/user"]


@contextmanager
def tls_server(folder, cert, key):
    serve = [EBL, "serve", "--listen=127.0.0.1:0", f"--tls-cert={cert}", f"--tls-key={key}"]
    variables = {"EBL_ADMIN_PASSWORD": PASSWORD}
    with subprocess.Popen(serve, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def test_a_private_ca_is_named_once(environment, tmp_path):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with tls_server(tmp_path, "server.pem", "server.pem") as url:
        login = ["login", "--url", url]
        assert "name its CA with --ca-cert" in run(environment, *login, stdin=PASSWORD).stderr
        plain = ["login", "--url", url.replace("https:", "http:")]
        assert "give --url with https://" in run(environment, *plain, stdin=PASSWORD).stderr
        assert run(environment, *login, f"--ca-cert={tmp_path}/ca.pem", stdin=PASSWORD).returncode == 0
        assert json.loads(run(environment, "call", "authn/get/identity").stdout)["client"] == "system"


def test_a_self_signed_certificate_works_or_says_how_to_make_one(environment, tmp_path):
    def login(*extensions):
        make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
        added = [f"-addext={it}" for it in ("subjectAltName=IP:127.0.0.1", *extensions)]
        subprocess.run([*make.split(), *added], cwd=tmp_path, check=True, capture_output=True)
        with tls_server(tmp_path, "cert.pem", "key.pem") as url:
            return run(environment, "login", "--url", url, f"--ca-cert={tmp_path}/cert.pem", stdin=PASSWORD)

    assert "-addext basicConstraints=CA:FALSE" in login().stderr
    assert login("basicConstraints=CA:FALSE").returncode == 0

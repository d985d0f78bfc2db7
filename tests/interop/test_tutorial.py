"""Follows docs/tutorial.md block by block, and signs in to its app as a browser would."""

import contextlib
import html
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin

import requests
from postgres import free_port

ROOT = Path(__file__).parents[2]
EBL = Path(os.environ["EBL_BINARY"])
FILES = {"rs": "src/main.rs", "python": "app.py"}

# What would build or download takes what this run has built and installed.
STAND_INS = f"""
cargo() {{
    case $1 in
    install) mkdir -p "$HOME/bin" && ln -s {EBL} "$HOME/bin/ebl" ;;
    run) diff src/main.rs <(tail -n +3 {ROOT}/examples/notes.rs) && exec {EBL.parent}/examples/notes "${{@:3}}" ;;
    *) command cargo --offline --quiet "$@" ;;
    esac
}}
python3() {{
    mkdir -p .venv/bin && ln -s {Path(sys.executable).with_name("flask")} .venv/bin
    printf '#!/bin/sh\\nexec {sys.executable} -m pip "$@" --no-index --quiet' >.venv/bin/pip && chmod +x .venv/bin/pip
}}
"""


def in_own_terminal(command, port):
    """It takes the place of what has listened on its port until then."""
    return f"""
    if [[ -v on_{port} ]]; then kill $on_{port} && wait $on_{port}; fi
    {command} >&2 &
    on_{port}=$!
    curl --silent --retry 60 --retry-connrefused --retry-delay 1 --output /dev/null http://127.0.0.1:{port}/readyz
    """


def script_of(blocks, ebl_port, app_port):
    for language, text in blocks:
        if language in FILES:
            yield f"printf %s {shlex.quote(text)} >{FILES[language]}"
        elif language == "sh" and re.search(r"serve$|flask run", text):
            yield in_own_terminal(text.strip(), app_port if "flask" in text else ebl_port)
        elif language == "sh":
            yield text


@contextlib.contextmanager
def following(script, home, ebl_port):
    """What the script prints. Its servers run until the end of the block."""
    clone = home / "ebl"
    clone.mkdir()
    for entry in ROOT.iterdir():
        (clone / entry.name).symlink_to(entry)
    environment = {
        "HOME": str(home),
        "PATH": f"{home}/bin:{os.environ['PATH']}",
        "CARGO_HOME": os.environ.get("CARGO_HOME", Path.home() / ".cargo"),
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", Path.home() / ".rustup"),
        "EBL_LISTEN": f"127.0.0.1:{ebl_port}",
        "EBL_URL": f"http://127.0.0.1:{ebl_port}",
    }
    command = ["bash", "-eo", "pipefail", "-c", f"{STAND_INS}\n{script}\necho finished; exec >&2; wait"]
    options = {"cwd": clone, "env": environment, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, **options) as shell:
        try:
            yield shell.stdout.read()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)


def submit(browser, page, **fields):
    form = re.search(r"<form([^>]*)>(.*?)</form>", page.text, re.DOTALL)
    action = re.search(r'action="([^"]*)"', form[1])
    hidden = re.findall(r'type="hidden" name="([^"]*)" value="([^"]*)"', form[2])
    data = {name: html.unescape(value) for name, value in hidden} | fields
    return browser.post(urljoin(page.url, html.unescape(action[1]) if action else ""), data, timeout=60)


def test_the_tutorial_builds_a_portal(tmp_path):
    ebl_port, app_port = free_port(), free_port()
    page = (ROOT / "docs/tutorial.md").read_text()
    page = re.sub(r"8080|5000", lambda port: str(ebl_port if port[0] == "8080" else app_port), page)
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    with following("\n".join(script_of(blocks, ebl_port, app_port)), tmp_path, ebl_port) as printed:
        assert printed.endswith("finished\n")
        promised = [text for language, text in blocks if language == "text"]
        assert promised and all(text in printed for text in promised), printed

        browser = requests.Session()
        browser.trust_env = False
        sign_in = browser.get(f"http://127.0.0.1:{app_port}", timeout=60)
        assert "Acme Ltd" in sign_in.text
        notes = submit(browser, sign_in, username="ada", password="tea and difference engines")
        assert "Notes of ada" in notes.text and "<p>Order more tea</p>" in notes.text
        assert "<p>Order more tea</p><p>Buy &lt;cups&gt;</p>" in submit(browser, notes, text="Buy <cups>").text

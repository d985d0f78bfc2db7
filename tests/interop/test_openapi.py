"""Outside tools read the served document: a validator, a client generator and a fuzzer."""

import http.server
import importlib
import os
import subprocess
import threading
from pathlib import Path

import openapi_spec_validator
import pytest

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_the_document_is_valid(server):
    openapi_spec_validator.validate(server.call("GET", "/openapi.json"))


def test_a_generated_client_signs_in_and_creates_a_user(server, tmp_path, monkeypatch):
    generate = ["openapi-python-client", "generate", f"--url={server.url}/openapi.json", "--meta=none"]
    subprocess.run([*generate, f"--output-path={tmp_path}/ebl_client"], check=True)
    monkeypatch.syspath_prepend(tmp_path)
    ebl, models, sign_in, create_user = (
        importlib.import_module(f"ebl_client{name}")
        for name in ["", ".models", ".api.authn.authn_create_session", ".api.user.user_create_user"]
    )

    login = models.AuthnCreateSessionBody(username="admin", password=server.password)
    session = sign_in.sync("system", client=ebl.Client(server.url), body=login)
    admin = ebl.AuthenticatedClient(server.url, token=session.token)
    user = create_user.sync("system", client=admin, body=models.UserCreateUserBody(username="ada"))
    assert server.call("GET", f"~/users/{user.id}")["username"] == user.username == "ada"


@pytest.fixture
def sink():
    """Where every webhook is aimed."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response_only(204)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever).start()
        yield f"http://127.0.0.1:{listener.server_port}/"
        listener.shutdown()


def endless(document):
    """The operations that answer only with a live stream."""
    operations = (operation for path in document["paths"].values() for operation in path.values())
    return [
        operation["operationId"]
        for operation in operations
        if list(operation["responses"].get("200", {}).get("content", [])) == ["text/event-stream"]
    ]


def test_schemathesis_finds_no_5xx_and_no_answer_that_breaks_the_schema(server, sink, tmp_path):
    """Mail goes to files in the data folder. EBL_TEST_SEED and EBL_TEST_EXAMPLES make it another or a longer run."""
    server.call("PUT", "/v1/config/ebl.webhook.allowed_networks", json={"value": ["127.0.0.1/32"]})
    command = [
        *["schemathesis", "run", f"{server.url}/openapi.json", f"--url={server.url}", f"--checks={CHECKS}"],
        *["--phases=examples,fuzzing", "--suppress-health-check=all", "--warnings=off", "--max-redirects=0"],
        *["--generation-database=none", "--generation-with-security-parameters=false", "--no-shrink"],
        f"--seed={os.environ.get('EBL_TEST_SEED', '1')}",
        f"--max-examples={os.environ.get('EBL_TEST_EXAMPLES', '20')}",
        *[f"--exclude-operation-id={name}" for name in endless(server.call("GET", "/openapi.json"))],
    ]
    hooks = {"SCHEMATHESIS_HOOKS": "schemathesis_hooks", "PYTHONPATH": str(Path(__file__).parent)}
    environment = os.environ | hooks | {"FUZZED_URL": server.url, "FUZZED_SINK": sink}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    # Had it lost its rights halfway, it would have found nothing.
    responses = {
        line.split('"')[1]: int(line.split()[1])
        for line in server.request("GET", "/metrics").text.splitlines()
        if line.startswith("ebl_http_responses_total")
    }
    print(responses)
    assert responses["200"] > 2 * (responses.get("401", 0) + responses.get("403", 0)), responses

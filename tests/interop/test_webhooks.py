"""The Standard Webhooks library accepts what EBL signs."""

import http.server
import queue
import threading

import pytest
from standardwebhooks.webhooks import Webhook, WebhookVerificationError


@pytest.fixture
def endpoint():
    received = queue.Queue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.put((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever).start()
        yield f"http://127.0.0.1:{listener.server_port}/", received
        listener.shutdown()


def test_a_delivery_verifies_and_a_changed_one_does_not(server, endpoint):
    url, received = endpoint
    server.call("PUT", "/v1/config/ebl.webhook.allowed_networks", json={"value": ["127.0.0.1/32"]})
    secret = server.call("POST", "~/webhooks", json={"url": url, "pattern": "user/created/user"})["secret"]
    user = server.call("POST", "~/users", json={"username": "zoë"})

    body, headers = received.get(timeout=60)
    event = Webhook(secret).verify(body, headers)
    assert (event["address"], event["resource"]) == ("user/created/user", f"users/{user['id']}")
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(body.replace(b"created", b"deleted"), headers)

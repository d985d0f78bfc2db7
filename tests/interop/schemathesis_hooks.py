"""Steers schemathesis: towards things that exist, and away from its own credentials and from other hosts."""

import functools
import itertools
import os
import re

import schemathesis
from conftest import PASSWORD, Server

server = Server(os.environ["FUZZED_URL"], data_dir=None, process=None)
turns = itertools.count()
numbers = itertools.count()

# These end the credential that calls them, so they are given a spare one.
SIGNING_OUT = {"authn_delete_session", "authn_clear_session", "authn_end_session"}


@functools.cache
def world(operation):
    """A client of the operation's own with one thing of each kind, by the path segment before its id."""
    client = f"c{next(numbers)}"
    root = f"/v1/clients/{client}"
    ids = {"clients": client, "roles": "clerk", "config": "shop.currency"}
    server.call("POST", "/v1/clients", json={"id": client, "name": operation})

    def create(path, **body):
        ids[path.rpartition("/")[2]] = server.call("POST", f"{root}/{path}", json=body)["id"]

    create("users", username="ada", email="ada@example.com")
    create("apps", name="Shop")
    create("groups", name="Staff")
    create("books", name="Customers")
    create(f"books/{ids['books']}/contacts", full_name="Grace Hopper", emails=[{"value": "grace@example.com"}])
    server.call("PUT", f"{root}/roles/clerk", json={"permissions": ["address/*/*"]})
    server.call("PUT", f"{root}/config/shop.currency", json={"value": "CHF"})
    create("grants", subject=ids["users"], role="clerk")
    if "/webhooks/" in operation:
        create("webhooks", url=os.environ["FUZZED_SINK"], pattern="user/*/*")
    return ids | {"members": ids["users"], "subjects": ids["users"]}


@functools.cache
def spare_token(operation):
    root, login = f"/v1/clients/{world(operation)['clients']}", {"username": "spare", "password": PASSWORD}
    server.call("POST", f"{root}/users", json=login)
    return server.call("POST", f"{root}/sessions", json=login)["token"]


@schemathesis.hook
def before_call(context, case, kwargs):
    operation = case.operation
    ids = world(operation.label)
    is_aimed = next(turns) % 4 > 0
    for before, name in re.findall(r"([^/]+)/\{(\w+)\}", operation.path):
        # `system` holds the caller and its grant.
        if before in ids and (is_aimed or (before == "clients" and case.path_parameters.get(name) == "system")):
            case.path_parameters[name] = ids[before]
    if isinstance(case.body, dict):
        # A webhook's URL is the only address that the server would call.
        if isinstance(case.body.get("url"), str):
            case.body["url"] = os.environ["FUZZED_SINK"]
        if is_aimed:
            case.body |= {
                name: ids[kind] for name, kind in [("subject", "users"), ("book", "books")] if name in case.body
            }
        case.body.pop("live", None)
    # A live stream has no end.
    if case.query:
        case.query.pop("live", None)
    is_spare = operation.definition.raw["operationId"] in SIGNING_OUT
    case.headers["Authorization"] = f"Bearer {spare_token(operation.label) if is_spare else server.token}"

"""Permission checks in one client whose users have ten narrowed grants each. Half are allowed."""

import json
import random
from collections.abc import Iterator
from functools import partial

from .portal import Portal, portal
from .programs import folder, serving
from .report import Row, compare, in_turns
from .web import Request, api


def prepare(ebl: Portal, grants: int) -> tuple[list[str], list[Request]]:
    """The users, and questions about them of which the first ten in each twenty are allowed."""
    [client] = ebl.add_clients(1)
    askers = ebl.add_members([client], 10, ["authz/check/permission"])
    users = ebl.import_users(client, grants // 10)
    ebl.call("PUT", f"{client}/roles/clerk", {"permissions": ["shop/get/order", "shop/refund/order"]})
    given = ({"subject": user, "role": "clerk", "resource": f"shops/{n}"} for n in range(10) for user in users)
    ebl.all(ebl.as_admin("POST", f"{client}/grants", grant) for grant in given)

    pick = random.Random(1)

    def check(shop: int) -> Request:
        question = {"subject": pick.choice(users), "permission": "shop/refund/order", "resource": f"shops/{shop}"}
        return api("POST", f"{client}/checks", question, pick.choice(askers).token)

    return users, [check(n % 20) for n in range(30_000)]


def cedar_entities(users: list[str]) -> str:
    shops = [{"__entity": {"type": "Path", "id": f"shops/{n}"}} for n in range(10)]
    return json.dumps(
        [{"uid": {"type": "User", "id": it}, "attrs": {"clerk_of": shops}, "parents": []} for it in users]
    )


def measure() -> Iterator[Row]:
    with portal() as large, portal() as small, serving("native axum {port}") as axum, folder() as files:
        (users, of_many), (_, of_few) = prepare(large, 100_000), prepare(small, 1000)
        (files / "entities.json").write_text(cedar_entities(users))
        with serving(f"cedar {{port}} {files}/entities.json") as cedar:
            turns = [(large, of_many), (small, of_few), (cedar, of_many), (axum, of_many)]
            for site, checks in turns[:3]:
                if [site.json(check)["allowed"] for check in checks[:20]] != [True] * 10 + [False] * 10:
                    raise RuntimeError("the checks give wrong answers")
            own, *others = in_turns(*(partial(site.rate, checks) for site, checks in turns))
    for peer, theirs in zip(["with 1,000", "Cedar", "bare axum"], others, strict=True):
        yield compare("Permission check, 100,000 grants", own, peer, theirs)

"""Permission checks in one client whose users have ten narrowed grants each. Half are allowed."""

import random
from collections.abc import Iterator

from .portal import Portal, portal
from .programs import serving
from .report import Row, compare, in_turns
from .web import Request, api


def prepare(ebl: Portal, grants: int) -> list[Request]:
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

    if [ebl.json(check(shop))["allowed"] for shop in (9, 10)] != [True, False]:
        raise RuntimeError("the checks give wrong answers")
    return [check(n % 20) for n in range(30_000)]


def measure() -> Iterator[Row]:
    with portal() as large, portal() as small, serving("native axum {port}") as axum:
        of_many, of_few = prepare(large, 100_000), prepare(small, 1000)
        own, with_few, bare = in_turns(
            lambda: large.rate(of_many), lambda: small.rate(of_few), lambda: axum.rate(of_many)
        )
    yield compare("Permission check, 100,000 grants", own, "with 1,000", with_few, 0.8)
    yield compare("Permission check, 100,000 grants", own, "bare axum", bare, 0.5)

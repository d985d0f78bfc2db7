"""Keyed processors on several nodes, with the checkerboard example."""

import os
import signal
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from postgres import eventually

SQUARES = [file + rank for file in "abcdefgh" for rank in "12345678"]


def start(cluster, count, *flags):
    return cluster.start(count, *flags, binary=Path(os.environ["EBL_BINARY"]).parent / "examples/checkerboard")


def visit(node, square, **options):
    return node.request("POST", f"~/squares/{square}/visits", json=options)


def whole_board(nodes):
    """Each node's part, if every square has exactly one processor."""
    parts = [node.call("GET", "~/squares") for node in nodes]
    return sorted(item["square"] for part in parts for item in part["items"]) == SQUARES and parts


def shards_of(part):
    return {zlib.crc32(f"system/{item['square']}".encode()) >> 26 for item in part["items"]}


def visits_on(parts):
    return {item["square"]: item["visits"] for part in parts for item in part["items"]}


def test_eight_nodes_share_the_board_and_take_over_from_one_that_dies(cluster):
    nodes = start(cluster, 8)

    def settled():
        parts = whole_board(nodes)
        # Shards are shared out evenly, and squares fall into them as the hash has it.
        is_even = parts and all(1 <= len(shards_of(part)) <= 8 for part in parts)
        return is_even and sum(part["reported"] for part in parts) == 64 and parts

    parts = eventually(settled)
    assert [part["walked"] for part in parts] == [64] * 8
    print("squares on each node:", [len(part["items"]) for part in parts])
    expected = {square: 1 + number % 3 for number, square in enumerate(SQUARES)}
    for number, square in enumerate(SQUARES):
        for count in range(1, expected[square] + 1):
            assert visit(nodes[(number + count) % 8], square).json() == {"square": square, "visits": count}

    nodes.pop(3).process.kill()
    killed = time.monotonic()
    assert visits_on(eventually(lambda: whole_board(nodes), seconds=15)) == expected
    print(f"whole again after {time.monotonic() - killed:.1f} s")

    nodes.pop().process.terminate()
    assert visits_on(eventually(lambda: whole_board(nodes))) == expected


def test_an_owner_that_is_paused_past_its_lease_cannot_write(cluster):
    # The sleeper has no `config`, so its fence must hold on the other node.
    [other] = start(cluster, 1)
    [sleeper] = start(cluster, 1, "--services=board,client,user,authn,authz")
    nodes = [sleeper, other]
    parts = eventually(lambda: (parts := whole_board(nodes)) and all(len(it["items"]) > 16 for it in parts) and parts)
    square = parts[0]["items"][0]["square"]

    def is_visited():
        """The square's part in the next output cycle has to wait."""
        return any(it["queued"] for it in sleeper.call("GET", "/v1/bus")["services"] if "Square" in it["service"])

    with ThreadPoolExecutor(1) as thread:
        stale = thread.submit(visit, sleeper, square, stay_ms=6000, publish=True)
        eventually(is_visited)
        sleeper.process.send_signal(signal.SIGSTOP)
        try:
            eventually(lambda: whole_board([other]), seconds=20)
            assert [visit(other, square, publish=True).json()["visits"] for _ in range(3)] == [1, 2, 3]
        finally:
            sleeper.process.send_signal(signal.SIGCONT)
    assert (stale.result().status_code, stale.result().json()["code"]) == (503, "lease_lost")
    assert other.call("GET", f"~/config/board.{square}")["value"] == 3

    eventually(lambda: (parts := whole_board(nodes)) and parts[0]["items"])
    assert visit(sleeper, square).json()["visits"] == 4

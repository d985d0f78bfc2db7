"""The bus within one process."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from statistics import median

from .programs import PEERS, free_port, native, running
from .report import Row, compare, in_turns


def calls() -> Iterator[Row]:
    for callers in ["1", "64"]:
        own, ractor, kameo = in_turns(*(partial(native, "calls", it, callers) for it in ["ebl", "ractor", "kameo"]))
        peer, theirs = max([("`ractor`", ractor), ("`kameo`", kameo)], key=lambda pair: median(pair[1]))
        yield compare(f"Bus call with a deadline, {callers} at once", own, peer, theirs)


def ivy_python() -> float:
    agent, bus = [sys.executable, str(PEERS / "ivy_agent.py")], f"127.255.255.255:{free_port()}"
    with running(*agent, "hear", bus, stderr=subprocess.DEVNULL):
        return float(subprocess.check_output([*agent, "say", bus], stderr=subprocess.DEVNULL))


def texts() -> Iterator[Row]:
    own, ivy, bare = in_turns(partial(native, "texts"), ivy_python, partial(native, "regex-set"), rounds=3)
    work = "A text against 1,000 regexes, delivered"
    yield compare(work, own, "`ivy-python`", ivy)
    yield compare(work, own, "a bare `RegexSet`", bare)

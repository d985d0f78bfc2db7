"""An ivy-python agent. `hear BUS` has 1,000 subscriptions; `say BUS` prints the texts delivered each second."""

import sys
import threading
import time
from typing import Any

from ivy.ivy import IvyServer  # type: ignore[import-untyped]

SUBSCRIPTIONS = 1000
TEXTS = 5000


def hear(agent: Any, bus: str) -> None:
    heard = []

    def note(_: object, value: str) -> None:
        heard.append(value)
        if len(heard) % TEXTS == 0:
            agent.send_msg("done")

    for number in range(SUBSCRIPTIONS):
        agent.bind_msg(note, f"^sensor{number} temp:(.*) C")
    agent.start(bus)
    threading.Event().wait()


def say(agent: Any, bus: str) -> None:
    is_ready, is_done = threading.Event(), threading.Event()
    agent.bind_msg(lambda _: is_ready.set(), "^hear ready")
    agent.bind_msg(lambda _: is_done.set(), "^done")
    agent.start(bus)
    if not is_ready.wait(30):
        sys.exit("the other agent did not come")
    started = time.perf_counter()
    for number in range(TEXTS):
        agent.send_msg(f"sensor{number % SUBSCRIPTIONS} temp:{number % 40} C")
    if not is_done.wait(60):
        sys.exit("some texts were not delivered")
    print(TEXTS / (time.perf_counter() - started))


class LoopbackAgent(IvyServer):  # type: ignore[misc]
    daemon_threads = True

    def server_bind(self) -> None:
        self.server_address = ("127.0.0.1", 0)
        super().server_bind()


if __name__ == "__main__":
    role, address = sys.argv[1:]
    {"hear": hear, "say": say}[role](LoopbackAgent(role, f"{role} ready", usesDaemons=True), address)

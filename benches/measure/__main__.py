"""Runs the parts that the command line names, or else all."""

import argparse

from . import bus, checks, contacts, nodes, settings, sharing, sign_in, size, soak, store

PARTS = {
    "calls": bus.calls,
    "texts": bus.texts,
    "settings": settings.measure,
    "checks": checks.measure,
    "passwords": sign_in.passwords,
    "tokens": sign_in.tokens,
    "contacts": contacts.measure,
    "idle": size.idle,
    "size": size.growth,
    "store": store.measure,
    "sharing": sharing.measure,
    "nodes": nodes.measure,
    "soak": soak.measure,
}

parser = argparse.ArgumentParser(prog="benches/run")
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
names = parser.parse_args().parts or list(PARTS)
for unknown in set(names) - set(PARTS):
    parser.error(f"there is no part `{unknown}`")

print("| Work | EBL | Beside | Ratio |\n|---|---|---|---|")
for name in names:
    for row in PARTS[name]():
        print(row, flush=True)

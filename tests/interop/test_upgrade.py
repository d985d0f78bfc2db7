"""The PostgreSQL tables that release 0.1.0 wrote: their upgrade, and a new server key for them."""

import base64
import itertools
import json
import os
import re
import select
import subprocess
from pathlib import Path

import pytest
from postgres import PROGRAMS, Node, eventually

ROOT = Path(__file__).parents[2]
FIXTURE = ROOT / "tests/fixtures/stores/0.1.0-postgres"
KEY = json.loads((FIXTURE / "expected.json").read_text())["key"]
NEW_KEY = base64.b64encode(b"the key that replaces the leaked").decode()
# What every commit of 0.1.0 does to the counter.
OLD_COMMIT = "BEGIN; UPDATE ebl_counter SET revision = revision + 1, event = event WHERE only_row; ROLLBACK"
END_LEASES = r"DELETE FROM ebl_cell WHERE key LIKE 'm\000lease\000%'::bytea"


@pytest.fixture
def released(nodes, postgres):
    """Nodes on the release's tables, as if those had always been in this database."""
    with (FIXTURE / "ebl.dump").open("rb") as dump:
        subprocess.run([PROGRAMS / "pg_restore", "--dbname", nodes.store], stdin=dump, check=True)
    postgres.sql(rf"{END_LEASES} OR key = 'm\000timeline\000'::bytea", nodes.store)
    nodes.variables = {"EBL_SECRET_KEY": KEY}
    return nodes


def rust_test(name, **variables):
    command = ["cargo", "test", "--locked", "--test", "server", "--", "--ignored", f"durability::fixtures::{name}"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert " 1 passed" in done.stdout, done.stdout + done.stderr


def assert_whole(store, postgres, **variables):
    postgres.sql(END_LEASES, store)
    rust_test("an_earlier_database_opens_whole", FIXTURE=FIXTURE.name, DATABASE=store, **variables)


def old_nodes_can_write(store, postgres):
    try:
        postgres.sql(OLD_COMMIT, store)
    except AssertionError as refusal:
        assert "upgraded_run_the_newer_ebl" in str(refusal)
        return False
    return True


def ebl(nodes, *command, **variables):
    variables = {"EBL_STORE": nodes.store, **nodes.variables, **variables}
    command = [os.environ["EBL_BINARY"], *command]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_probes_of_records_that_have_expired_work_at_their_time():
    rust_test("what_has_expired_since_works_at_its_time")


def test_the_tables_open_whole_on_nodes_that_start_at_once(released, postgres):
    for node in released.start(2):
        node.process.terminate()
        node.process.wait()
    assert_whole(released.store, postgres)


def test_an_upgrade_that_is_killed_again_and_again_loses_nothing(released, postgres):
    def sql(statement):
        return postgres.sql(statement, released.store)

    sql("""CREATE TABLE stall AS SELECT 0::bigint AS past;
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_sleep(60) FROM stall WHERE NEW.revision > past AND NEW.revision > OLD.revision;
            RETURN NULL;
        END $$;
        CREATE TRIGGER stall AFTER UPDATE ON ebl_counter FOR EACH ROW EXECUTE FUNCTION stall()""")
    stalled = "FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
    for commits in itertools.count(1, 3):
        sql(f"{END_LEASES}; UPDATE stall SET past = (SELECT revision + {commits} FROM ebl_counter)")
        process, _ = released.spawn()

        def has_started(process=process):
            return select.select([process.stdout], [], [], 0)[0]

        eventually(lambda: has_started() or sql(f"SELECT pid {stalled}"))
        is_done = has_started()
        assert process.poll() is None
        process.kill()
        process.wait()
        sql(f"UPDATE stall SET past = 1e18; SELECT pg_terminate_backend(pid, 5000) {stalled}")
        assert not old_nodes_can_write(released.store, postgres)
        if is_done:
            break
    assert commits > 7
    assert_whole(released.store, postgres)


def test_old_nodes_are_shut_out_by_an_upgrade_alone_and_from_its_dump_too(released, postgres):
    ebl(released, "check")
    assert "not the one that this store was made with" in released.refusal(EBL_SECRET_KEY=NEW_KEY)
    assert old_nodes_can_write(released.store, postgres)

    released.start(1)
    copy = postgres.dump_of(released.store)
    assert not old_nodes_can_write(released.store, postgres) and not old_nodes_can_write(copy, postgres)
    released.start(1, EBL_STORE=copy)


def test_a_role_that_does_not_own_the_tables_is_told_what_their_owner_must_run(released, postgres):
    rights = "GRANT SELECT, INSERT, UPDATE, DELETE ON ebl_cell, ebl_counter TO tenant"
    postgres.sql(f"CREATE ROLE tenant LOGIN PASSWORD 'tenant'; {rights}", released.store)
    as_tenant = re.sub("//.*@", "//tenant:tenant@", released.store)
    statement = re.search("must be owner.*`(ALTER TABLE .*)`", released.refusal(EBL_STORE=as_tenant))[1]

    postgres.sql(statement, released.store)
    assert old_nodes_can_write(released.store, postgres)
    released.start(1, EBL_STORE=as_tenant)
    assert not old_nodes_can_write(released.store, postgres)


def test_a_new_key_stops_the_nodes_with_the_old_one_and_leaves_it_nothing_to_open(released, postgres):
    def sealed_values():
        """Those of the built-in services, and salts in clear. They are longer than a digest."""
        cells = postgres.sql("SELECT encode(value, 'escape') FROM ebl_cell", released.store)
        of_orders = set(re.findall('"sealed_card":"(.*?)"', cells))
        return set(re.findall(r'"(?!digest")\w+":"((?:\d+\.)?[\w-]{44,})"', cells)) - of_orders

    of_the_release = sealed_values()
    old = Node(*released.spawn())
    old.call("PUT", "/v1/config/shop.token", json={"value": "hunter2", "secret": True})
    old.call("PUT", "/v1/config/shop.pin", json={"value": "", "open_to_users": True})
    old.call("PUT", "/v1/me/config/shop.pin", json={"value": "swordfish", "secret": True})
    before = of_the_release | sealed_values()

    ebl(released, "admin", "rotate-key", EBL_NEW_SECRET_KEY=NEW_KEY)
    assert len(before) > 15 and not before & sealed_values()
    for refused in [old.request("POST", "~/groups", json={"name": "Late"}), old.request("GET", "/v1/backup")]:
        assert (refused.status_code, refused.json()["code"]) == (503, "key_replaced")
    assert not old.request("GET", "/readyz").ok
    assert "rotate-key" in released.refusal()
    assert_whole(released.store, postgres, NEW_KEY=NEW_KEY)

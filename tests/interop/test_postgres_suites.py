"""The store's own tests and the tests over HTTP, once more on PostgreSQL."""

import os
import subprocess
from pathlib import Path

import pytest

# These start the binary on sled whatever is set, or are about sled's folder.
LEFT_OUT = ["binary::", "costs::", "tenants::kills::"]
LEFT_OUT += [f"durability::{it}::" for it in ["crash", "damage", "fixtures", "format_1", "key_rotation", "upgrades"]]
# Thousands of requests each. The test of the OpenAPI examples calls each operation here.
LEFT_OUT += ["catalogue::", "delegation::model::", "rights_model::", "groups_are_claimed_up_to_a_thousand"]
# The command line only speaks HTTP.
LEFT_OUT += ["cli::"]


@pytest.mark.parametrize(("selection", "least"), [(["--lib", "kv::tests"], 10), (["--test", "server"], 100)])
def test_the_suite_passes(postgres, selection, least):
    url = postgres.new_database()
    command = [
        "cargo",
        "test",
        "--locked",
        "--quiet",
        *selection,
        "--",
        "--test-threads=4",
        *(f"--skip={it}" for it in LEFT_OUT),
    ]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | {"EBL_TEST_POSTGRES": url}, check=True)
    stores = postgres.sql("SELECT count(*) FROM pg_tables WHERE tablename = 'ebl_cell'", url)
    assert int(stores) >= least, "the tests did not run on PostgreSQL"

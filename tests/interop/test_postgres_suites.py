"""The store's own tests and all tests over HTTP, once more on PostgreSQL."""

import os
import subprocess
from pathlib import Path

import pytest

# Those of cost start the binary on sled whatever is set. Here each idle stream reads its token every
# second, which hides what one write makes 200 of them read.
FOR_SLED = ["--skip=costs::", "--skip=growth::a_write_is_read_once"]


@pytest.mark.parametrize(("selection", "least"), [(["--lib", "kv::tests"], 10), (["--test", "server"], 100)])
def test_the_suite_passes(postgres, selection, least):
    url = postgres.new_database()
    command = ["cargo", "test", "--locked", "--quiet", *selection, "--", "--test-threads=4", *FOR_SLED]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | {"EBL_TEST_POSTGRES": url}, check=True)
    stores = postgres.sql("SELECT count(*) FROM pg_tables WHERE tablename = 'ebl_cell'", url)
    assert int(stores) >= least, "the tests did not run on PostgreSQL"

"""The SQL examples of the manual, typed into psql on the samples, a page at a time.

A block whose fence says more than `sql` needs something else, such as HBase, and is not run here.
"""

import re
import shutil
from pathlib import Path

import pytest
from servers import kiri_server, run

PROJECT = Path(__file__).parents[2]
EXAMPLES = {
    page.name: blocks
    for page in sorted((PROJECT / "docs").glob("*.md"))
    if (blocks := re.findall(r"^```sql\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path):
    root = shutil.copytree(PROJECT / "samples", tmp_path / "samples")
    (root / "export.dat").write_text("id;name\n1;\\N\n")
    with kiri_server(root) as server:
        # The output may be binary.
        flags = ["-Xq", "-v", "ON_ERROR_STOP=1", "-o", tmp_path / "output"]
        run("psql", *flags, server.url, stdin="".join(EXAMPLES[page]))

import re
import subprocess
import sys

import pytest


@pytest.mark.parametrize(("case", "rows"), [("metrics", 1), ("check", 1)])
def test_a_case_prints_a_ratio_for_each_way(pytestconfig, case, rows):
    script = pytestconfig.rootpath / "scripts" / "benchmark.py"
    out = subprocess.check_output([sys.executable, script, case, "--share", "0.002", "--seconds", "0"], text=True)
    assert len(re.findall(r"\dx as (?:long|fast) as ", out)) == rows

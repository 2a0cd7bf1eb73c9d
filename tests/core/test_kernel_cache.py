import os
import subprocess
import sys

LIMITS = "from enum import IntEnum\nclass Limit(IntEnum):\n    HIGH = 5\nprint('imported')\n"
CALL = """
import numpy as np
from terrarium.engine.table_kernels import first_outside
{setup}
print(first_outside(np.array([1, 9]), 0, high), sum(first_outside.stats.cache_hits.values()))
"""


def test_a_class_that_a_mod_once_passed_to_a_kernel_troubles_no_later_run(tmp_path):
    def run(setup):
        return subprocess.run(
            [sys.executable, "-B", "-c", CALL.format(setup=setup)],
            cwd=tmp_path,
            env=os.environ | {"TERRARIUM_CACHE": str(tmp_path / "cache")},
            capture_output=True,
            text=True,
            check=True,
        ).stdout.split()

    (tmp_path / "old.py").write_text(LIMITS)
    assert run("import old; high = old.Limit.HIGH") == ["imported", "1", "0"]
    assert run("high = 5") == ["1", "0"]
    (tmp_path / "old.py").rename(tmp_path / "new.py")
    assert run("import new; high = new.Limit.HIGH") == ["imported", "1", "0"]
    assert run("import new; high = new.Limit.HIGH") == ["imported", "1", "1"]

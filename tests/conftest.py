import os
import signal

import pytest
from hypothesis import settings

# A shell's background job ignores Ctrl-C, and so would the commands that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The same examples on every run, and no deadline, since the first example may compile a kernel.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
# For a long hunt: pytest --hypothesis-profile fuzz
settings.register_profile("fuzz", deadline=None, max_examples=20_000, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"Nothing may skip in CI: {report.longrepr}"
    return report

import os
import socket
import subprocess
import sys
import threading

import pytest

from terrarium import TerrariumError
from terrarium.lab import runner as runner_module
from terrarium.lab.runner import Runner, report_progress


def _jobs(marker):
    """Defined in here, so that they are sent by value and a worker needs no test module."""

    def fail():
        raise ValueError("no")

    def die_once():
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return "again"

    return {"fine": lambda: 7, "raises": fail, "exits": lambda: sys.exit(2), "once": die_once}


def test_jobs_in_this_process_go_on_after_one_raises(tmp_path):
    seen, jobs = [], _jobs(tmp_path)
    with Runner(progress=seen.append) as runner:
        runner.submit(jobs["raises"], tag="raises")
        runner.submit(report_progress, 0.5, tag="half", weight=4)
        first, second = runner.outcomes()
    assert first.error.startswith("ValueError: no (") and isinstance(first.exception, ValueError)
    assert (second.tag, second.error, seen) == ("half", None, [1, 3, 5])


def test_a_dead_worker_costs_only_a_job_that_always_kills_it(tmp_path):
    jobs = _jobs(tmp_path / "marker") | {"always": lambda: os._exit(3), "lock": threading.Lock}
    with Runner(2) as runner:
        for name, job in jobs.items():
            runner.submit(job, tag=name)
        found = {outcome.tag: outcome.error or outcome.value for outcome in runner.outcomes()}
    assert (found["fine"], found["once"]) == (7, "again")
    assert found["raises"].startswith("ValueError: no") and found["exits"].startswith("SystemExit")
    assert "died at each try (exit code 3)" in found["always"]
    assert "cannot pickle" in found["lock"]


def test_a_missing_scheduler_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(runner_module, "CONNECT_TIMEOUT", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with pytest.raises(TerrariumError, match="No Dask scheduler answers"):
            Runner(cluster=f"tcp://127.0.0.1:{unanswered.getsockname()[1]}")


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "from terrarium.lab.runner import Runner\n"
        "def double(number):\n    return 2 * number\n"
        "with Runner(2) as runner:\n"
        "    runner.submit(double, 21)\n"
        "    print(*(outcome.value for outcome in runner.outcomes()))\n"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True) == "42\n"

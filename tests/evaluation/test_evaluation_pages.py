"""The examples in the pages on evaluation and sweeps, but for those that need a cluster."""

import re
from pathlib import Path

import pytest
from evaluation_tools import command, without_plot

from helpers import ROOT


@pytest.mark.parametrize("page", ["evaluation.md", "sweeps.md"])
@without_plot()
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, printed = (ROOT / "docs" / page).read_text("utf-8"), ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if "dask" in code:
            continue
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code)
        elif language == "python":
            exec(code, {})
            assert re.search(r"0\.\d\d", capsys.readouterr().out)
        else:
            for line in code.splitlines():
                short = (
                    "--ticks 0 --seeds 1"
                    if "report" in line
                    else ""
                    if "eval greedy" in line
                    else "--ticks 20"
                )
                line = line.removeprefix("terrarium ").replace(
                    "20000", "1 --set training.worlds=1 --workers 1"
                )
                printed += command(f"{line} {short}").stdout
    assert "Survival" in printed
    assert printed.count("exhaustion") == text.count("--mod vigour.py")

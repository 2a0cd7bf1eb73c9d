"""`new`, `check`, `list` and `schema`, and the tutorials that use them."""

import contextlib
import io
import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest

import terrarium
from helpers import EXAMPLES, ROOT, cli
from terrarium.cli import main
from terrarium.scenarios.documents import BUNDLED


@pytest.fixture
def terminal(tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder; gives (status, what it printed)."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
        printed, errors = io.StringIO(), io.StringIO()
        with (
            contextlib.redirect_stdout(printed),
            contextlib.redirect_stderr(errors),
            pytest.raises(SystemExit) as stop,
        ):
            main()
        return stop.value.code, errors.getvalue() if stop.value.code else printed.getvalue()

    return run


def test_starters_run_as_they_are_and_are_not_overwritten(terminal):
    assert terminal("terrarium new valley.toml")[0] == terminal("terrarium new mod cold")[0] == 0
    report = json.loads(terminal("terrarium check valley.toml --mod cold.py --ticks 20 --json")[1])
    assert report["agent"] == 30 and "deterministic" in report["passed"]
    result = json.loads(terminal("terrarium run valley.toml --mod cold.py --ticks 50 --json")[1])
    assert result["agent_steps"] == 1500
    Path("cold.py").write_text("mine")
    assert "--force" in terminal("terrarium new cold.py")[1]
    assert Path("cold.py").read_text() == "mine"


def test_a_suggested_command_keeps_a_file_name_as_one_word(terminal):
    name = "my $(isle); 'a'.toml"
    suggestion = terminal(f"terrarium new {shlex.quote(name)}")[1].partition("with: ")[2]
    echoed = subprocess.run(
        ["sh", "-c", suggestion.replace("terrarium run", "printf %s,")],
        capture_output=True,
        text=True,
    )
    assert echoed.stdout == f"{name},"


def test_check_draws_the_map_it_was_given(terminal):
    Path("a.toml").write_text('world.map = """\nR^*\n~#."""\nagents.red.symbol = "R"')
    assert terminal("terrarium check a.toml --map")[1].startswith("R^*\n~#.\n")


def test_check_fails_a_mod_that_uses_the_global_random(terminal):
    Path("dice.py").write_text(
        "import random, terrarium\n"
        "def dice(world):\n    world.agents[terrarium.Needs]['energy'] = random.random()\n"
        "def setup(mod):\n    mod.add_system(dice)\n"
    )
    status, message = terminal("terrarium check dice.py")
    assert status == 1
    assert (
        "tick 0 (seed 0), in the system 'dice' of the mod 'dice', column agent.Needs.energy"
        in message
    )


def test_a_mod_that_prints_does_not_spoil_json(terminal):
    Path("chatty.py").write_text("def setup(mod):\n    print('hello')\n")
    assert (
        json.loads(terminal("terrarium run survival --mod chatty.py --ticks 1 --json")[1])["ticks"]
        == 1
    )


def test_list_includes_what_a_mod_adds(terminal):
    shelters = shlex.quote(str(EXAMPLES / "mods" / "shelters.py"))
    found = json.loads(terminal(f"terrarium list --mod {shelters} --json")[1])
    assert {"survival", "drought"} <= found["scenarios"].keys()
    assert {"forager", "trained", "builder"} <= found["policies"].keys()
    assert "sheltering" in found["systems"] and "shelter.Shelter" in found["components"]


def test_the_schema_accepts_every_shipped_scenario_and_rejects_a_typo(terminal):
    schema = json.loads(terminal("terrarium schema")[1])
    for path in [*BUNDLED.glob("*.toml*"), *EXAMPLES.glob("**/*.toml")]:
        jsonschema.validate(tomllib.loads(path.read_text("utf-8")), schema)
    for wrong in ({"food": {"cuont": 1}}, {"needs": {"healing": 2}}, {"tiks": 1}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, schema)


def test_the_settings_page_is_current(terminal):
    page = (ROOT / "docs" / "settings.md").read_text("utf-8")
    assert terminal("terrarium schema --markdown")[1] == page, "run `make docs`"


@pytest.mark.parametrize("page", ["tutorial-scenario.md", "tutorial-mod.md", "python.md"])
def test_a_page_can_be_followed(terminal, page):
    """Saves each block that starts with a file's name, runs the others, and compares outputs."""
    text, printed, names = (ROOT / "docs" / page).read_text("utf-8"), "", {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if named := re.match(r"# (\S+\.(?:py|toml))(, continued)?\n", block):
            with Path(named[1]).open("a" if named[2] else "w", encoding="utf-8") as file:
                file.write(block)
        elif language == "python":
            exec(block, names)
        elif language == "text":
            assert block.strip() in printed
        elif language == "sh":
            for line in block.splitlines():
                if not line.startswith("terrarium view"):  # the viewer's tests open windows
                    status, printed = terminal(line)
                    assert bool(status) == ("# fails" in line), printed


def test_every_public_name_imports():
    assert all(getattr(terrarium, name) is not None for name in terrarium.__all__)


def test_help_loads_no_heavy_library():
    imports = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "typer" in imports
    assert not re.findall(r"\| +(numpy|numba|torch|arcade|pydantic|matplotlib)$", imports, re.M)


def test_names_stay_text_on_a_console_that_is_not_utf8(tmp_path):
    path = tmp_path / "a folder" / "兔.toml"
    path.parent.mkdir()
    path.write_text('[agents."兔\\u001b[2J[bold]"]\ncount = -1', "utf-8")
    message = cli("check", path, env={"PYTHONIOENCODING": "ascii"}, ok=False).stderr
    assert "agents.?\\x1b[2J[bold].count = -1" in message

"""Shared by the tests of bench."""

from typer.testing import CliRunner

from helpers import EXAMPLES
from terrarium import (
    AgentSystem,
)
from terrarium.cli.bench import app

CALCULATOR, QUIZ, WELLBEING, DEBATE = (
    EXAMPLES / f"{name}.py"
    for name in ("calculator_system", "quiz_evaluator", "wellbeing_evaluator", "debate_system")
)


def system(run_agent, name="mine"):
    return type("Mine", (AgentSystem,), {"run_agent": staticmethod(run_agent)})(name)


def invoke(*arguments):
    return CliRunner().invoke(app, ["bench", *map(str, arguments)], catch_exceptions=False)


def field(summary, name):
    return [record[name] for record in summary["results"]]

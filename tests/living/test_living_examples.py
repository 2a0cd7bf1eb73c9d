from typer.testing import CliRunner

import terrarium
from helpers import EXAMPLES
from terrarium import Genome
from terrarium.cli import replay  # noqa: F401
from terrarium.cli.common import app


def test_the_clannish_give_mostly_to_kin_and_steal_mostly_from_strangers():
    result = terrarium.evaluate(
        EXAMPLES / "kin_sharing.toml", ["clannish"], seeds=[1], controls=False
    )
    count = {name: found["mean"] for name, found in result["policies"]["clannish"].items()}
    assert count["gifts_to_kin"] > count["gifts_to_strangers"]
    assert count["thefts_to_strangers"] > count["thefts_to_kin"]


def test_exported_genomes_found_a_run_that_verifies_without_them(tmp_path):
    def terrarium_command(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output

    first = terrarium.Simulation("evolution", seed=1)
    with terrarium.Recorder(first, tmp_path / "first.replay"):
        first.run(300)
    genomes = tmp_path / "genomes.csv"
    terrarium_command("export", tmp_path / "first.replay", "--tick", "last", "-o", genomes)

    founders = {"agents.settlers.genomes": genomes, "agents.settlers.count": first.alive}
    second = terrarium.Simulation("evolution", seed=2, overrides=founders)
    assert (second.world.agents[Genome] == first.world.agents[Genome]).all()
    genomes.unlink()
    with terrarium.Recorder(second, tmp_path / "second.replay"):
        second.run(50)
    terrarium_command("verify", tmp_path / "second.replay")

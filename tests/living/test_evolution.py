import pickle

import numpy as np
import pytest

import terrarium
from helpers import drawn, events_of
from terrarium import Genome, Needs, Sight, TerrariumError
from terrarium.systems.mods.births import Fertility, Lineage

EYES = {"eyes": {"gene": 1, "sight": [0.25, 1], "hunger": [0.5, 2.5]}}
THREE_GENOMES = [[0.5, 0.0], [0.5, 1.0], [0.25, 0.5]]


def creatures(text="AAA", genomes=THREE_GENOMES, traits=EYES, **settings):
    return drawn(
        text,
        mods=["evolution"],
        births__enabled=True,
        perception__genes=2,
        agents__A__genomes=genomes,
        evolution__traits=traits,
        **settings,
    )


def rest(sim, ticks=1):
    for _ in range(ticks):
        sim.step(dict.fromkeys(sim.agent_ids.tolist(), "NOOP"))


def test_a_gene_trades_sight_against_hunger():
    sim = creatures("A.*\nA..\nA..")
    rest(sim, 10)
    assert sim.world.agents[Sight]["radius"].tolist() == [2, 8, 5]
    assert sim.world.agents[Needs]["hunger"] == pytest.approx([0.995, 0.975, 0.985])


def test_short_sight_hides_food():
    assert creatures("A..*\nA...\nA...").observations[:, 9].tolist() == [0, 1, 1]


def test_factors_on_the_same_thing_multiply_and_sight_is_capped():
    traits = {**EYES, "size": {"gene": 0, "sight": [1, 3], "thirst": [0, 4]}}
    sim = creatures(traits=traits)
    rest(sim)
    assert sim.world.agents[Sight]["radius"].tolist() == [4, 8, 7.5]
    assert sim.world.agents[Needs]["thirst"] == pytest.approx([0.997, 0.997, 0.9985])


def test_a_thrifty_body_still_starves():
    sim = creatures(needs__start__hunger=0.0)
    rest(sim, 2)
    assert sim.world.agents[Needs]["hunger"].tolist() == [0, 0, 0]
    assert sim.world.agents[Needs]["health"] == pytest.approx([0.994] * 3)


def test_under_drift_genes_differ_and_bodies_do_not():
    sim = creatures(evolution__drift=True)
    rest(sim, 10)
    assert sim.world.agents[Genome]["genes"].tolist() == THREE_GENOMES
    assert sim.world.agents[Sight]["radius"].tolist() == [5] * 3
    assert sim.world.agents[Needs]["hunger"] == pytest.approx([0.985] * 3)


def test_the_old_die_of_age():
    traits = {"pace": {"gene": 1, "lifespan": [1, 3]}}
    sim = creatures(traits=traits, evolution__lifespan=2, evolution__frailty=0.6)
    deaths = {}
    for tick in range(8):
        rest(sim)
        for event in sim.world.events.named("died"):
            deaths[int(event["subject"])] = tick, sim.world.blueprint.causes[int(event["value"])]
    assert deaths == {1: (3, "age"), 2: (7, "age"), 3: (5, "age")}


def test_a_gene_can_lengthen_childhood():
    traits = {"pace": {"gene": 1, "maturity": [1, 3]}}
    sim = creatures("AA", [[0, 0.5]], traits, births__maturity=10)
    rest(sim, 3)
    sim.step({1: "MATE", 2: "NOOP"})
    assert sim.world.agents[Fertility]["ready_at"].tolist() == [3, 3, 23]


def test_breeders_that_see_each_other_meet_and_mate():
    sim = creatures("A....A", [[0, 1], [0, 0]], policy="breeder")
    assert sim.observations[:, -5:].tolist() == [[1, 0.625, 0, 0.625, 1], [1, 0, 0, 0, 0]]
    events = []
    for _ in range(5):
        sim.step({2: "NOOP"})
        events += events_of(sim)
    assert events == [("mated", 1, 2), ("born", 3, 1)]


def test_the_bundled_population_outlives_its_founders_below_its_cap():
    sim = terrarium.Simulation("evolution", seed=1)
    sizes = []
    for _ in range(4000):
        sim.step()
        sizes.append(sim.alive)
    assert 50 < min(sizes) < max(sizes) < sim.world.blueprint.population_limit / 2
    assert sim.world.agents[Lineage]["generation"].min() >= 1


def test_a_small_map_selects_shorter_sight_than_a_large_one():
    def evolved(side):
        sim = terrarium.Simulation("evolution", seed=1, overrides={"world.size": [side, side]})
        sim.run(6000)
        return sim.world.agents[Genome]["genes"][:, 0].mean()

    assert evolved(40) < 0.5 < evolved(88)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"evolution.traits.sight.gene": 8}, "sight.gene = 8: expected at most 7"),
        ({"evolution.traits.sight.hunger": [1]}, "sight.hunger = .1.: expected a list"),
        ({"evolution.traits.sight.hungr": [1, 2]}, "Did you mean 'hunger'"),
        ({"births.enabled": False}, "needs births"),
        ({"agents.settlers.genomes": [[0.5]]}, "has 1 genes, but perception.genes is 8"),
        ({"agents.settlers.genomes": "absent.csv"}, "absent.csv.*No such file"),
    ],
)
def test_mistakes_are_named(overrides, message):
    with pytest.raises(TerrariumError, match=message):
        terrarium.Scenario.load("evolution", overrides=overrides)


HEADER = "tick,id,Genome.genes[0],Genome.genes[1]\n"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "7,1,0.25,0.5\n7,2,1,0\n",
        HEADER + "7,1,0.25,0.5\n6,1,0.1,0.1\n7,2,1,0\n,,,\n",
        "\ufeffSurvivors\r\nGenome.genes[1];Genome.genes[0]\r\n0,5;0,25\r\n0;1\r\n",
    ],
)
def test_founders_share_out_the_genomes_of_a_file_that_is_then_not_needed(tmp_path, text):
    file = tmp_path / "genomes.csv"
    file.write_bytes(text.encode())
    scenario = creatures("AAAA", str(file)).scenario
    file.unlink()
    assert scenario.settings["agents"]["A"]["genomes"] == [[0.25, 0.5], [1, 0]]
    sim = terrarium.Simulation(pickle.loads(pickle.dumps(scenario)))
    assert sim.world.agents[Genome]["genes"].tolist() == [[0.25, 0.5]] * 2 + [[1, 0]] * 2
    assert sim.world.agents[Sight]["radius"].tolist() == [5, 5, 2, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tick,id\n1,2\n", "no column Genome.genes"),
        (HEADER, "lists no agents"),
        (
            HEADER + "7,1,0.2,0.5\n7,2,nan,0\n",
            r"line 3 .* under Genome.genes\[0\], but found 'nan'",
        ),
        (HEADER + "7,1,0.2\n", r"line 2 .* under Genome.genes\[1\]"),
        (HEADER + "7,1,0.2,1.5\n", "from 0 to 1"),
    ],
)
def test_a_bad_genome_file_is_explained(tmp_path, text, message):
    (tmp_path / "genomes.csv").write_text(text)
    with pytest.raises(TerrariumError, match=message):
        creatures(genomes=str(tmp_path / "genomes.csv"))


def test_a_replay_header_cannot_name_a_genome_file(tmp_path):
    (tmp_path / "genomes.csv").write_text(HEADER + "7,1,0.25,0.5\n")
    settings = creatures().scenario.settings
    settings["agents"]["A"]["genomes"] = str(tmp_path / "genomes.csv")
    with pytest.raises(TerrariumError, match="expected a list"):
        terrarium.Scenario.from_settings("forged", settings, ["evolution"])


def test_later_arrivals_get_no_founder_genome():
    sim = creatures(genomes=[[0.5, 0.5]])
    sim.apply("add_agent")
    assert np.all(sim.world.agents[Genome]["genes"][3] != 0.5)

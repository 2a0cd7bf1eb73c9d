"""Systems, evaluators and benchmarks, from Python and the command line."""

import json
import textwrap
from functools import partial

import numpy as np
import pytest
from bench_parts import CALCULATOR, QUIZ, WELLBEING, field, invoke, system

import terrarium
from helpers import cli
from terrarium import (
    AgentSystem,
    AgentSystemRegistry,
    BaseEvaluator,
    TerrariumError,
    bench,
    register_benchmark,
)
from terrarium.lab.experiments.evaluators import unregister_benchmark


def test_the_example_system_and_evaluator_run_by_name(tmp_path):
    mods = ("--mod", CALCULATOR, "--mod", QUIZ)
    done = cli("bench", *mods, "--system", "calculator", "--benchmark", "quiz", "-o", tmp_path)
    assert "0.750 ± 0.500" in done.stdout  # it adds where the third question subtracts
    assert str(QUIZ) in done.stderr
    records = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert [(each["id"], each["final_answer"], each["score"]) for each in records] == [
        ("q1", 7, 1),
        ("q2", 30, 1),
        ("q3", 85, 0),
        ("q4", 15, 1),
    ]
    assert records[0]["messages"] == [{"name": "reader", "content": "I found [3, 4]."}]
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["version"], summary["systems"]["calculator"]["score"]) == (1, 0.75)


def test_a_problem_that_raises_scores_zero_and_the_rest_go_on(tmp_path, sums):
    mod = tmp_path / "shaky.py"
    mod.write_text(
        textwrap.dedent("""
        from terrarium import AgentSystem

        class Shaky(AgentSystem):
            def run_agent(self, problem):
                print("thinking")
                n = int(problem["problem"][0])
                return {"final_answer": self.config["times"] * n * (n - 2) // (n - 2)}

        def setup(mod):
            mod.register("agent system", "shaky", Shaky)
        """)
    )
    options = ("--benchmark", "exact", "--problems", sums, "--config", "times=2", "--json")
    done = invoke("--mod", mod, "--system", "shaky", *options)
    summary = json.loads(done.stdout)["systems"]["shaky"]
    assert (done.exit_code, summary["score"], summary["errors"]) == (1, 0.75, 1)
    assert "shaky, on problem 2: ZeroDivisionError" in done.stderr
    assert "shaky.py, line 8" in done.stderr


def test_registering_from_plain_python(sums):
    class Doubler(AgentSystem):
        async def run_agent(self, problem):
            return {"messages": [], "final_answer": int(problem["problem"][0]) * self.config["by"]}

    @register_benchmark(name="near", problems=sums)
    class Near(BaseEvaluator):
        def verify_answer(self, prediction, reference):
            return abs(prediction - reference) <= self.config.get("within", 2)

    AgentSystemRegistry.register("tripler", Doubler, by=3)
    assert AgentSystemRegistry.get("tripler", {"more": 1}).config == {"by": 3, "more": 1}
    assert field(bench("tripler", "near")["systems"]["tripler"], "score") == [1, 1, 0, 0]
    assert bench("tripler", "near", config={"by": 2})["systems"]["tripler"]["score"] == 1
    assert bench("tripler", "near", config={"within": 1})["systems"]["tripler"]["score"] == 0.25


def test_a_name_cannot_be_taken_twice(tmp_path):
    AgentSystemRegistry.register("calculator", AgentSystem)
    register_benchmark(name="mine")(BaseEvaluator)
    twin = tmp_path / "twin.py"
    twin.write_text(QUIZ.read_text())
    for again in (
        partial(AgentSystemRegistry.register, "calculator", AgentSystem),
        partial(AgentSystemRegistry.register, "llm", AgentSystem),
        partial(register_benchmark(name="mine"), BaseEvaluator),
        partial(register_benchmark, name="survival"),
        partial(bench, "calculator", mods=[CALCULATOR]),
        partial(bench, "forager", mods=[QUIZ, twin]),
    ):
        with pytest.raises(TerrariumError, match="is taken"):
            again()
    AgentSystemRegistry.unregister("calculator")
    unregister_benchmark("mine")
    register_benchmark(name="mine")(BaseEvaluator)
    assert bench("calculator", "quiz", mods=[CALCULATOR, QUIZ])["problems"] == 4
    AgentSystemRegistry.register("forager", AgentSystem)
    with pytest.raises(TerrariumError, match="names both a policy and an agent system"):
        bench("forager")


def test_what_a_mod_registers_stays_with_it_and_survives_reloading(pond):
    def setup(mod):
        @register_benchmark(name="constant")
        class Constant(BaseEvaluator):
            def evaluate(self, problem, run_result):
                return {"score": 0.25}

    for _ in range(2):
        result = bench("greedy", "constant", problems=pond(), mods=[setup, WELLBEING])
        assert result["systems"]["greedy"]["score"] == 0.25
    for name in ("constant", "wellbeing"):
        with pytest.raises(TerrariumError, match=f"no benchmark named '{name}'"):
            bench("greedy", name)


def test_a_system_is_not_shown_the_solution_and_cannot_change_the_problem():
    seen = []

    def meddle(problem):
        seen.append(dict(problem))
        problem["solution"] = "mine"
        return {"final_answer": "mine"}

    assert bench(system(meddle), "quiz", mods=[QUIZ])["systems"]["mine"]["score"] == 0
    assert seen[0].keys() == {"id", "problem", "number", "question"}


def test_a_sample_is_seeded_and_the_same_for_every_system(lines):
    path = lines(*({"problem": "?", "solution": 0} for _ in range(50)))
    pair = [system(lambda _: {"final_answer": 0}, name) for name in "ab"]

    def ids(limit, seed):
        first, second = bench(pair, "exact", problems=path, limit=limit, seed=seed)[
            "systems"
        ].values()
        assert field(first, "id") == field(second, "id")
        return field(first, "id")

    assert ids(5, 1) == ids(5, 1) == sorted(ids(5, 1)) != ids(5, 2)
    assert set(ids(5, 1)) < set(ids(9, 1))
    assert ids(99, 1) == list(range(1, 51))


@pytest.mark.parametrize(
    ("prediction", "reference", "same"),
    [("7.0", 7, True), (" Paris.", "paris", True), ("a  b", "A B", True), (True, "true", True),
     ("e\u0301", "é", True), ("17", 7, False), ("7 or 8", 7, False), ("", 0, False),
     (10**20 + 1, 10**20, False), ("sNaN", 1, False), (None, "none", False)],
)  # fmt: skip
def test_the_usual_comparison_of_answers(prediction, reference, same):
    assert BaseEvaluator().verify_answer(prediction, reference) is same


@pytest.mark.parametrize("verdict", [None, {}, {"score": "1"}, {"score": float("nan")}])
def test_a_verdict_without_a_finite_score_is_an_error(sums, verdict):
    register_benchmark(name="odd")(type("Odd", (BaseEvaluator,), {"evaluate": lambda *_: verdict}))
    summary = bench(system(lambda _: {"final_answer": 2}), "odd", problems=sums)["systems"]["mine"]
    assert (summary["errors"], summary["score"]) == (4, 0)
    assert "finite number" in summary["results"][0]["error"]


def test_whatever_a_system_returns_is_stored_as_strict_json(tmp_path, sums):
    loop = []
    loop += [loop, loop]
    odd = {"messages": [np.arange(2), float("inf"), {1: "\ud800"}, loop], "final_answer": {2}}
    bench(system(lambda _: odd), "exact", problems=sums, limit=1, output=tmp_path / "out")
    record = json.loads((tmp_path / "out/results.jsonl").read_text())
    assert record["messages"][:3] == [[0, 1], None, {"1": "\ud800"}]
    assert record["final_answer"] == "{2}"


def test_earlier_results_survive_a_refusal_and_an_interruption(tmp_path, sums):
    def interrupted(problem):
        if problem["id"] == 3:
            raise KeyboardInterrupt
        return {"final_answer": 2}

    out = tmp_path / "out"
    run = partial(bench, benchmark="exact", problems=sums, output=out)
    run(system(lambda _: {"final_answer": 0}))
    before = {path: path.read_bytes() for path in out.iterdir()}
    with pytest.raises(TerrariumError, match="--force"):
        run(system(interrupted))
    with pytest.raises(KeyboardInterrupt):
        run(system(interrupted), force=True)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert len((out / "results.partial.jsonl").read_text().splitlines()) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("forgaer",), "no system named 'forgaer'. Did you mean 'forager'"),
        (("forager", "survivl"), "Did you mean 'survival'"),
        ((["forager", "forager"],), "listed twice"),
        (([],), "at least one system"),
        (("llm", "exact"), "add --problems"),
        (("forager", "quiz"), "is a policy"),
    ],
)
def test_mistakes_are_named_before_any_work(arguments, message):
    with pytest.raises(TerrariumError, match=message):
        bench(*arguments, mods=[QUIZ])


def test_worlds_and_questions_need_their_own_kind_of_benchmark(sums, pond):
    with pytest.raises(TerrariumError, match="holds questions, but the benchmark 'survival'"):
        bench("llm", problems=sums)
    with pytest.raises(TerrariumError, match="holds worlds, but the benchmark 'exact'"):
        bench("forager", "exact", problems=pond())


def test_the_survival_benchmark_gives_what_eval_gives():
    shorter = {"ticks": 1200}
    summary = bench("greedy", overrides=shorter)["systems"]["greedy"]
    seeds = range(501, 511)
    evaluated = terrarium.evaluate(
        "survival", ["greedy"], seeds=seeds, controls=False, overrides=shorter
    )
    measures = evaluated["policies"]["greedy"]
    assert field(summary, "id") == [f"survival-{seed}" for seed in seeds]
    assert 0 < summary["score"] < 1
    assert field(summary, "score") == measures["survival"]["per_seed"]
    assert summary["evaluation"]["standing_food"] == pytest.approx(
        measures["standing_food"]["mean"]
    )


def test_a_world_has_its_own_ticks_and_a_scenario_beside_its_file(tmp_path, pond, lines):
    pond()
    path = lines(*({"scenario": "pond.toml", "seed": 1, "ticks": t} for t in (6, 3, 6, 4)))
    summary = bench("greedy", problems=path)["systems"]["greedy"]
    assert field(summary, "score") == [0.5, 1, 0.5, 0.5]
    sim = terrarium.Simulation(tmp_path / "pond.toml", seed=1)
    sim.run()
    assert summary["results"][0]["final_answer"] == sim.state_hash()
    changed = bench("greedy", problems=path, overrides={"ticks": 3, "agents.a.sight": 2.0})
    assert changed["systems"]["greedy"]["score"] == 1


def test_one_world_that_raises_does_not_take_its_batch_with_it(pond):
    def setup(mod):
        def fragile(world):
            if 2 in world.seed:
                raise ValueError("not this one")

        mod.add_system(fragile)

    summary = bench("greedy", problems=pond((1, 2, 3)), mods=[setup])["systems"]["greedy"]
    assert field(summary, "score") == [0.5, 0, 0.5]
    assert "not this one" in summary["results"][1]["error"]


def test_any_agent_system_plays_a_world_or_one_group_of_it(pond):
    asked = []

    def drink(problem):
        asked.append(problem)
        return {"messages": ["thirsty"], "final_answer": "DRINK"}

    summary = bench(system(drink), problems=pond())["systems"]["mine"]
    assert (summary["score"], summary["usage"]["llm_invalid"]) == (0.5, 1)  # B cannot drink
    assert summary["results"][0]["messages"] == ["thirsty"] * 2
    assert "Water: 1 west." in asked[0]["problem"] and "DRINK" in asked[0]["actions"]
    asked.clear()
    summary = bench(system(drink), problems=pond(group="a"))["systems"]["mine"]
    assert (len(asked), summary["usage"]) == (1, {})


def test_an_interrupted_run_leaves_the_earlier_results_and_replays(tmp_path):
    class Impatient(terrarium.Policy):
        def act(self, percepts):
            raise KeyboardInterrupt

    def run(systems, ticks):
        options = {"output": tmp_path, "replays": True, "force": True, "limit": 1}
        terrarium.bench(systems, overrides={"ticks": ticks}, **options)
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = run(["forager"], 2)
    with pytest.raises(KeyboardInterrupt):
        run(["forager", Impatient()], 3)
    assert {path: path.read_bytes() for path in before} == before
    assert terrarium.Replay.open(tmp_path / "replays.partial/1-forager-1.replay").ticks == 3
    assert run(["forager"], 4).keys() == before.keys()
    assert terrarium.Replay.open(tmp_path / "replays/1-forager-1.replay").ticks == 4


def test_an_evaluator_gives_the_same_in_bench_in_eval_and_on_a_replay(tmp_path):
    short = {"ticks": 400, "needs.hunger_rate": 0.004}
    run = partial(bench, "forager", "wellbeing", mods=[WELLBEING], overrides=short, limit=2)
    batched = run()["systems"]["forager"]
    recorded = run(output=tmp_path, replays=True)["systems"]["forager"]
    scores, meals = field(batched, "score"), [e["first_meal"] for e in field(batched, "evaluation")]
    assert scores == field(recorded, "score") and scores[0] != scores[1]
    seeds = [int(name[-3:]) for name in field(batched, "id")]
    options = {"seeds": seeds, "controls": False, "overrides": short, "mods": [WELLBEING]}
    measures = terrarium.evaluate("survival", ["forager"], **options)["policies"]["forager"]
    assert measures["wellbeing"]["per_seed"] == scores
    assert measures["wellbeing_first_meal"]["per_seed"] == meals
    replay = tmp_path / recorded["results"][1]["replay"]
    done = invoke("--replay", replay, "--benchmark", "wellbeing", "--mod", WELLBEING, "--json")
    verdict = json.loads(done.stdout)["replays"][str(replay)]
    assert (verdict["score"], verdict["first_meal"]) == (scores[1], meals[1])


def test_an_evaluator_is_shown_the_events_of_its_own_world(tmp_path, pond):
    shown = []

    @register_benchmark(name="coroner")
    class Coroner(BaseEvaluator):
        def evaluate(self, problem, run_result):
            shown.append(run_result["events"]["died"][["tick", "subject", "x"]].tolist())
            return {"score": run_result["measures"]["deaths_thirst"]}

    assert bench("greedy", "coroner", problems=pond((1, 2)))["systems"]["greedy"]["score"] == 1
    sim = terrarium.Simulation(tmp_path / "pond.toml")
    with terrarium.Recorder(sim, tmp_path / "a.replay"):
        sim.run()
    assert terrarium.score_replay(tmp_path / "a.replay", Coroner())["score"] == 1
    assert shown == [[(3, 2, 3)]] * 3


def test_a_replay_that_was_cut_off_is_not_scored(tmp_path):
    sim, path = terrarium.Simulation(), tmp_path / "a.replay"
    with terrarium.Recorder(sim, path):
        sim.run(5)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(TerrariumError, match="was cut off"):
        terrarium.score_replay(path)

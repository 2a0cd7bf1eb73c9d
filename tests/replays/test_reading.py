import random
import subprocess
import sys

import numpy as np
import pytest
from replay_tools import assert_holds

from terrarium import Replay, TerrariumError


def test_every_tick_reads_back_in_any_order(eventful):
    path, truth = eventful
    replay = Replay.open(path)
    assert (replay.first_tick, replay.ticks, len(replay), replay.complete) == (0, 40, 41, True)
    assert {"born", "died"} <= {replay.schema["events"][k] for k in replay.events()["kind"]}
    assert_holds(replay, truth)
    assert_holds(replay, truth, range(40, -1, -1))
    assert_holds(replay, truth, random.Random(0).choices(range(41), k=100))
    assert replay[-1] == truth.states[40]


def test_a_state_is_the_callers_to_change(eventful):
    path, truth = eventful
    replay = Replay.open(path)
    for tick in (0, 7):
        for _, array in replay[tick].arrays():
            array.view(np.uint8)[:] = 0
        assert replay[tick] == truth.states[tick]


def test_a_view_is_the_same_state_and_cannot_be_changed(eventful):
    path, truth = eventful
    replay = Replay.open(path)
    for tick in (*range(41), 7, -1):
        view = replay.view(tick)
        assert view == truth.states[tick % 41]
        assert not any(array.flags.writeable for _, array in view.arrays())


@pytest.mark.parametrize(
    "ticks", [range(41), range(2, 40, 3), range(5, 41, 30), range(13, 14, 10**25)]
)
@pytest.mark.parametrize("group", ["agent", "food", "water", "layer", "world"])
def test_rows_are_the_states_end_to_end(eventful, group, ticks):
    path, truth = eventful
    parts = list(Replay.open(path).rows(group, ticks))
    wanted = {name for name, _ in truth.states[0].arrays() if name.startswith(f"{group}.")}
    assert {f"{group}.{name}" for name in parts[0][1]} == wanted
    for name in parts[0][1]:
        arrays = [dict(truth.states[tick].arrays())[f"{group}.{name}"] for tick in ticks]
        assert b"".join(part[name].tobytes() for _, part in parts) == b"".join(map(bytes, arrays))
        when = np.repeat(ticks, [array.size for array in arrays])
        assert np.array_equal(np.concatenate([each for each, _ in parts]), when)


def test_a_tick_that_is_not_there_names_the_range(eventful):
    replay = Replay.open(eventful[0])
    with pytest.raises(IndexError, match=r"no tick 41: .* from tick 0 to 40"):
        replay[41]
    with pytest.raises(TerrariumError, match="no step from tick 40"):
        replay.step(40)
    with pytest.raises(TerrariumError, match="no tick 49"):
        next(replay.rows("agent", range(50)))
    with pytest.raises(TerrariumError, match="from 1, not 0"):
        replay.summary(0)


def test_queries_agree_with_the_run(eventful):
    path, truth = eventful
    replay = Replay.open(path)
    events = [(t, *e[1:]) for t, step in truth.steps.items() for e in step.events.tolist()]
    assert replay.events().tolist() == events
    assert replay.events(11, 27).tolist() == [e for e in events if 11 <= e[0] < 27]
    assert replay.events(kind="died").tolist() == [e for e in events if e[1] == 1]
    assert replay.events(entity=2).tolist() == [e for e in events if 2 in e[2:4]]
    assert [(c.tick, c.name) for c in replay.commands()] == [
        *((5, "add_agent"), (5, "remove"), (12, "policy"), (15, "patch"), (25, "change"))
    ]
    assert [replay.policies_at(tick)["a"]["name"] for tick in (11, 12)] == ["random", "greedy"]

    summary = replay.summary(stride=7)
    population = [len(state.agents["id"]) for state in truth.states.values()]
    assert summary.ticks.tolist() == [0, 7, 14, 21, 28, 35]
    assert summary.population.tolist() == population[::7]
    assert summary.agent_ticks.tolist() == [sum(population[t : t + 7]) for t in summary.ticks]
    assert summary.commands.tolist() == [2, 1, 1, 1, 0, 0]
    for (row, kind), count in np.ndenumerate(summary.events):
        assert count == sum(e[0] // 7 == row and e[1] == kind for e in events)


@pytest.mark.parametrize("kind", ["agent", "food"])
def test_a_history_has_a_row_for_each_tick_lived(eventful, kind):
    path, truth = eventful
    replay, tables = Replay.open(path), {t: s.tables[kind] for t, s in truth.states.items()}
    for entity in {int(each) for table in tables.values() for each in table["id"]} | {9999}:
        history = replay.history(entity, 3, 38, kind=kind)
        ticks = [tick for tick in range(3, 38) if entity in tables[tick]["id"]]
        assert history["tick"].tolist() == ticks
        for name in tables[0]:
            rows = (tables[tick][name][tables[tick]["id"] == entity] for tick in ticks)
            assert history[name].tobytes() == b"".join(row.tobytes() for row in rows)


def test_playing_loads_no_simulation(eventful):
    script = (
        "import sys, terrarium; terrarium.Replay.open(sys.argv[1])[30];"
        "assert not {'numba', 'terrarium.systems', 'terrarium.scenarios'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, eventful[0]], check=True)

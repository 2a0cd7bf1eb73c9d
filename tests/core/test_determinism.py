import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import terrarium

BUSY = {
    "world.size": [24, 24],
    "world.lakes": {"count": 2, "radius": [1, 3]},
    "births.enabled": True,
    "births.max_population": 60,
    "effects.attack_damage": 0.4,
    "food.return_ticks": 5,
}


def busy(seed=1, **options):
    """Births, deaths, contests and returning food, all within a hundred ticks."""
    return terrarium.Simulation(seed=seed, policy="random", overrides=BUSY, **options)


def hash_after(sim, ticks):
    sim.run(ticks)
    return sim.state_hash()


def test_seeds_differ_and_the_hash_follows_the_state():
    assert len({hash_after(busy(seed), ticks) for seed in (1, 2) for ticks in (0, 1)}) == 4


def test_fresh_processes_agree_whatever_their_hash_seed():
    program = (
        f"import terrarium; sim = terrarium.Simulation(seed=1, policy='random', overrides={BUSY})\n"
        "sim.run(150); print(sim.state_hash())"
    )
    for hash_seed in ("1", "2"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONHASHSEED", hash_seed)
            printed = subprocess.check_output([sys.executable, "-c", program], text=True)
        assert printed.strip() == hash_after(busy(), 150)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_world_is_the_same_alone_and_in_a_batch(threads):
    batch = terrarium.Batch(busy().scenario, range(150), policy="random", threads=threads)
    for _ in range(100):
        batch.step()
    assert len(batch.world.agents) > 4000  # enough for the second thread to be used
    for seed in (0, 74, 75, 149):
        assert batch.world.view(seed).hash() == hash_after(busy(seed), 100)


def test_one_large_world_is_the_same_on_two_threads():
    overrides = {"world.size": [200, 200], "agents.settlers.count": 5000, "food.count": 3000}
    one, two = (terrarium.Simulation(overrides=overrides, threads=n) for n in (1, 2))
    assert hash_after(one, 40) == hash_after(two, 40)
    assert np.array_equal(one.observations, two.observations)


def test_resetting_one_world_disturbs_no_other():
    batch = terrarium.Batch(busy().scenario, [1, 2, 3], policy="random")
    for tick in range(80):
        if tick == 30:
            batch.reset(np.array([1]), [9])
        batch.step()
    expected = [hash_after(busy(seed), ticks) for seed, ticks in ((1, 80), (9, 50), (3, 80))]
    assert [batch.world.view(index).hash() for index in range(3)] == expected


def test_snapshots_copies_and_pickles_continue_alike():
    sim = busy()
    sim.run(60)
    snapshot, twins = sim.snapshot(), [copy.deepcopy(sim), pickle.loads(pickle.dumps(sim))]
    expected = hash_after(sim, 60)
    assert [hash_after(twin, 60) for twin in twins] == [expected] * 2
    for target in (sim, busy(seed=7)):
        target.restore(snapshot)
        assert hash_after(target, 60) == expected


def test_looking_and_drawing_other_numbers_changes_nothing():
    def nosy(mod):
        mod.add_system(lambda world: world.random(world.agents, "idle curiosity"))

    watched = busy(mods=[nosy])
    for _ in range(50):
        assert len(watched.observations) == watched.alive
        with watched.entities():
            pass
        watched.step()
    assert watched.state_hash() == hash_after(busy(), 50)


def test_ids_are_never_reused_and_the_population_adds_up():
    sim, seen, deaths = busy(), set(range(1, 31)), 0
    for _ in range(200):
        sim.step()
        born = set(sim.world.events.named("born")["subject"].tolist())
        assert not born & seen
        seen |= born
        deaths += len(sim.world.events.named("died"))
        assert sim.alive == len(seen) - deaths
    assert deaths > 20 and len(seen) > 80


def test_random_streams_are_uniform_and_independent():
    world = terrarium.Simulation(overrides={"agents.settlers.count": 3000}).world
    first, second = world.random(world.agents, "a", 2).T
    other = world.random(world.agents, "b")
    assert np.histogram(first, 5, (0, 1))[0] == pytest.approx([600] * 5, abs=75)
    correlations = np.corrcoef([first, second, other, np.roll(first, 1)]) - np.eye(4)
    assert np.abs(correlations).max() < 0.06

import colorsys

import numpy as np
import pytest
from scipy import ndimage

import terrarium
from helpers import events_of
from terrarium import Batch, Needs, Position, Runner, Scenario, Simulation, TerrariumError
from terrarium.systems.mods.predator_prey import look_of

TYPES = {"P": "predator", "Q": "predator", "r": "prey", "s": "prey", "O": "other"}


def hunt(drawing, policy=None, **overrides):
    """The bundled rules on a drawn map. Ids follow the order of TYPES."""
    agents = {key: {"symbol": key, "type": kind} for key, kind in TYPES.items() if key in drawing}
    scenario = {"extends": "predator-prey", "world": {"map": drawing}, "agents": agents}
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    return Simulation(scenario, overrides=overrides, policy=policy)


def play(sim, *actions):
    """One tick; returns the reward of everyone who began it, by id."""
    sim.step(dict(zip(sim.agent_ids.tolist(), actions, strict=True)))
    parts = [sim.world.agents.raw, *sim.world.agents.removed]
    return {
        entity: reward
        for part in parts
        for entity, reward in zip(part["id"].tolist(), part[terrarium.Reward]["own"], strict=True)
    }


def cells(sim):
    return sim.world.agents.raw[Position].tolist()


def stamina(sim):
    return sim.world.agents.raw[Runner]["stamina"].tolist()


@pytest.mark.parametrize(
    ("code", "cell"), [(0, (2, 1)), (1, (1, 2)), (2, (0, 1)), (3, (1, 0)), (4, (1, 1))]
)
def test_the_five_actions_are_right_up_left_down_and_stay(code, cell):
    sim = hunt("...\n.P.\n...")
    assert play(sim, code) == {1: -5}
    assert cells(sim) == [cell]


def test_each_cell_after_the_first_costs_stamina_and_staying_regains_it():
    sim = hunt("r...........", agents__r__stamina=3)
    seen = []
    for action in ("E", "E", "E", "NOOP", "E", "NOOP", "NOOP", "NOOP", "NOOP"):
        play(sim, action)
        seen.append((cells(sim)[0][0], *stamina(sim)))
    assert seen == [(3, 1), (5, 0), (6, 0), (6, 1), (8, 0), (8, 1), (8, 2), (8, 3), (8, 3)]


def test_a_run_stops_at_an_obstacle_and_pays_only_for_the_cells_it_made():
    sim = hunt("r..#.")
    play(sim, "E")
    assert (cells(sim), stamina(sim)) == ([(2, 0)], [9])
    play(sim, "E")
    assert (cells(sim), stamina(sim)) == ([(2, 0)], [9])
    assert sim.world.agents.raw[terrarium.Action]["failed"].all()


def test_every_predator_on_the_cell_is_paid_and_the_prey_leaves():
    sim = hunt("PrQ.s")
    assert play(sim, "E", "W", "NOOP", "NOOP") == {1: 95, 2: 95, 3: -100, 4: 0}
    assert sim.agent_ids.tolist() == [1, 2, 4]
    assert events_of(sim) == [("caught", 1, 3), ("died", 3, 0)]
    assert sim.world.blueprint.causes[int(sim.events["value"][1])] == "caught"
    assert sim.done


@pytest.mark.parametrize(
    ("drawing", "actions", "where"),
    [
        ("r.P..", ("NOOP", "E"), (2, 0)),  # running through a predator
        (".rP..", ("W", "E"), (1, 0)),  # swapping places
        ("r..P.", ("W", "E"), (2, 0)),  # meeting on the second step
    ],
)
def test_nobody_tunnels(drawing, actions, where):
    sim = hunt(drawing)
    assert play(sim, *actions) == {1: 95, 2: -100}
    assert cells(sim) == [where]


def test_a_fast_predator_stops_where_it_catches():
    sim = hunt("P.r.s", agents__P__speed=4, predator_prey__captures=2)
    play(sim, "E", "NOOP", "NOOP")
    assert (cells(sim), stamina(sim), sim.done) == ([(2, 0), (4, 0)], [9, 10], False)
    play(sim, "E", "NOOP")
    assert sim.done


def test_prey_that_leaves_as_the_predator_arrives_escapes_and_others_are_never_caught():
    sim = hunt("QO...\nPr...")
    assert play(sim, "E", "E", "E", "NOOP") == {1: -5, 2: -5, 3: 0, 4: 0}
    assert sim.alive == 4


def test_the_end_of_the_prey_ends_nothing_unless_the_scenario_says_so():
    sim = hunt("Pr", predator_prey__captures=0, ticks=20)
    sim.run()
    assert (sim.tick, sim.alive) == (20, 1)


def test_teams_are_written_three_ways_and_types_never_share_one():
    written = {"a": 3, "b": "3", "c": "predator_3"}
    agents = {name: {"count": 1, "type": "predator", "team": t} for name, t in written.items()}
    agents |= {"d": {"count": 1, "type": "prey", "team": 3}, "e": {"count": 1, "team": "prey_2"}}
    scenario = Scenario.load({"mods": ["predator-prey"], "agents": agents})
    assert [(group.team, group.team_name, group.policy) for group in scenario.blueprint.groups] == [
        *[(0, "predator_3", "chaser")] * 3,
        (1, "prey_3", "evader"),
        (2, "prey_2", "evader"),
    ]
    assert Simulation(scenario).world.agents.raw[Runner]["speed"].tolist() == [1, 1, 1, 3, 3]


@pytest.mark.parametrize("team", ["prey_2", "wolves", "predator_", "predator_-1"])
def test_a_wrong_team_is_refused_with_the_right_forms(team):
    with pytest.raises(TerrariumError, match=r'agents\.predators\.team.*"predator_3"'):
        Scenario.load("predator-prey", overrides={"agents.predators.team": team})


def test_hue_follows_the_type_and_shape_the_subteam():
    for kind, hue in (("predator", 0), ("prey", 120), ("other", 240)):
        looks = [look_of(kind, subteam) for subteam in range(1, 7)]
        shapes = ["circle", "square", "triangle", "star", "diamond", "circle"]
        assert [look.shape for look in looks] == shapes
        assert len({look.color for look in looks}) == 6
        for look in looks:
            assert colorsys.rgb_to_hsv(*bytes.fromhex(look.color[1:]))[0] * 360 == pytest.approx(
                hue
            )
            assert look.outline == (kind == "predator")


@pytest.mark.parametrize(("share", "prey"), [(0.2, 2), (0.45, 6)])
def test_start_cells_are_distinct_and_connected_among_the_stated_obstacles(share, prey):
    overrides = {"predator_prey.obstacles": share, "agents.prey.count": prey}
    world = Batch(Scenario.load("predator-prey", overrides=overrides), range(200)).world
    for index, passable in enumerate(world.service(terrarium.Space).passable()):
        here = world.view(index).agents["Position"]
        regions = ndimage.label(passable)[0][here["y"], here["x"]]
        assert (~passable).sum() == round(100 * share)
        assert len(set(here.tolist())) == 2 + prey
        assert regions.min() == regions.max() > 0


def test_a_map_with_no_room_in_one_region_is_refused():
    with pytest.raises(TerrariumError, match="no connected part"):
        Simulation({"extends": "predator-prey", "world": {"map": "...#..."}})


def test_others_are_observed_at_any_distance_only_with_the_global_state():
    blocks = ["position", "stamina", "prey"]
    drawing = "P.r......s"
    near = hunt(drawing, "random", observations=blocks, predator_prey__global_state=False)
    assert near.observations[0].tolist() == pytest.approx(
        [0, 0, 1, 2 / 8, 0, 2 / 3, 0, 1, 0, 1, 1, *[0] * 24]
    )
    everything = hunt(drawing, "random", observations=[*blocks, "obstacles"])
    assert everything.observations[2] == pytest.approx(
        [1, 0, 1, -0.7, 0, -1, 0, -1, 0, 1, 1, *[0] * 18]
    )


def test_a_map_too_large_to_observe_whole_can_still_be_hunted_on():
    sim = Simulation("predator-prey", overrides={"world.size": [400, 300]})
    before = sim.observations[0, sim.world.blueprint.layout()["trail"]][-1]
    sim.step({3: "NOOP", 4: "NOOP"})
    after = sim.observations[0, sim.world.blueprint.layout()["trail"]][-1]
    assert (before - after) * 700 == pytest.approx(1, abs=1e-3)


def test_the_trail_points_along_the_shortest_path_to_the_nearest_rival():
    sim = hunt("....\n.##.\nP#r.\nO###\n###Q", "random", observations=["trail"])
    predator, walled_in, prey, other = sim.observations
    assert predator == pytest.approx([0, 1, 0, 0, 8 / 9])
    assert prey == pytest.approx([1, 0, 0, 0, 8 / 9])
    assert not walled_in.any()
    assert not other.any()


@pytest.mark.parametrize("size", [[10, 10], [63, 3], [70, 9]])
def test_the_trail_matches_a_plain_search(size):
    overrides = {"world.size": size, "observations": ["trail"]}
    sim = Simulation("predator-prey", policy="random", overrides=overrides)
    for seed in range(10):
        sim.reset(seed)
        passable = np.pad(sim.world.service(terrarium.Space).passable()[0], 1)
        places = [(y + 1, x + 1) for x, y in cells(sim)]
        for row, (y, x) in enumerate(places):
            near, steps = np.zeros_like(passable), 1
            for rival in places[2:] if row < 2 else places[:2]:
                near[rival] = True
            while not (wider := ndimage.binary_dilation(near) & passable)[y, x]:
                near, steps = wider, steps + 1
            ways = near[[y, y + 1, y, y - 1], [x + 1, x, x - 1, x]]
            assert sim.observations[row] == pytest.approx(
                [*ways.astype(int), min(steps / sum(size), 1)]
            )


def test_a_group_reads_zero_in_the_blocks_it_goes_without():
    sim = hunt(
        "r.P", "random", observations=["position", "stamina"], agents__P__observations=["stamina"]
    )
    assert sim.observations.tolist() == [[0, 0, 1], [0, 0, 1]]


def test_final_observations_in_a_batch_are_those_of_a_lone_world():
    env, sim = terrarium.vector_env("predator-prey", 8), Simulation("predator-prey", seed=5)
    for codes in np.random.default_rng(0).integers(0, 5, (500, 8, 4)):
        observations, *_, info = env.step(codes)
        sim.step(codes[5])
        seen = info["final_observation"] if sim.done else observations
        assert (seen[5, sim.agent_ids - 1] == sim.observations).all()
        if sim.done:
            break


@pytest.mark.parametrize(
    ("prey", "size", "sight", "slots"),
    [(300, [64, 64], 8, 4), (20, [200, 70], 32, 1), (400, [5, 9], 3.5, 7), (900, [90, 30], 8, 2)],
)
def test_sightings_match_a_search_of_everyone(prey, size, sight, slots):
    overrides = {
        "world": {"size": size, "stack_agents": True, "lakes": {"count": 0}},
        "food.count": 0,
        "agents.settlers.count": prey,
        "perception": {"radius": sight, "nearest": slots},
    }
    sim = Simulation("savanna", seed=3, overrides=overrides)
    here = np.array(cells(sim))
    seen = sim.observations[:, sim.world.blueprint.layout()["prey"]].reshape(-1, slots, 8)
    for row, offsets in enumerate(here[None, :prey] - here[:, None]):
        apart = np.hypot(*offsets.T)
        order = np.argsort((offsets**2).sum(1), kind="stable")
        nearest = [other for other in order[order != row][:slots] if apart[other] <= sight]
        assert seen[row, :, 7].sum() == len(nearest)
        assert (np.rint(seen[row, : len(nearest), :2] * sight) == offsets[nearest]).all()


@pytest.mark.parametrize("size", [[60, 60], [1, 1]])
def test_under_the_global_state_everyone_is_listed_in_order(size):
    world = {"size": size, "stack_agents": True}
    overrides = {"world": world, "predator_prey.obstacles": 0, "agents.prey.count": 90}
    sim = Simulation("predator-prey", overrides=overrides)
    here = np.array(cells(sim))
    seen = sim.observations[:2, sim.world.blueprint.layout()["prey"]].reshape(2, 90, 8)
    for row, offsets in enumerate(here[None, 2:] - here[:2, None]):
        order = np.argsort((offsets**2).sum(1), kind="stable")
        assert (np.rint(seen[row, :, :2] * size[0]) == offsets[order]).all()
        assert seen[row, :, 7].all()


@pytest.mark.parametrize(("sight", "seen"), [(-50, 0), (np.nan, 0), (1, 1), (np.inf, 2)])
def test_whatever_sight_a_mod_writes_stays_within_the_radius(sight, seen):
    sim = hunt("Pr.r.....r", "random", observations=["prey"], predator_prey__global_state=False)
    with sim.edit() as world:
        world.agents[terrarium.Sight]["radius"] = sight
    assert sim.observations[0, 7::8].sum() == seen


def test_among_many_prey_and_long_detours_each_chaser_steps_towards_the_nearest_by_path():
    overrides = {"world.size": [30, 30], "predator_prey.obstacles": 0.36}
    overrides |= {"agents.predators.count": 12, "agents.prey.count": 6}
    sim = Simulation("predator-prey", overrides=overrides)
    for seed in range(10):
        sim.reset(seed)
        trails = sim.observations[:12, sim.world.blueprint.layout()["trail"]]
        sim.step()
        assert trails[np.arange(12), sim.batch.schedule.actions[:12]].all()


def test_the_chaser_goes_round_a_wall_by_the_shortest_path():
    sim = hunt("....\n.##.\nP#r.\n.###")
    while not sim.done:
        sim.step({2: "NOOP"})
    assert sim.tick == 8


def test_the_evader_rests_until_a_predator_is_near_and_then_runs():
    sim = hunt("P....r......")
    trail = []
    for _ in range(3):
        sim.step()
        trail.append(cells(sim)[1][0])
    assert trail == [5, 5, 8]


def test_savanna_predators_eat_prey_and_cannot_eat_plants():
    agents = {"predators": {"symbol": "P"}, "settlers": {"symbol": "r"}}
    scenario = {"extends": "savanna", "world": {"map": "P.r*"}, "agents": agents}
    sim = Simulation(scenario, overrides={"needs.start.hunger": 0.1})
    rewards = play(sim, "NOOP", "E")
    needs = sim.world.agents.raw[Needs][0]
    assert (needs["hunger"], needs["energy"]) == pytest.approx((0.899, 0.996))
    assert rewards[1] == pytest.approx(-0.001 - 0.0015 - 2 - 10)
    play(sim, "E")
    assert not sim.action_masks[0, sim.world.action_code("EAT")]
    assert not sim.done


def test_savannas_scripts_keep_both_species_alive():
    sim = Simulation("savanna", seed=1)
    caught = 0
    for _ in range(1500):
        sim.step()
        caught += len(sim.world.events.named("caught"))
    prey, predators = np.bincount(sim.world.agents.raw[terrarium.Team]["group"])
    assert caught >= 3
    assert prey >= 10
    assert predators == 3


@pytest.mark.parametrize("name", ["predator-prey", "dungeon-escape"])
def test_a_world_is_the_same_alone_and_in_a_threaded_batch(name):
    batch, sim = Batch(Scenario.load(name), range(1500), threads=2), Simulation(name, seed=1400)
    for _ in range(25):
        batch.step()
        sim.step()
        events = batch.world.events.all()
        assert events["kind"][events["world"] == 1400].tolist() == sim.events["kind"].tolist()
    assert batch.world.view(1400) == sim.state()

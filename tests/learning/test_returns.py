"""What the learners are taught: rollouts and returns, against values worked out by hand."""

import numpy as np
import pytest
import torch
from learning_tools import CORRIDOR, CPU, rollout_of

import terrarium
from terrarium.lab.training.critics import GroupCritic, team_returns
from terrarium.lab.training.dqn import DQN
from terrarium.lab.training.plan import make_plan
from terrarium.lab.training.rollout import lambda_returns
from terrarium.lab.training.trainer import Trainer
from terrarium.scenarios.training import DQNSettings, PPOSettings, TrainingSettings
from terrarium.systems.policy.policy_file import Card, Weights

CARD = Card(blocks={"needs": 4}, actions=["E", "W"], previous_actions=[], width=4)


def trainer_for(overrides, mods=()):
    alone = {"training.worlds": 1, "agents.settlers.count": 1, "actions": ["NOOP"]}
    scenario = terrarium.Scenario.load(CORRIDOR, overrides=alone | overrides, mods=mods)
    return Trainer(make_plan(scenario, "ppo", 0, None, 1, None, None), CPU)


def test_the_time_limit_bootstraps_from_the_last_observation():
    (rollout,) = trainer_for({"ticks": 2}).arena.play(3)
    assert rollout.features[:, 1].tolist() == [1, 0.875, 0.75, 1, 0.875]  # thirst
    assert rollout.acted.tolist() == [True, True, False, True, False]
    assert rollout.successor.tolist() == [1, 2, -1, 4, -1]
    assert rollout.first_row.tolist() == [0, 0, 0, 3, 3]
    assert rollout.reward.tolist() == pytest.approx([-0.126, -0.126, 0, -0.126, 0])


def test_death_terminates_and_is_counted():
    trainer = trainer_for({"needs.thirst_rate": 0.5, "needs.thirst_damage": 1})
    (rollout,) = trainer.arena.play(3)
    assert rollout.acted.tolist() == [True, True, True, False]
    assert rollout.successor.tolist() == [1, -1, 3, -1]
    assert rollout.reward[1] == pytest.approx(-0.001 - 0.5 - 2 - 10)
    finished = trainer.collectors["0"].finished[0]
    assert [finished[name] for name in ("episodes", "ticks", "deaths", "lives")] == [1, 2, 1, 1]


def test_short_episodes_are_staggered_and_left_out_of_the_metrics():
    calm = {"needs.thirst_rate": 0, "ticks": 8, "training.worlds": 4, "training.short_episode": 4}
    trainer = trainer_for(calm)
    trainer.arena.play(9)
    # World 0 plays 8 ticks. The others play 3, 2 and 1, and then 4 at a time.
    assert trainer.env.batch.world.tick.tolist() == [1, 2, 3, 0]
    assert trainer.collectors["0"].finished[["episodes", "ticks"]].item() == (1, 8)
    assert trainer.env.batch.world.seed.min() >= 2**33


@pytest.mark.parametrize(("short_episode", "needy"), [(4, True), (24, False), (0, False)])
def test_founders_start_in_need_only_in_worlds_that_are_cut_short(short_episode, needy):
    trainer = trainer_for({"training.worlds": 8, "training.short_episode": short_episode})
    for _ in range(2):  # at the start, and again after a reset
        hunger_and_thirst = trainer.env.reset()[0][:, 0, :2]
        assert (hunger_and_thirst < 1).tolist() == [[needy and w % 4 > 0] * 2 for w in range(8)]
        trainer.arena.play(1)


def test_the_trainer_acts_as_the_saved_policy_does():
    trainer = trainer_for({"agents.settlers.count": 8, "actions": ["E", "W", "DRINK"]})
    trainer.arena.play(7)
    policy = trainer.collectors["0"].policy
    sim = terrarium.Simulation(trainer.plan.scenario, seed=trainer.plan.first_world, policy=policy)
    sim.run(7)
    assert sim.state_hash() == trainer.env.batch.world.view().hash()


def test_lambda_returns():
    # Rows 0, 2, 4 are an agent that is cut off; rows 1, 3 one that dies.
    rollout = rollout_of(acted=[1, 1, 1, 1, 0], successor=[2, 3, 4, -1, -1])
    rewards, values = np.float32([1, 2, 3, -10, 0]), np.float32([9, 9, 4, 6, 8])
    returns = lambda_returns(rollout, rewards, values, np.zeros(5, np.float32), 0.5, 0.25)
    assert returns.tolist() == [1 + (7 / 4 + 3) / 2, 2 + (-10 / 4 + 4.5) / 2, 3 + 8 / 2, -10, 8]


@pytest.mark.parametrize(("last_successor", "last_return"), [(-1, 11), (3, 11 + 0.5 * 8)])
def test_a_member_that_dies_early_bootstraps_from_those_who_remain(last_successor, last_return):
    # Two members act, and one dies. The other scores, and is then terminated or interrupted.
    rollout = rollout_of(
        acted=[1, 1, 1, 0],
        moment=[0, 0, 1, 2],
        successor=[-1, 2, last_successor, -1],
        reward=[-3, 1, 1, 0],
        group_reward=[0.5, 0.5, 10, 0],
    )
    returns = team_returns(rollout, np.float32([2, 2, 6, 8]), 0.5, 0.5)
    shared = -3 + 1 + 0.5
    assert returns[:3].tolist() == [shared + 6 / 2, shared + (last_return + 6) / 4, last_return]


def test_the_baseline_sees_every_action_but_the_members_own():
    torch.manual_seed(0)
    critic, features = GroupCritic(CARD, PPOSettings(), CPU), torch.rand(6, 4)
    moments, choices = np.array([0, 0, 0, 1, 1, 2]), np.zeros(6, np.int64)
    values, baselines = critic(features, choices, moments)
    choices[[0, 5]] = 1
    other_values, other_baselines = critic(features, choices, moments)
    assert torch.equal(values, other_values)
    assert (baselines != other_baselines).tolist() == [False, True, True, False, False, False]
    padded = critic(torch.cat([features, torch.rand(3, 4)]), choices, moments)
    torch.testing.assert_close(padded, (other_values, other_baselines))
    # A moment's figures depend neither on the order of its members nor on the other moments.
    swapped_values, swapped_baselines = critic(features[[4, 3]], choices[3:5], moments[3:5])
    torch.testing.assert_close(swapped_values, values[3:5])
    torch.testing.assert_close(swapped_baselines, baselines[[4, 3]])


@pytest.mark.parametrize(("allowed", "worth"), [([1, 1], 5 - 2), ([0, 1], 5)])
def test_the_learning_network_picks_and_the_target_network_values(allowed, worth):
    settings = TrainingSettings(dqn=DQNSettings(discount=0.5))
    learner = DQN(Weights.initial(CARD, 0), settings, CPU)
    rollout = rollout_of(acted=[1, 0], successor=[1, -1], reward=[1, 0], allowed=[[1, 1], allowed])
    with torch.no_grad():
        for parameter in learner.parameters():
            parameter.zero_()
        learner.scale.moments[:] = torch.tensor([1, 0, 1])
        learner.network["head"].bias[:] = torch.tensor([1, 0])  # prefers E
        learner.target_network["head"].bias[:] = torch.tensor([0, 20])  # finds E worse by 2
        learner.target_value[-1].bias[:] = 5
        returns, shortfalls = learner.targets(rollout, torch.zeros(2, 4))
    assert (returns[0], shortfalls[0]) == pytest.approx((1 + 0.5 * worth, 2))

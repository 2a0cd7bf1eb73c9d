"""A network of your own: a GRU with per-agent memory, trained on `vector_env`, then evaluated.

The task needs memory. Each agent is shown a lamp on its first tick only, and on its last it is paid
for stepping east if the lamp was lit, and west if it was not.

    python examples/recurrent_policy.py
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

import terrarium

TICKS, MEMORY, UPDATES = 4, 16, 120
SCENARIO = {
    "ticks": TICKS,
    "actions": ["E", "W"],
    "observations": ["lamp"],
    "world": {"size": [12, 12], "lakes": {"count": 0}},
    "agents": {"pupils": {"count": 32, "policy": "random"}},
    "reward": {"hunger": 0, "thirst": 0, "energy": 0},
}


@dataclass
class Lamp:
    lit: bool = False


def lamp_task(mod):
    def light(world, rows):
        world.agents[Lamp]["lit"][rows] = world.random(world.agents, "lamp")[rows] < 0.5

    def glimpse(world):
        return world.agents[Lamp]["lit"] & (world.tick[world.agents.world] == 0)

    def recall(world):
        went_east = world.agents[terrarium.Action]["code"] == world.action_code("E")
        last_tick = world.tick[world.agents.world] == TICKS - 1
        return last_tick & (went_east == world.agents[Lamp]["lit"])

    mod.add_component(Lamp)
    mod.on_spawn("agent", light)
    mod.add_observation("lamp", 1, glimpse)
    mod.add_reward("recall", recall)


class Network(nn.Module):
    def __init__(self, observation_size, actions):
        super().__init__()
        self.cell, self.head = nn.GRUCell(observation_size, MEMORY), nn.Linear(MEMORY, actions)

    def forward(self, observations, masks, memory):
        memory = self.cell(torch.tensor(observations), memory)
        return self.head(memory).masked_fill(~torch.tensor(masks), -1e9), memory


class Recurrent(terrarium.Policy):
    """The engine keeps `percepts.memory` for each agent: zero at birth, and saved in snapshots."""

    memory_size = MEMORY

    def __init__(self, network):
        self.network = network

    @torch.no_grad()
    def act(self, percepts):
        memory = torch.from_numpy(percepts.memory)
        scores, memory = self.network(percepts.observations, percepts.masks, memory)
        percepts.memory[:] = memory.numpy()
        return scores.argmax(dim=1).numpy()


def train(scenario):
    """REINFORCE through whole episodes, which here all start and end together."""
    env = terrarium.vector_env(scenario, worlds=4, seed=2**32)  # far from the seeds of `evaluate`
    agents = env.worlds * env.slots
    network = Network(env.observation_size, len(env.action_names))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.02)
    observations, info = env.reset()
    for _ in range(UPDATES):
        memory, log_chances, returns = torch.zeros(agents, MEMORY), 0, np.zeros(agents)
        for _ in range(TICKS):
            seen, masks = observations.reshape(agents, -1), info["action_mask"].reshape(agents, -1)
            scores, memory = network(seen, masks, memory)
            chances = torch.distributions.Categorical(logits=scores)
            actions = chances.sample()
            log_chances = log_chances + chances.log_prob(actions)
            observations, rewards, _, _, info = env.step(actions.reshape(env.worlds, -1).numpy())
            returns += rewards.ravel()
        optimiser.zero_grad()
        (-log_chances * torch.tensor(returns - returns.mean())).mean().backward()
        optimiser.step()
    return network


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    scenario = terrarium.Scenario.load(SCENARIO, mods=[lamp_task])
    policy = Recurrent(train(scenario))
    result = terrarium.evaluate(scenario, policy, seeds=range(20), controls=["random", "untrained"])
    for name, measures in result["policies"].items():
        print(f"{name}: {measures['own_return']['mean']:.0%} remembered the lamp")


if __name__ == "__main__":
    main()

"""Train predators with TorchRL's PPO, through PettingZoo, to catch prey that move at random.

    pip install torchrl
    python train_torchrl.py [--ticks N]

TorchRL needs the same agents at every step, which `fixed_slots` gives it in any scenario.
"""

import argparse

import torch
from tensordict.nn import TensorDictModule
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MLP, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import terrarium

SCENARIO, OPPONENTS = "predator-prey", {"prey": "random"}
OVERRIDES = {"observations": ["prey"]}  # few inputs, since one world gives few samples
TRAINING_SEED = 2**33  # far from the worlds that the result is measured on
ROLLOUT, EPOCHS, MINIBATCH, REWARD_SCALE = 500, 4, 125, 0.01


class Learned(terrarium.Policy):
    """A network's logits as a policy that Terrarium can run, record and evaluate."""

    name = "torchrl"

    def __init__(self, network):
        self.network = network

    @torch.no_grad()
    def act(self, percepts):
        logits = self.network(torch.tensor(percepts.observations))
        return torch.distributions.Categorical(logits=logits).sample().numpy()


def ticks_to_capture(network):
    policy = {"predators": Learned(network), **OPPONENTS}
    result = terrarium.evaluate(
        SCENARIO, [policy], seeds=range(200), controls=False, overrides=OVERRIDES
    )
    (measures,) = result["policies"].values()
    return measures["episode_ticks"]["mean"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ticks", type=int, default=20_000, help="ticks to train for")
    ticks = parser.parse_args().ticks
    torch.manual_seed(0)

    zoo = terrarium.parallel_env(
        SCENARIO, seed=TRAINING_SEED, policies=OPPONENTS, overrides=OVERRIDES, fixed_slots=True
    )
    env = PettingZooWrapper(zoo, group_map={"team": zoo.possible_agents}, categorical_actions=True)
    (inputs,), actions = zoo.observation_space("slot_0").shape, len(zoo.action_names)

    network = MLP(inputs, actions, num_cells=[64, 64])
    actor = ProbabilisticActor(
        TensorDictModule(network, [("team", "observation")], [("team", "logits")]),
        in_keys=[("team", "logits")],
        out_keys=[env.action_key],
        distribution_class=torch.distributions.Categorical,
        return_log_prob=True,
    )
    critic = TensorDictModule(
        MLP(inputs, 1, num_cells=[64, 64]), [("team", "observation")], [("team", "value")]
    )
    keys = {name: ("team", name) for name in ("reward", "value", "done", "terminated")}
    advantages = GAE(gamma=0.95, lmbda=0.9, value_network=critic, average_gae=True)
    advantages.set_keys(**keys)
    loss = ClipPPOLoss(actor, critic)
    loss.set_keys(action=env.action_key, **keys)
    optimizer = torch.optim.Adam(loss.parameters(), 2e-3)

    print(f"Ticks to a capture before training: {ticks_to_capture(network):.1f}")
    for start in range(0, ticks, ROLLOUT):
        with torch.no_grad():
            rollout = env.rollout(min(ROLLOUT, ticks - start), actor, break_when_any_done=False)
            rollout = rollout.exclude(("team", "info"), ("next", "team", "info"))
            rollout["next", "team", "reward"] *= REWARD_SCALE
            advantages(rollout)
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(rollout)).split(MINIBATCH):
                terms = loss(rollout[rows])
                optimizer.zero_grad()
                (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
                optimizer.step()
    print(f"Ticks to a capture after training: {ticks_to_capture(network):.1f}")


if __name__ == "__main__":
    main()

"""Train predators with Stable-Baselines3's PPO, to catch prey that move at random.

    pip install stable-baselines3
    python train_stable_baselines3.py [--steps N]

Each slot of a `vector_env` is one of SB3's environments, so all predators share one policy.
"""

import argparse

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

import terrarium

SCENARIO, OPPONENTS = "predator-prey", {"prey": "random"}
TRAINING_SEED = 2**33  # far from the worlds that the result is measured on


class Slots(VecEnv):
    """A `vector_env` with its [worlds, slots] flattened."""

    def __init__(self, env):
        self.env = env
        super().__init__(
            env.worlds * env.slots, env.single_observation_space, env.single_action_space
        )

    def reset(self):
        return self.env.reset()[0].reshape(self.num_envs, -1)

    def step_async(self, actions):
        self.actions = actions.reshape(self.env.worlds, self.env.slots)

    def step_wait(self):
        observations, reward, terminated, truncated, info = self.env.step(self.actions)
        infos = [{} for _ in range(self.num_envs)]
        for world, slot in np.argwhere(truncated):  # SB3 bootstraps from the last observation
            last = info["final_observation"] if info["done"][world] else observations
            infos[world * self.env.slots + slot] = {
                "TimeLimit.truncated": True,
                "terminal_observation": last[world, slot],
            }
        reward, done = reward + info["group_reward"], terminated | truncated
        return observations.reshape(self.num_envs, -1), reward.ravel(), done.ravel(), infos

    def close(self):
        self.env.close()

    def get_attr(self, attr_name, indices=None):
        return [getattr(self.env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name, value, indices=None):
        setattr(self.env, attr_name, value)

    def env_method(self, method_name, *args, indices=None, **kwargs):
        return [getattr(self.env, method_name)(*args, **kwargs)]

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False for _ in self._get_indices(indices)]


class Learned(terrarium.Policy):
    """An SB3 model as a policy that Terrarium can run, record and evaluate."""

    name = "sb3"

    def __init__(self, model):
        self.model = model

    def act(self, percepts):
        return self.model.predict(percepts.observations)[0]


def ticks_to_capture(model):
    policy = {"predators": Learned(model), **OPPONENTS}
    result = terrarium.evaluate(SCENARIO, [policy], seeds=range(200), controls=False)
    (measures,) = result["policies"].values()
    return measures["episode_ticks"]["mean"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=300_000, help="agent-steps to train for")
    steps = parser.parse_args().steps

    env = Slots(terrarium.vector_env(SCENARIO, worlds=64, seed=TRAINING_SEED, policies=OPPONENTS))
    env = VecNormalize(env, norm_obs=False)  # the rewards run to 100
    model = PPO(
        "MlpPolicy",
        env,
        learning_rate=2e-3,
        n_steps=32,
        batch_size=512,
        n_epochs=4,
        gamma=0.95,
        seed=0,
    )
    print(f"Ticks to a capture before training: {ticks_to_capture(model):.1f}")
    model.learn(steps)
    print(f"Ticks to a capture after training: {ticks_to_capture(model):.1f}")


if __name__ == "__main__":
    main()

"""The `[training]` section: how `terrarium train` learns a scenario. It changes no world."""

from typing import Annotated, Literal

from pydantic import Field

from ..engine.settings import Settings
from ..systems.rules import Share

Algorithm = Literal["ppo", "poca", "dqn"]
Rate = Annotated[float, Field(gt=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1000)]
Width = Annotated[int, Field(ge=4, le=1024)]


class PPOSettings(Settings):
    """For `ppo` and `poca`."""

    learning_rate: Rate = 0.02
    """Muon's step size at the start. It falls linearly to 0."""
    discount: Share = 0.995
    """How much of its worth a reward keeps for each tick of delay."""
    trace: Share = 0.9
    """The lambda of the lambda-return: 0 trusts the critic, 1 the rewards."""
    entropy: Weight = 0.01
    """The weight of the bonus for varied actions, at the start."""
    final_entropy: Weight = 0.003
    """The same at the end. It changes linearly."""
    clip: Rate = 0.2
    """How far an update may change an action's probability, as a share of it."""
    epochs: Annotated[int, Field(ge=1, le=100)] = 1
    """Passes over each rollout."""
    minibatch: Annotated[int, Field(ge=2, le=1_000_000)] = 4096
    """Agent-steps in each gradient step."""
    critic_width: Width = 64
    """Units in each of the critic's layers."""


class DQNSettings(Settings):
    """For `dqn`."""

    learning_rate: Rate = 0.01
    """Muon's step size at the start. It falls linearly to 0."""
    discount: Share = 0.99
    """How much of its worth a reward keeps for each tick of delay."""
    trace: Share = 0.9
    """The lambda of the multi-step targets: 0 gives the one-step target."""
    exploration: Share = 0.4
    """The share of actions that are random, at the start."""
    final_exploration: Share = 0.05
    """The same at the end. It changes linearly."""
    gap: Annotated[float, Field(ge=0, lt=1)] = 0.95
    """Advantage learning: an action's target is lowered by this share of its shortfall."""
    memory: Annotated[int, Field(ge=1, le=1000)] = 4
    """The latest rollouts that are kept for replay."""
    replays: Annotated[int, Field(ge=0, le=100)] = 1
    """How many of them are replayed after each new one has been learned from."""
    target_lag: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """The share of the target network that is kept when it moves towards the learning one."""
    minibatch: Annotated[int, Field(ge=2, le=1_000_000)] = 4096
    """Agent-steps in each gradient step."""
    critic_width: Width = 64
    """Units in each layer of the stream that values a state."""


class TrainingSettings(Settings):
    """How `terrarium train` learns this scenario."""

    algo: Algorithm = "ppo"
    """The algorithm, unless `--algo` names another."""
    teams: list[int | str] = Field(default=[])
    """The teams that learn, unless `--team` names others. By default, all."""
    worlds: Annotated[int, Field(ge=1, le=65_536)] | None = None
    """Worlds played at once. By default up to 256, for 3,840 learning agents (`dqn`: 1,920)."""
    slots: Annotated[int, Field(ge=1, le=5_000_000)] | None = None
    """The most learning agents in a world. Set it if a mod spawns more than start or are born."""
    rollout: Annotated[int, Field(ge=1, le=10_000)] = 16
    """Ticks played between updates."""
    short_episode: Annotated[int, Field(ge=0)] = 800
    """Three worlds in four start afresh after this many ticks, to show more maps. 0 is never."""
    needy_start: bool | None = None
    """Whether their founders start with random hunger and thirst. By default yes, but for `dqn`."""
    width: Width = 128
    """Units in each of the policy's two hidden layers."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the products in an update. `auto` is bfloat16 where the hardware has it."""
    ppo: PPOSettings = PPOSettings()
    dqn: DQNSettings = DQNSettings()

"""The interface between a world and whatever decides for its agents."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from ...engine.world import World


@dataclass(frozen=True)
class Interface:
    """What a policy will be shown, and may do."""

    blocks: dict[str, slice]  # the blocks its group observes, and where each lies
    actions: tuple[str, ...]  # all the scenario's, by code
    permitted: tuple[int, ...]  # the codes of those its group has
    observation_size: int
    # For the blocks that hold offsets, the cells that an offset of 1 stands for.
    scales: dict[str, float] = field(default_factory=dict)

    def require(self, policy: str, blocks: Iterable[str] = (), actions: Iterable[str] = ()) -> None:
        """Refuse a world that lacks any of these observation blocks or actions."""
        missing = [name for name in blocks if name not in self.blocks]
        missing += [name for name in actions if name not in self.actions]
        if missing:
            raise TerrariumError(
                f"The policy {policy!r} needs {', '.join(missing)}, which this scenario leaves "
                'out. Add them back, or choose another policy, such as "random".'
            )


@dataclass
class Percepts:
    """One tick's input for the agents of a policy, in every world of the batch: a row for each."""

    observations: Array  # float32 [agents, observation size]; do not change or keep it
    masks: Array  # bool [agents, actions]
    memory: Array  # float32 [agents, memory_size]; write to it in place
    ids: Array
    worlds: Array
    # For what a policy may know beyond observations, such as `world.clock` for a kernel's draws.
    world: World

    def random(self, stream: str, draws: int | None = None) -> Array:
        """Seeded numbers in [0, 1): [agents], or [agents, draws]."""
        return self.world.random_for(self.worlds, self.ids, stream, draws)


class Policy:
    """Chooses for many agents at once. Subclass it, and keep per-agent state only in `memory`."""

    memory_size = 0  # floats per agent: zero at birth, and kept in snapshots and forks

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def hash(self) -> str:
        """Identifies learned weights in replays and reports; empty for a script."""
        return ""

    def bind(self, interface: Interface) -> None:
        """Called before `act`, once per group. Raise TerrariumError if the world does not fit."""

    def act(self, percepts: Percepts) -> Array:
        """An action code for each agent."""
        raise NotImplementedError

    def usage(self, world: World, index: int) -> dict[str, float]:
        """What it has spent on one world, such as calls to a server, for a run's summary."""
        return {}

    def action_values(self, percepts: Percepts) -> Array | None:
        """A score for each action, [agents, actions], for the viewer; None if there are none."""
        return None

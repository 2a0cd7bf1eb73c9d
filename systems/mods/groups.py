"""Groups of agents that share a reward and an episode.

What a group earns waits in each member's `Membership` until the tick closes, and then moves to
`Reward.group`. So it makes no difference whether it was earned during the tick or just before it.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from ...components import Needs, Reward, Team, Turn
from ...engine.arrays import Array
from ...engine.errors import ModError, TerrariumError, suggest
from ...engine.jit import lean_kernel
from ...engine.mod import Mod
from ...engine.schema import Float32, Int8, Int32
from ...engine.settings import Settings
from ...engine.table import ID, WORLD
from ...engine.world import Ending, World
from ..death import Weight
from ..world_view import WorldView

NO_GROUP = 0
MAX_REWARD = 1e30  # rewards are float32, and this leaves room to add them up


@dataclass
class Membership:
    """The group that an agent is in, and what the group has in store for it this tick."""

    group: Int32 = NO_GROUP
    reward: Float32 = 0.0
    ending: Int8 = Ending.RUNNING


@dataclass
class GroupCount:
    """How many groups the world has had. Their ids count from 1, the teams' first."""

    made: Int32 = 0


class TeamRewardSettings(Settings):
    """What a team earns together."""

    team_reward: dict[str, Weight] | None = None
    """Makes the team a group, paid this much whenever one of these agents is an event's subject."""


class TeamGroups:
    """The scenario's `team_reward` keys, as tables by `Team.group`."""

    def __init__(self, world: World, settings: dict[str, TeamRewardSettings]) -> None:
        sections, events = world.blueprint.groups, world.blueprint.events
        self.rates = np.zeros((len(sections), len(events)))
        ids: dict[int, int] = {}
        for index, section in enumerate(sections):
            rewards = settings[section.name].team_reward
            if rewards is not None:
                ids.setdefault(section.team, len(ids) + 1)
            for event, amount in (rewards or {}).items():
                if event not in events:
                    raise TerrariumError(
                        f"agents.{section.name}.team_reward: there is no event named {event!r}. "
                        + suggest(event, events)
                    )
                self.rates[index, events.index(event)] = amount
        self.count = len(ids)
        self.ids = np.array([ids.get(section.team, NO_GROUP) for section in sections])
        self.paying: Array = np.count_nonzero(self.rates, axis=0) > 0  # by kind of event


def setup(mod: Mod) -> None:
    settings = mod.add_group_settings(TeamRewardSettings)
    mod.add_component(Membership, bounds={"ending": (0, max(Ending))})
    mod.add_singleton(GroupCount)
    mod.add_service(TeamGroups, lambda world: TeamGroups(world, settings))
    mod.on_map(_count_teams)
    mod.on_spawn("agent", _join_teams)
    mod.add_system(group_rewards, after=mod.blueprint.systems[-1].name)
    for command in (new_group, join_group, leave_group, disband_group, reward_group, end_group):
        mod.add_command(command.__name__, command)


def _count_teams(world: World, worlds: Array) -> None:
    world.singleton(GroupCount)["made"][worlds] = world.service(TeamGroups).count


def _join_teams(world: World, rows: Array) -> None:
    raw = world.agents.raw
    rows = rows[raw[Membership]["group"][rows] == NO_GROUP]
    raw[Membership]["group"][rows] = world.service(TeamGroups).ids[raw[Team]["group"][rows]]


def group_rewards(world: World) -> None:
    """Pays the team rewards, then hands every member what its group had in store for it."""
    teams, events = world.service(TeamGroups), world.events.all()
    everyone: list[Any] = [world.agents.raw, *world.agents.removed]
    if len(events) and np.count_nonzero(paid := teams.paying[events["kind"]]):
        events = events.compress(paid)
        subjects = _keys(events["world"], events["subject"])
        for part in everyone:
            rows, found = _look_up(subjects, _keys(part[WORLD], part[ID]))
            rows, kinds = rows[found], events["kind"][found]
            amounts = teams.rates[part[Team]["group"][rows], kinds]
            _pay(world, part[WORLD][rows], part[Membership]["group"][rows], amounts)
    for part in everyone:
        _hand_over(part[Membership], part[Reward], part[Turn])


def reward_groups(world: World, rows: Any, amount: Any) -> None:
    """For a batch: add `amount` (one number, or one per row) to the group of each agent row."""
    agents = world.agents
    rows = agents.select(rows)
    amounts = np.broadcast_to(amount, rows.shape)
    _check_reward(float(np.abs(amounts).max(initial=0)))
    _pay(world, agents.world[rows], agents.raw[Membership]["group"][rows], amounts)


def _pay(world: World, worlds: Array, groups: Array, amounts: Array) -> None:
    if len(worlds) == 0:
        return
    earners, which = np.unique(_keys(worlds, groups), return_inverse=True)
    totals = np.bincount(which, amounts * (groups != NO_GROUP))
    for part, present in _still_members(world):
        places, found = _look_up(_keys(part[WORLD], part[Membership]["group"]), earners)
        part[Membership]["reward"] += totals[places] * (found & present)


def _still_members(world: World) -> Iterator[tuple[Any, Any]]:
    """Columns, and which of their rows count: the living, and those who died in this tick."""
    yield world.agents.raw, True
    for gone in world.agents.removed:
        yield gone, gone[Needs]["health"] == 0


def _keys(worlds: Array, numbers: Array) -> Array:
    return np.asarray(worlds.astype(np.int64) << 32 | numbers)


def _look_up(wanted: Array, ascending: Array) -> tuple[Array, Array]:
    """Where each of `wanted` is, and whether it is there at all."""
    if len(ascending) == 0:
        return np.zeros(len(wanted), np.int64), np.zeros(len(wanted), bool)
    places = np.minimum(np.searchsorted(ascending, wanted), len(ascending) - 1)
    return places, ascending[places] == wanted


@lean_kernel
def _hand_over(membership: Array, reward: Array, turn: Array) -> None:
    for row in range(len(membership)):
        member = membership[row]
        reward[row].group += member.reward
        turn[row].ending = turn[row].ending or member.ending
        member.reward, member.ending = 0.0, Ending.RUNNING.value


# The commands. Replays store them, so their arguments are never trusted.


def new_group(world: World, index: int) -> int:
    made = world.singleton(GroupCount)["made"]
    made[index] += 1
    return int(made[index])


def join_group(world: World, index: int, group: int, agent: int) -> None:
    _check_group(world, index, group)
    row, groups = _row_of(world, index, agent), world.agents.raw[Membership]["group"]
    if row < 0:
        raise TerrariumError(f"There is no living agent {agent}.")
    if groups[row] not in (NO_GROUP, group):
        raise TerrariumError(
            f"Agent {agent} is already in group {groups[row]}. Unregister it there first."
        )
    groups[row] = group


def leave_group(world: World, index: int, group: int, agent: int) -> None:
    row, groups = _row_of(world, index, agent), world.agents.raw[Membership]["group"]
    if row >= 0 and groups[row] == group:
        groups[row] = NO_GROUP


def disband_group(world: World, index: int, group: int) -> None:
    for column, rows in _members(world, index, group):
        column["group"][rows] = NO_GROUP


def reward_group(world: World, index: int, group: int, amount: float, replace: bool) -> None:
    _check_reward(amount)
    for column, rows in _members(world, index, group):
        column["reward"][rows] = amount if replace else column["reward"][rows] + amount


def end_group(world: World, index: int, group: int, truncated: bool) -> None:
    for column, rows in _members(world, index, group):
        rows = rows[column["ending"][rows] == Ending.RUNNING]  # the first ending stands
        column["ending"][rows] = Ending.TRUNCATED if truncated else Ending.TERMINATED


def _members(world: World, index: int, group: int) -> Iterator[tuple[Array, Array]]:
    """Membership columns, each with the rows of the group's members; the living come first."""
    _check_group(world, index, group)
    for part, present in _still_members(world):
        start, stop = np.searchsorted(part[WORLD], np.array([index, index + 1], np.int32))
        rows = start + np.flatnonzero(part[Membership]["group"][start:stop] == group)
        yield part[Membership], rows[np.broadcast_to(present, len(part[WORLD]))[rows]]


def _row_of(world: World, index: int, agent: int) -> int:
    if not isinstance(agent, int | np.integer):
        raise TerrariumError(f"Expected an agent's id, a whole number, but got {agent!r}.")
    known = 0 < agent < world.clock["next_id"][index]
    return int(world.agents.find(index, agent)[0]) if known else -1


def _check_group(world: World, index: int, group: int) -> None:
    if not isinstance(group, int) or not 0 < group <= world.singleton(GroupCount)["made"][index]:
        raise TerrariumError(f"There is no group {group!r} in this world.")


def _check_reward(amount: float) -> None:
    if not isinstance(amount, Real) or not abs(amount) <= MAX_REWARD:
        raise TerrariumError(
            f"A group reward must be a finite number, at most {MAX_REWARD:g} either way, "
            f"but got {amount!r}."
        )


class AgentGroup:
    """A handle on one group. All that it knows is in the world, so replays and copies have it.

    `host` is a `Simulation`, a `parallel_env` or a `ScenarioEnvironment`, where every change is a
    recorded command; or the world that a mod's system is given, with `index` for one of a batch.
    Agents are named as the host names them. Without `id`, a new group is made.
    """

    def __init__(self, host: Any, index: int = 0, *, id: int | None = None) -> None:
        self._host = host = getattr(host, "unwrapped", host)
        self._world, self._index = _locate(host, index)
        self._made_here = id is None
        self._id = self._found() if id is None else operator.index(id)
        _check_group(self._world, self._index, self._id)

    @property
    def id(self) -> int:
        """Unique within the episode. An adapter's reset makes the group anew, with its members."""
        if self._made_here and self not in getattr(self._host, "kept_groups", [self]):
            self._id = self._found()
        return self._id

    @classmethod
    def of(cls, host: Any, agent: Any, index: int = 0) -> Self | None:
        """The group that a living agent is in, such as its team's; None if there is none."""
        host = getattr(host, "unwrapped", host)
        world, index = _locate(host, index)
        row = _row_of(world, index, _entity(host, agent))
        group = NO_GROUP if row < 0 else int(world.agents.raw[Membership]["group"][row])
        return None if group == NO_GROUP else cls(host, index, id=group)

    @property
    def registered_agents(self) -> list[Any]:
        """The living members, oldest first."""
        _, rows = next(_members(self._world, self._index, self.id))
        name_of = getattr(self._host, "agent_of", int)
        ids = self._world.agents.ids[rows].tolist()
        return [entity if (name := name_of(entity)) is None else name for entity in ids]

    def register_agent(self, agent: Any) -> None:
        """It gets nothing that the group earned before. An agent is in one group at a time."""
        self._do(join_group, group=self.id, agent=_entity(self._host, agent))

    def unregister_agent(self, agent: Any) -> None:
        """It keeps what it has already earned this tick."""
        self._do(leave_group, group=self.id, agent=_entity(self._host, agent))

    def add_group_reward(self, reward: float) -> None:
        """Give all of `reward` to each present member, on top of this tick's group reward."""
        self._do(reward_group, group=self.id, amount=reward, replace=False)

    def set_group_reward(self, reward: float) -> None:
        """Replace each present member's group reward for this tick."""
        self._do(reward_group, group=self.id, amount=reward, replace=True)

    def end_group_episode(self) -> None:
        """Report every member as terminated when the tick closes. They stay members."""
        self._do(end_group, group=self.id, truncated=False)

    def group_episode_interrupted(self) -> None:
        """The same, but as truncated, so that a learner bootstraps."""
        self._do(end_group, group=self.id, truncated=True)

    def dispose(self) -> None:
        """Unregister everyone. No episode ends."""
        self._do(disband_group, group=self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dispose()

    def __repr__(self) -> str:
        return f"<AgentGroup {self.id}>"

    def _found(self) -> int:
        getattr(self._host, "kept_groups", {})[self] = None
        return int(self._do(new_group))

    def _do(self, command: Callable[..., Any], **arguments: Any) -> Any:
        if isinstance(self._host, World | WorldView):
            return command(self._world, self._index, **arguments)
        try:
            return getattr(self._host, "simulation", self._host).apply(
                command.__name__, **arguments
            )
        except ModError as error:  # the mistake is the caller's, not this mod's
            raise (error.__cause__ or error) from None


def _locate(host: Any, index: int) -> tuple[World, int]:
    """The batch behind a host, and the number of the host's world in it."""
    if isinstance(host, WorldView):
        host, index = host.batch, host.index
    world = getattr(getattr(host, "simulation", host), "world", host)
    if not isinstance(world, World) or not (world is host or world.count == 1):
        raise TerrariumError(
            "A group belongs to a Simulation, a parallel_env, a ScenarioEnvironment or a World, "
            "such as a vector_env's `batch.world`."
        )
    if Membership not in world.agents:
        raise TerrariumError('Groups need their mod. Add mods=["groups"].')
    if not 0 <= index < world.count:
        raise TerrariumError(f"World numbers go from 0 to {world.count - 1}.")
    return world, index


def _entity(host: Any, agent: Any) -> Any:
    return host.entity_of(agent) if hasattr(host, "entity_of") else agent

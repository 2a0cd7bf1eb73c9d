"""The measures that count: survival, deaths, events, actions, precision and returns."""

from typing import Any

import numpy as np

from ...engine.arrays import Array
from ...engine.jit import lean_kernel
from ...engine.table import row_of
from ...systems.rules import Event
from .frame import Frame

# Each action whose precision is measured, and the event that shows it landed.
PRESSES = {"EAT": Event.ATE, "DRINK": Event.DRANK}


def share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None


class Tally:
    def __init__(self, frame: Frame) -> None:
        schema = frame.schema
        worlds, groups = frame.worlds, len(frame.groups)
        self._founders = [group["founders"] for group in schema["groups"]]
        self._last_founder = sum(self._founders)  # an id
        self._at_start = self._alive(frame, founders_only=False).tolist()
        self._action_names = [f"action_{name}" for name in schema["actions"]]
        self._death_names = [f"deaths_{cause}" for cause in schema["causes"]]
        self._event_names = {
            code: f"event_{name}"
            for code, name in enumerate(schema["events"])
            if code not in (Event.BORN, Event.DIED)
        }
        self._actions = np.zeros((worlds, groups, len(schema["actions"])), np.int64)
        # The extra group is for events whose subject is no agent.
        self._events = np.zeros((worlds, groups + 1, len(schema["events"])), np.int64)
        self._landed = np.zeros_like(self._events)  # those whose subject chose the matching action
        self._deaths = np.zeros((worlds, groups + 1, len(schema["causes"])), np.int64)
        self._own_reward = np.zeros((worlds, groups))
        self._pressed = np.full(len(schema["events"]), -1)
        for action, event in PRESSES.items():
            if action in schema["actions"]:
                self._pressed[event] = schema["actions"].index(action)
        self._parts = [list(range(groups)), *frame.teams.values(), *frame.groups.values()]
        self._group_return = np.zeros((worlds, len(self._parts)))
        self._members = np.zeros((len(self._parts), groups), bool)
        for index, part in enumerate(self._parts):
            self._members[index, part] = True
        self._scratch = np.zeros((2, groups))

    def update(self, frame: Frame) -> None:
        acted, agents = frame.acted, frame.agents
        team, reward = acted["Team"], acted["Reward"]
        if _count_turns(self._actions, self._own_reward, acted.world, team, reward, frame.actions):
            _add_group_rewards(
                self._group_return, self._members, self._scratch, acted.starts, team, reward
            )
        if len(frame.events):
            _count_events(
                *(self._events, self._landed, self._deaths, self._pressed, frame.events),
                *(acted.starts, acted.ids, team, frame.actions),
                *(agents.starts, agents.ids, agents["Team"]),
            )

    def agent_values(self, frame: Frame, world: int, groups: list[int]) -> dict[str, Any]:
        schema, agents = frame.schema, frame.agents
        rows = agents.span(world)
        ids = agents.ids[rows][frame.in_groups(agents["Team"]["group"][rows], groups)]
        whole = [*groups, -1] if len(groups) == len(frame.groups) else groups
        actions = self._actions[world].take(groups, 0).sum(0)
        events, landed, deaths = (
            counts[world].take(whole, 0).sum(0).tolist()
            for counts in (self._events, self._landed, self._deaths)
        )
        founders = sum(self._founders[group] for group in groups)
        values: dict[str, Any] = {
            "survival": share(np.count_nonzero(ids <= self._last_founder), founders),
            "alive": len(ids),
            "births": events[Event.BORN],
            "deaths": events[Event.DIED],
        }
        values.update(zip(self._death_names, deaths, strict=True))
        for action, event in PRESSES.items():
            if action in schema["actions"]:
                presses, name = actions[self._pressed[event]], action.lower()
                values[f"{name}_precision"] = landed[event], presses
                values |= {f"{name}_landed": landed[event], f"{name}_presses": presses}
        steps = int(actions.sum())
        used = actions[actions > 0] / steps
        lives = sum(self._at_start[world][group] for group in groups) + events[Event.BORN]
        values |= {
            "action_entropy": abs((used * np.log2(used)).sum()) if steps else None,
            "meals_per_agent": share(events[Event.ATE], lives),
            "own_return": share(self._own_reward[world].take(groups).sum(), lives),
            "group_return": self._group_return[world, self._parts.index(groups)],
            "agent_steps": steps,
        }
        values.update(zip(self._action_names, actions.tolist(), strict=True))
        return values | {name: events[code] for code, name in self._event_names.items()}

    def sample(self, frame: Frame) -> dict[str, Array]:
        alive = self._alive(frame, founders_only=False)
        curves = {"population": alive.sum(1)}
        if self._last_founder:
            founders = self._alive(frame, founders_only=True).sum(1)
            curves = {"survival": founders / self._last_founder, **curves}
        if len(frame.teams) > 1:
            for team, groups in frame.teams.items():
                curves[f"population of team {team}"] = alive[:, groups].sum(1)
        return curves

    def _alive(self, frame: Frame, *, founders_only: bool) -> Array:
        """[worlds, groups]"""
        agents, groups = frame.agents, len(frame.groups)
        places = agents.world * groups + agents["Team"]["group"]
        if founders_only:
            places = places[agents.ids <= self._last_founder]
        return np.bincount(places, minlength=frame.worlds * groups).reshape(-1, groups)


@lean_kernel
def _count_turns(
    counts: Array, own: Array, worlds: Array, team: Array, reward: Array, actions: Array
) -> bool:
    """Returns whether anyone had a group reward."""
    shared = False
    for row in range(np.uint64(len(actions))):
        world, group = np.uint64(worlds[row]), np.uint64(team[row].group)
        counts[world, group, np.uint64(actions[row])] += 1
        own[world, group] += reward[row].own
        shared |= reward[row].group != 0
    return shared


@lean_kernel
def _add_group_rewards(
    returns: Array, members: Array, scratch: Array, starts: Array, team: Array, reward: Array
) -> None:
    """Adds the mean over the members now playing, so that those already dead do not dilute it."""
    for world in range(len(returns)):
        scratch[:] = 0
        for row in range(starts[world], starts[world + 1]):
            scratch[0, team[row].group] += reward[row].group
            scratch[1, team[row].group] += 1
        for part in range(len(members)):
            earned = playing = 0.0
            for group in range(members.shape[1]):
                earned += scratch[0, group] * members[part, group]
                playing += scratch[1, group] * members[part, group]
            returns[world, part] += earned / max(playing, 1)


@lean_kernel
def _count_events(
    counts: Array,
    landed: Array,
    deaths: Array,
    pressed: Array,
    events: Array,
    acted_starts: Array,
    acted_ids: Array,
    acted_team: Array,
    actions: Array,
    alive_starts: Array,
    alive_ids: Array,
    alive_team: Array,
) -> None:
    for index in range(len(events)):
        event = events[index]
        world, kind = event.world, event.kind
        if min(world, kind) < 0 or world >= len(counts) or kind >= counts.shape[2]:
            continue
        group = counts.shape[1] - 1
        row = row_of(acted_ids, acted_starts, world, event.subject)
        if row >= 0:
            group = acted_team[row].group
            landed[world, group, kind] += actions[row] == pressed[kind]
        else:
            newborn = row_of(alive_ids, alive_starts, world, event.subject)
            if newborn >= 0:
                group = alive_team[newborn].group
        counts[world, group, kind] += 1
        cause = np.int64(event.value)
        if (kind == Event.DIED) & (cause >= 0) & (cause < deaths.shape[2]):
            deaths[world, group, cause] += 1

"""MATE gives a child with a mixed genome. Every scenario loads it; `[births]` turns it on."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from ...components import Action, Genome, Needs, Parents, Position, Team, Turn
from ...engine.arrays import Array
from ...engine.events import write_event
from ...engine.history import EVENT
from ...engine.jit import lean_kernel
from ...engine.mod import Mod
from ...engine.schema import Int32, values
from ...engine.settings import Changeable, Settings
from ...engine.world import World
from ..birth import spawn_agents
from ..crowd import Crowd, nearest_adjacent
from ..grid import View
from ..movement import can_pay
from ..rules import JOY, Event, Share
from ..space import Space
from ..turn import clamped, take_action
from ._order import in_seeded_order

DEFAULT_GROWTH = 10  # the population limit, as a multiple of the founders

Ticks = Annotated[int, Field(ge=0, le=10**9)]


class BirthSettings(Settings):
    """Whether and how agents have children."""

    enabled: bool = False
    """Whether MATE can happen."""
    cost: Changeable[Share] = 0.0
    """Energy that the agent choosing MATE pays."""
    dowry: Changeable[Annotated[float, Field(ge=0, le=0.5)]] = 0.0
    """Hunger that each parent pays. Above 0, the child starts with the two shares and no more."""
    min_hunger: Changeable[Share] = 0.0
    """Both parents must be at least this well fed."""
    maturity: Changeable[Ticks] = 0
    """The age, in ticks, from which a child can be a parent. Founders start as adults."""
    recovery: Changeable[Ticks] = 0
    """Ticks after mating until either parent can mate again."""
    mutation_rate: Changeable[Share] = 0.0
    """The chance that each of a child's genes mutates."""
    mutation_size: Changeable[Share] = 0.1
    """A mutation moves a gene by up to this much either way, bouncing off 0 and 1."""
    max_population: Annotated[int, Field(ge=1, le=5_000_000)] | None = None
    """MATE cannot happen in a world with this many agents. By default, ten times the founders."""


@dataclass
class Lineage:
    """Where the agent comes from, counted along first parents: the ones that chose MATE."""

    born: Int32 = 0  # the tick
    generation: Int32 = 0  # 0 for an agent with no parents
    founder: Int32 = 0  # the id of its ancestor of generation 0


@dataclass
class Fertility:
    """The first tick at which the agent can be a parent."""

    ready_at: Int32 = 0


class _Adults(NamedTuple):
    worlds: Array
    ids: Array
    needs: Array
    fertility: Array
    clock: Array
    rules: Array
    room: Array  # how many more agents each world may have


def setup(mod: Mod) -> None:
    settings = mod.add_settings("births", BirthSettings)
    if settings.enabled:
        founders = sum(group.founders for group in mod.blueprint.groups)
        mod.blueprint.population_limit = settings.max_population or DEFAULT_GROWTH * founders
        mod.add_component(Lineage)
        mod.add_component(Fertility)
        mod.on_spawn("agent", record_lineage)
        mod.amend_mask("MATE", _can_mate)
        mod.add_system(mating, before="resolve")
        mod.add_system(childbirth, after="birth")


def fertile(world: World) -> Array:
    """Whether each agent is old enough, recovered and fed enough to be a parent."""
    flags = np.empty(len(world.agents), bool)
    _flag_fertile(flags, _adults(world))
    return flags


def mating(world: World) -> None:
    """Carries out MATE."""
    suitors = take_action(world, "MATE")
    if len(suitors) == 0:
        return
    raw, space = world.agents.raw, world.service(Space)
    events = np.empty(len(suitors), EVENT)
    couples = _mate(
        in_seeded_order(world, suitors, "mating"),
        *(_adults(world), raw[Action], raw[Turn], raw[Position], space.crowd, space.view),
        *(np.full(len(world.agents), -1), events),
    )
    world.events.extend(events[:couples])


def childbirth(world: World) -> None:
    """Each couple that lived through the tick has a child, on the cell of the one that chose."""
    agents, matings = world.agents, world.events.named("mated")
    if len(matings) == 0:
        return
    first, second = (agents.find(matings["world"], matings[who]) for who in ("subject", "target"))
    both_live = (first >= 0) & (second >= 0)
    first, second = first[both_live], second[both_live]
    worlds, here = agents.world[first], agents.raw[Position][first]
    rules, start = world.settings("births")[worlds], world.blueprint.settings["needs"].start
    hunger = np.where(rules["dowry"] > 0, 2 * rules["dowry"], start.hunger)
    spawn_agents(
        *(world, worlds, here["x"], here["y"], agents.raw[Team]["group"][first]),
        values(Genome, genes=_inherit(world, first, second, rules)),
        values(Parents, first=agents.ids[first], second=agents.ids[second]),
        values(Needs, **{**dict(start), "hunger": hunger}),
        values(Fertility, ready_at=world.tick[worlds] + rules["maturity"]),
    )


def record_lineage(world: World, rows: Array) -> None:
    """A newcomer continues its first parent's line, or with none alive founds its own."""
    agents = world.agents
    lineage, worlds = agents.raw[Lineage], agents.world[rows]
    parent = agents.find(worlds, agents.raw[Parents]["first"][rows])
    lineage["born"][rows] = world.tick[worlds]
    lineage["generation"][rows] = np.where(parent >= 0, lineage["generation"][parent] + 1, 0)
    lineage["founder"][rows] = np.where(parent >= 0, lineage["founder"][parent], agents.ids[rows])


def _inherit(world: World, first: Array, second: Array, rules: Array) -> Array:
    """A genome per couple: each gene from either parent, and then perhaps mutated."""
    agents = world.agents
    genes = agents.raw[Genome]["genes"]
    crossover, chance, step = (
        world.random_for(agents.world[first], agents.ids[first], stream, genes.shape[1])
        for stream in ("crossover", "mutation", "mutation size")
    )
    mutates = chance < rules["mutation_rate"][:, None]
    change = mutates * (2 * step - 1) * rules["mutation_size"][:, None]
    # Clipping would pile genes up at the two ends.
    mixed: Array = np.abs(np.where(crossover < 0.5, genes[first], genes[second]) + change)
    return np.where(mixed > 1, 2 - mixed, mixed)


def _adults(world: World) -> _Adults:
    agents = world.agents
    return _Adults(
        *(agents.world, agents.ids, agents.raw[Needs], agents.raw[Fertility], world.clock),
        world.settings("births"),
        world.blueprint.population_limit - agents.counts(),
    )


def _can_mate(world: World, _: Array) -> Array:
    can, space = np.empty(len(world.agents), bool), world.service(Space)
    _flag_matches(can, _adults(world), space.crowd, space.view)
    return can


@lean_kernel
def _is_fertile(adults: _Adults, row: int) -> bool:
    rules, now = adults.rules[adults.worlds[row]], adults.clock[adults.worlds[row]]
    fed = can_pay(adults.needs[row].hunger, max(rules.dowry, rules.min_hunger))
    return bool(fed & (now.tick >= adults.fertility[row].ready_at))


@lean_kernel
def _neighbour(adults: _Adults, crowd: Crowd, view: View, row: int) -> int:
    return nearest_adjacent(crowd, view, row, adults.clock[adults.worlds[row]], adults.ids[row])


@lean_kernel
def _can_choose(adults: _Adults, row: int) -> bool:
    world = adults.worlds[row]
    pays = can_pay(adults.needs[row].energy, adults.rules[world].cost)
    return bool(pays & (adults.room[world] > 0) & _is_fertile(adults, row))


@lean_kernel
def _flag_fertile(flags: Array, adults: _Adults) -> None:
    for row in range(len(flags)):
        flags[row] = _is_fertile(adults, row)


@lean_kernel
def _flag_matches(can: Array, adults: _Adults, crowd: Crowd, view: View) -> None:
    for row in range(len(can)):
        partner = _neighbour(adults, crowd, view, row) if _can_choose(adults, row) else -1
        can[row] = partner >= 0 and _is_fertile(adults, partner)


@lean_kernel
def _become_parent(adults: _Adults, turn: Array, row: int, rules: Any, tick: int) -> None:
    adults.needs[row].hunger = clamped(adults.needs[row].hunger - rules.dowry)
    adults.fertility[row].ready_at = tick + rules.recovery
    turn[row].feelings |= JOY


@lean_kernel
def _mate(
    suitors: Array,
    adults: _Adults,
    action: Array,
    turn: Array,
    position: Array,
    crowd: Crowd,
    view: View,
    chosen: Array,
    events: Array,
) -> int:
    """Fills `chosen` with each successful suitor's partner. Returns the number of couples."""
    couples = 0
    for row in suitors:
        world, needs = adults.worlds[row], adults.needs[row]
        rules, partner = adults.rules[world], _neighbour(adults, crowd, view, row)
        if partner >= 0 and chosen[partner] == row:  # two who choose each other have one child
            succeeds = can_pay(needs.energy, rules.cost)
        else:
            succeeds = partner >= 0 and _can_choose(adults, row) and _is_fertile(adults, partner)
            if succeeds:
                chosen[row] = partner
                adults.room[world] -= 1
                _become_parent(adults, turn, row, rules, adults.clock[world].tick)
                _become_parent(adults, turn, partner, rules, adults.clock[world].tick)
                first, second, here = adults.ids[row], adults.ids[partner], position[row]
                write_event(events[couples], world, Event.MATED.value, first, second, here, 0.0)
                couples += 1
        needs.energy = clamped(needs.energy - rules.cost * succeeds)
        action[row].failed = not succeeds
    return couples

"""MATE gives a child with a mixed genome. Every scenario loads it; `[births]` turns it on."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ...components import Action, Genome, Needs, Parents, Position, Team, Turn
from ...engine.arrays import Array
from ...engine.mod import Mod
from ...engine.schema import values
from ...engine.settings import Changeable, Settings
from ...engine.world import World
from ..birth import spawn_agents
from ..rules import JOY, TOLERANCE, Share
from ..space import Space
from ..turn import take_action

DEFAULT_GROWTH = 10  # the population limit, as a multiple of the founders


class BirthSettings(Settings):
    """Whether and how agents have children."""

    enabled: bool = False
    """Whether MATE can happen."""
    cost: Changeable[Share] = 0.0
    """Energy that the agent choosing MATE pays."""
    max_population: Annotated[int, Field(ge=1, le=5_000_000)] | None = None
    """MATE cannot happen in a world with this many agents. By default, ten times the founders."""


def setup(mod: Mod) -> None:
    settings = mod.add_settings("births", BirthSettings)
    if settings.enabled:
        founders = sum(group.founders for group in mod.blueprint.groups)
        mod.blueprint.population_limit = settings.max_population or DEFAULT_GROWTH * founders
        mod.amend_mask("MATE", lambda world, _: _partners(world, slice(None)) >= 0)
        mod.add_system(mating, before="resolve")
        mod.add_system(childbirth, after="birth")


def _room(world: World) -> Array:
    """How many more agents each world may have."""
    return world.blueprint.population_limit - world.agents.counts()


def _partners(world: World, rows: Array | slice) -> Array:
    """The row of the agent that each would mate with, or -1 where it cannot."""
    agents = world.agents
    worlds = agents.world[rows]
    pays = agents[Needs]["energy"][rows] + TOLERANCE >= world.settings("births")["cost"][worlds]
    return np.where(
        pays & (_room(world)[worlds] > 0), world.service(Space).nearest_adjacent(rows), -1
    )


def mating(world: World) -> None:
    """Carries out MATE."""
    agents, suitors = world.agents, take_action(world, "MATE")
    if len(suitors) == 0:
        return
    partners = _partners(world, suitors)
    agents[Action]["failed"][suitors] = True
    # When places are short, or two choose each other, a seeded draw decides who goes first.
    luck = world.random_for(agents.world[suitors], agents.ids[suitors], "mating")
    room, couples = _room(world), set()
    for index in np.argsort(luck):
        row, partner = suitors[index], partners[index]
        home, couple = agents.world[row], frozenset((row, partner))
        if partner < 0 or (couple not in couples and room[home] <= 0):
            continue
        agents[Action]["failed"][row] = False
        agents[Needs]["energy"][row] -= world.settings("births")["cost"][home]
        agents[Turn]["feelings"][[row, partner]] |= JOY
        if couple not in couples:
            couples.add(couple)
            room[home] -= 1
            x, y = agents[Position][row]
            world.events.emit(
                "mated", home, subject=agents.ids[row], target=agents.ids[partner], x=x, y=y
            )


def childbirth(world: World) -> None:
    """Each couple that lived through the tick has a child, on the cell of the one that chose."""
    agents, matings = world.agents, world.events.named("mated")
    if len(matings) == 0:
        return
    first, second = (agents.find(matings["world"], matings[who]) for who in ("subject", "target"))
    both_live = (first >= 0) & (second >= 0)
    first, second = first[both_live], second[both_live]
    worlds, genes, here = agents.world[first], agents[Genome]["genes"], agents[Position][first]
    from_first = world.random_for(worlds, agents.ids[first], "crossover", genes.shape[1]) < 0.5
    spawn_agents(
        *(world, worlds, here["x"], here["y"], agents[Team]["group"][first]),
        values(Genome, genes=np.where(from_first, genes[first], genes[second])),
        values(Parents, first=agents.ids[first], second=agents.ids[second]),
    )

"""Genes shape bodies and bodies age, so that with births on there is something to select."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ....components import Genome, Needs, Sight, Turn
from ....engine.arrays import Array
from ....engine.jit import lean_kernel
from ....engine.launch import Launch
from ....engine.mod import Mod
from ....engine.schedule import System
from ....engine.schema import Float32
from ....engine.settings import Changeable, Settings
from ....engine.table import WORLD
from ....engine.world import World
from ...rules import Share
from ...turn import lose_health
from ..births import Fertility, Lineage, Ticks
from .breeder import add_breeder
from .genomes import add_founder_genomes

AVERAGE_GENE = 0.5
LAST_TICK = 2**31 - 1

Factors = Annotated[list[Annotated[float, Field(ge=0, le=1000)]], Field(min_length=2, max_length=2)]


class Trait(Settings):
    """What one gene does. Each effect is a factor: [at a gene of 0, at a gene of 1]."""

    gene: Annotated[int, Field(ge=0)]
    """Which gene, counted from 0."""
    sight: Factors | None = None
    """Multiplies the group's `sight`, up to `perception.radius`."""
    hunger: Factors | None = None
    """Multiplies `needs.hunger_rate`."""
    thirst: Factors | None = None
    """Multiplies `needs.thirst_rate`."""
    lifespan: Factors | None = None
    """Multiplies `evolution.lifespan`."""
    maturity: Factors | None = None
    """Multiplies `births.maturity`."""


class EvolutionSettings(Settings):
    """Ageing, and the traits. Mating and mutation are set in `[births]`."""

    lifespan: Changeable[Ticks] = 2000
    """The age, in ticks, from which an agent loses health."""
    frailty: Changeable[Share] = 0.01
    """Health lost each tick past the lifespan. At 0 nobody dies of age."""
    traits: Annotated[dict[str, Trait], Field(max_length=256)] = Field(default={})
    """A table per trait, under a name of your choice. Factors on the same thing multiply."""
    drift: bool = False
    """A control: genes are inherited as usual, but every body is that of genes at 0.5."""


@dataclass
class Body:
    """The factors that the agent's genes gave it at birth."""

    sight: Float32 = 1.0
    hunger: Float32 = 1.0
    thirst: Float32 = 1.0
    lifespan: Float32 = 1.0
    maturity: Float32 = 1.0


EFFECTS = tuple(field.name for field in fields(Body))


def setup(mod: Mod) -> None:
    settings = mod.add_settings("evolution", EvolutionSettings)
    genes = mod.blueprint.settings["perception"].genes
    for name, trait in settings.traits.items():
        if trait.gene >= genes:
            problem = f"expected at most {genes - 1}, as perception.genes is {genes}."
            mod.refuse(f"evolution.traits.{name}.gene", problem)
    if not mod.blueprint.settings["births"].enabled:
        mod.refuse("births.enabled", "the mod evolution needs births. Set this to true.")
    mod.add_component(Body)
    add_founder_genomes(mod)
    mod.on_spawn("agent", develop)
    mod.add_system(Ageing(mod.add_cause("age")), before="physiology")
    add_breeder(mod)


def develop(world: World, rows: Array) -> None:
    """Builds the bodies of newcomers from their genes."""
    raw, settings = world.agents.raw, world.blueprint.settings
    body, genes, drift = raw[Body], raw[Genome]["genes"], settings["evolution"].drift
    for trait in settings["evolution"].traits.values():
        gene = np.float64(AVERAGE_GENE) if drift else genes[rows, trait.gene].astype(np.float64)
        for effect in EFFECTS:
            if (factors := getattr(trait, effect)) is not None:
                body[effect][rows] *= factors[0] + (factors[1] - factors[0]) * gene
    sight = raw[Sight]["radius"]
    sight[rows] = np.minimum(sight[rows] * body["sight"][rows], settings["perception"].radius)
    born, ready_at = raw[Lineage]["born"][rows], raw[Fertility]["ready_at"]
    childhood = np.rint(np.maximum(ready_at[rows] - born, 0) * body["maturity"][rows])
    ready_at[rows] = np.minimum(born + childhood, LAST_TICK)


class Ageing(System):
    """Takes what each body needs beyond the usual rates, and harms the old."""

    def __init__(self, cause: int) -> None:
        self._cause = cause
        self._wear = Launch(_wear, self._arguments)

    def process(self, world: World) -> None:
        self._wear(world, len(world.agents))

    def _arguments(self, world: World) -> tuple[Any, ...]:
        columns = world.agents.stored(Needs, Turn, Body, Lineage, WORLD)
        rules = world.settings("needs"), world.settings("evolution")
        return *columns, world.clock, *rules, self._cause


@lean_kernel
def _wear(
    start: int,
    stop: int,
    needs: Array,
    turn: Array,
    body: Array,
    lineage: Array,
    worlds: Array,
    clock: Array,
    rates: Array,
    ageing: Array,
    cause: int,
) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        world = worlds[row]
        # Left unclamped: physiology takes the usual rates next, and clamps the sum.
        needs[row].hunger -= rates[world].hunger_rate * (body[row].hunger - 1.0)
        needs[row].thirst -= rates[world].thirst_rate * (body[row].thirst - 1.0)
        age, rules = clock[world].tick - lineage[row].born, ageing[world]
        if age >= rules.lifespan * np.float64(body[row].lifespan) and rules.frailty > 0:
            lose_health(needs[row], turn[row], rules.frailty, cause)

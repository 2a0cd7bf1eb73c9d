"""A fever that passes between adjacent agents. A plain esper processor."""

from dataclasses import dataclass
from typing import Annotated

import esper
from pydantic import Field

import terrarium
from terrarium import Look, Needs, Position


class DiseaseSettings(terrarium.Settings):
    first_cases: Annotated[int, Field(ge=0)] = 3
    """How many founders start infected."""
    contagion: Annotated[float, Field(ge=0, le=1)] = 0.2
    """The chance, each tick, of catching it beside someone who has it."""
    duration: Annotated[int, Field(ge=1)] = 300
    """Ticks until an agent recovers."""
    damage: Annotated[float, Field(ge=0, le=1)] = 0.004
    """Health lost on each of those ticks."""


@dataclass
class Infected:
    """An optional component: only the sick have it."""

    ticks: int = 0


class Contagion(esper.Processor):
    components = (Position, Needs, Infected)  # naming them spares mirroring the rest

    def __init__(self, settings):
        self.settings = settings

    def process(self, world):
        settings = self.settings
        sick = esper.get_components(Position, Infected)
        germs = {
            (p.x + dx, p.y + dy) for _, (p, _) in sick for dx in (-1, 0, 1) for dy in (-1, 0, 1)
        }
        for agent, (position, _) in esper.get_components(Position, Needs):
            if infected := esper.try_component(agent, Infected):
                world.harm(agent, settings.damage, "fever")
                infected.ticks += 1
                if infected.ticks >= settings.duration:
                    esper.remove_component(agent, Infected)
            elif (world.tick == 0 and agent <= settings.first_cases) or (
                (position.x, position.y) in germs
                and world.random(agent, "germs") < settings.contagion
            ):
                esper.add_component(agent, Infected())
                world.emit("infected", subject=agent, x=position.x, y=position.y)


def setup(mod):
    settings = mod.add_settings("disease", DiseaseSettings)
    mod.add_component(Infected, optional=True, look=Look("#cc79a7"))
    mod.add_event("infected")
    mod.add_cause("fever")
    mod.add_observation("fever", 1, lambda world: world.agents[Infected]["present"], low=0, high=1)
    mod.add_system(Contagion(settings), after="physiology")

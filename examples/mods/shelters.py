"""Agents can BUILD a shelter, and rest better in one. An entity kind, an action and a policy."""

from dataclasses import dataclass

import numpy as np

import terrarium
from terrarium import Action, Forager, Look, Needs, Position

COST, COMFORT = 0.05, 0.1  # energy to build one, and the extra from a REST inside


@dataclass
class Shelter:
    builder: int = 0
    ticks_left: int = 600


def cells(world, table):
    """One number for the world and the cell of each entity."""
    here = table[Position]
    return (table.world * world.height + here["y"]) * world.width + here["x"]


def sheltered(world):
    return np.isin(cells(world, world.agents), cells(world, world.table("shelter")))


def can_build(world):
    return ~sheltered(world) & (world.agents[Needs]["energy"] >= COST)


def sheltering(world):
    agents, shelters = world.agents, world.table("shelter")
    resting = agents[Action]["code"] == world.action_code("REST")
    agents[Needs]["energy"][resting & sheltered(world)] += COMFORT

    trying = terrarium.take_action(world, "BUILD")
    able = trying[can_build(world)[trying]]
    luck = world.random(agents, "building")[able]  # settles who builds, of two on one cell
    able = able[luck.argsort()]
    builders = able[np.unique(cells(world, agents)[able], return_index=True)[1]]
    agents[Action]["failed"][np.setdiff1d(trying, builders)] = True
    agents[Needs]["energy"][builders] -= COST
    here = agents[Position][builders]
    shelters.spawn(
        agents.world[builders], Position(here["x"], here["y"]), Shelter(agents.ids[builders])
    )

    shelters[Shelter]["ticks_left"] -= 1
    shelters.despawn(shelters[Shelter]["ticks_left"] <= 0)


class Builder(Forager):
    """Forages, and builds a shelter before it rests."""

    name = "builder"

    def bind(self, interface):
        super().bind(interface)
        self.rest, self.build = map(interface.actions.index, ("REST", "BUILD"))

    def act(self, percepts):
        actions = super().act(percepts)
        return np.where((actions == self.rest) & percepts.masks[:, self.build], self.build, actions)


def setup(mod):
    mod.add_kind("shelter", Position, Shelter, look=Look("#8c6d46", "triangle", size=1.2))
    mod.add_action("BUILD", mask=can_build)
    mod.add_observation("sheltered", 1, sheltered, low=0, high=1)
    mod.add_policy("builder", Builder)
    mod.add_system(sheltering, after="resolve")

"""An agent's ties to others. An id of 0 is nobody."""

from dataclasses import dataclass

from ..engine.schema import Int16, Int32


@dataclass
class Team:
    """The agent's team, and which of the scenario's groups it belongs to, counted from 0."""

    id: Int32 = 0
    group: Int16 = 0


@dataclass
class Parents:
    """The ids of the agent's parents."""

    first: Int32 = 0
    second: Int32 = 0


@dataclass
class Benefactors:
    """The agents that last gave to this one, latest first."""

    ids: tuple[Int32, ...] = ()


@dataclass
class Attackers:
    """The agents that last attacked this one, latest first."""

    ids: tuple[Int32, ...] = ()

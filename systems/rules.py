"""The names and codes that the systems share."""

from enum import IntEnum
from typing import Annotated

from pydantic import Field

# Decimal rates do not add up exactly in binary, so a need within this of a threshold is on it.
TOLERANCE = 1e-9

Share = Annotated[float, Field(ge=0, le=1)]


class Verb(IntEnum):
    """The default actions. A scenario that lists its own actions gives them other codes."""

    N, NE, E, SE, S, SW, W, NW = range(8)
    EAT, DRINK, REST, NOOP, GIVE, ATTACK, MATE = range(8, 15)


MOVES = 8  # the first verbs
STEP_X = (0, 1, 1, 1, 0, -1, -1, -1)
STEP_Y = (1, 1, 0, -1, -1, -1, 0, 1)

# The order of the "affordances" block.
AFFORDED = (*list(Verb)[:MOVES], Verb.EAT, Verb.DRINK, Verb.GIVE, Verb.ATTACK, Verb.MATE)
CAN_EAT, CAN_DRINK, CAN_GIVE, CAN_ATTACK, CAN_MATE = range(MOVES, len(AFFORDED))


class Event(IntEnum):
    """The first kinds of event. In the log their names are in lower case."""

    BORN = 0  # any agent that appears after the start; the target is its first parent
    DIED = 1  # the value is the cause's code
    ATE = 2  # the target is the food item
    DRANK = 3
    GAVE = 4  # the value is the hunger given
    ATTACKED = 5  # the value is the damage
    MATED = 6
    LOST_CONTEST = 7  # the target won the food
    FOOD_RETURNED = 8


class Cause(IntEnum):
    """The first causes of death. Between equal losses of health, the lower code is blamed."""

    ATTACK = 0
    THIRST = 1
    HUNGER = 2
    OTHER = 3  # a mod lowered health without naming a cause
    REMOVED = 4  # deleted while alive


FEAR, ANGER, JOY = 1, 2, 4  # bits of Turn.feelings

"""An agent's body and what it is doing."""

from dataclasses import dataclass

from ..engine.schema import Float32, Int8, Int16


@dataclass
class Needs:
    """Each from 0 to 1, where 1 is fully satisfied. An agent dies at health 0."""

    hunger: float = 1.0
    thirst: float = 1.0
    energy: float = 1.0
    health: float = 1.0


@dataclass
class Emotions:
    """Each is set to 1 by an event, and fades."""

    fear: Float32 = 0.0
    anger: Float32 = 0.0
    joy: Float32 = 0.0
    pain: Float32 = 0.0
    frustration: Float32 = 0.0


@dataclass
class Genome:
    """Heritable values from 0 to 1. By default they reach only the policy."""

    genes: tuple[Float32, ...] = ()


@dataclass
class Sight:
    """How far the agent sees, in cells, up to the scenario's `perception.radius`."""

    radius: Float32 = 0.0


@dataclass
class Action:
    """The action being taken, and between ticks the previous one."""

    code: Int16 = -1  # its place in the scenario's list of actions
    failed: bool = False


@dataclass
class Reward:
    """Earned during the tick. It starts each tick at zero, and any system may add to it."""

    own: Float32 = 0.0
    group: Float32 = 0.0


@dataclass
class Turn:
    """Notes that the systems leave for each other within a tick. Never saved."""

    wellbeing: float = 0.0  # the reward's weighted sum of the needs as the tick began
    health: float = 1.0  # as the tick began
    total_loss: float = 0.0  # of health, from named causes
    largest_loss: float = 0.0
    cause: Int16 = 0  # of the largest loss
    feelings: Int8 = 0  # a bit per emotion, for physiology to set
    ending: Int8 = 0  # an `Ending` for this agent alone: its episode ends though it lives on
    handled: bool = False  # a system has taken the action in hand, so the others leave it

"""The data of the default world. Each dataclass is stored as a column of records."""

from .agent import Action, Emotions, Genome, Needs, Reward, Sight, Turn
from .place import Food, Position, Terrain, Water
from .social import Attackers, Benefactors, Parents, Team

__all__ = [
    "Action",
    "Attackers",
    "Benefactors",
    "Emotions",
    "Food",
    "Genome",
    "Needs",
    "Parents",
    "Position",
    "Reward",
    "Sight",
    "Team",
    "Terrain",
    "Turn",
    "Water",
]

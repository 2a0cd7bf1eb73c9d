"""The default world: its entities, and the whole of a tick. It is declared like any mod."""

from ..components import (
    Action,
    Attackers,
    Benefactors,
    Emotions,
    Food,
    Genome,
    Needs,
    Parents,
    Position,
    Reward,
    Sight,
    Team,
    Turn,
    Water,
)
from ..engine.hooks import CORE, Hook
from ..engine.mirror import Mirrors
from ..engine.mod import Mod
from ..engine.schema import Storage
from ..engine.world import Clock
from .birth import Birth, FoodSettings, log_births
from .death import Death, RewardSettings, log_deaths
from .movement import Movement, MovementSettings
from .perception import Perception, PerceptionSettings, declare_blocks
from .physiology import NeedSettings, Physiology
from .policy import language
from .policy.scripted import Forager, Greedy, Random
from .policy.system import Deciding, Policies
from .repertoire import Repertoire
from .resolve import EffectSettings, Resolve
from .rules import Cause, Event, Verb
from .senses import Senses
from .space import Space
from .turn import OpenTurns
from .world_view import WorldView

TICK = {
    "perception": Perception,
    "policy": Deciding,
    "movement": Movement,
    "resolve": Resolve,
    "physiology": Physiology,
    "death": Death,
    "birth": Birth,
}


def setup(mod: Mod) -> None:
    mod.add_settings("food", FoodSettings)
    needs = mod.add_settings("needs", NeedSettings)
    mod.add_settings("movement", MovementSettings)
    effects = mod.add_settings("effects", EffectSettings)
    perception = mod.add_settings("perception", PerceptionSettings)
    mod.add_settings("reward", RewardSettings)

    mod.add_singleton(Clock)
    mod.add_layer("terrain", "uint8")
    mod.add_kind("agent")
    on_the_map = {"x": (0, mod.blueprint.width - 1), "y": (0, mod.blueprint.height - 1)}
    mod.add_component(Position, bounds=on_the_map)
    nobody = (0,) * effects.memory
    for component in (
        *(Needs(**needs.start.model_dump()), Emotions, Action, Reward, Sight(perception.radius)),
        *(Genome((0.5,) * perception.genes), Team, Parents, Benefactors(nobody), Attackers(nobody)),
    ):
        mod.add_component(component)
    mod.add_component(Turn(cause=Cause.OTHER), storage=Storage.SCRATCH)
    mod.add_kind("food", Position, Food)
    mod.add_kind("water", Position, Water)

    for verb in Verb:
        mod.add_action(verb.name)
    for event in Event:
        mod.add_event(event.name.lower())
    for cause in Cause:
        mod.add_cause(cause.name.lower())
    declare_blocks(mod, perception)
    for policy in (Random, Greedy, Forager):
        mod.add_policy(policy.name, policy)
    language.setup(mod)
    for service in (Space, Repertoire, Senses, Policies):
        mod.add_service(service)
    mod.add_service(Mirrors, lambda _: Mirrors(WorldView))

    for name, system_type in TICK.items():
        system = system_type()
        mod.blueprint.systems.append(Hook(CORE, "system", name, system.process, system))
    mod.on_tick(OpenTurns())
    mod.on_spawn("agent", log_births)
    mod.on_despawn("agent", log_deaths)

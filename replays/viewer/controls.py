"""What each key does, and the menus and prompts that some of them open."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ...engine.errors import TerrariumError
from .inspector import Inspector
from .mind import Mind
from .player import Player
from .run import NOTABLE
from .whatif import WhatIf
from .widgets import Action
from .wording import COMPASS, spaced

TOOLS = {"Food": "place food", "Agent": "place an agent", "Remove": "remove what is there"}
DIGITS = "1234567890"
LEAP = 100  # ticks
KEYS = {
    "Time": (
        ("Space", "Play or pause"),
        ("R", "Play backwards"),
        ("← →", f"Step; with Shift, by {LEAP}"),
        ("↑ ↓", "Faster, slower"),
        ("Home End", "First tick, last tick"),
        ("G", "Go to a tick"),
        ("N", "Next event; with Shift, previous"),
        ("M", "Which events are marked"),
        ("D", "Where two runs first differ"),
    ),
    "What if": (
        ("1 2 3", "Place food, place agents, remove"),
        ("P", "Change the policy"),
        ("T", "Take over the selected agent"),
        ("B", "Branch here, changing nothing"),
        ("S", "Save as a replay"),
        ("Tab", "Next run"),
        ("O", "One run, or two side by side"),
    ),
    "View": (
        ("V", "2D or 3D"),
        ("Drag", "Pan; in 3D, orbit"),
        ("Right drag", "Pan; so does Shift and drag"),
        ("Wheel + −", "Zoom"),
        ("0", "Fit the whole map"),
        ("C", "Colour by team, lineage or gene"),
    ),
    "Agents": (
        ("Click", "Select an agent or its cross"),
        ("A", "Select an agent by id"),
        ("F", "Keep the camera on it"),
        ("I", "Its life, components or senses"),
        ("Esc", "Cancel, or deselect"),
    ),
    "Window": (("H ?", "These keys"), ("Q", "Quit")),
}


@dataclass
class Menu:
    title: str
    options: dict[str, Action]
    place: int = 0


@dataclass
class Prompt:
    """Asks for a whole number."""

    title: str
    accept: Callable[[int], object]
    typed: str = ""


class Help(NamedTuple):
    title: str = "Keys"


class Controls:
    """Keys have names such as "left", "shift left" and "escape", or are the character typed."""

    def __init__(self, player: Player, whatif: WhatIf) -> None:
        self.player, self.whatif = player, whatif
        self.inspector = Inspector(player, Mind())
        self.dialog: Menu | Prompt | Help | None = None
        self.tool: str | None = None  # what a click on the map does, if not select
        self.closing = False
        self.keys: dict[str, Action] = {
            " ": player.toggle,
            "r": partial(player.play, -1),
            "left": partial(player.step, -1),
            "right": partial(player.step, 1),
            "shift left": partial(player.step, -LEAP),
            "shift right": partial(player.step, LEAP),
            "up": partial(player.change_speed, 1),
            "down": partial(player.change_speed, -1),
            "home": lambda: player.step(player.span[0] - player.tick),
            "end": lambda: player.step(max(run.last for run in player.shown) - player.tick),
            "g": self.ask_tick,
            "n": partial(player.jump, 1),
            "shift n": partial(player.jump, -1),
            "m": self.ask_marks,
            "d": player.jump_to_difference,
            "v": self.toggle_3d,
            "0": player.camera.reset,
            "c": self.ask_coloring,
            "a": lambda: self.open(Prompt("Select the agent with the id", player.select)),
            "f": self.toggle_following,
            "i": self.inspector.turn,
            **{str(digit): partial(self.take_tool, tool) for digit, tool in enumerate(TOOLS, 1)},
            "p": self.ask_policy,
            "t": self.take_over,
            "b": whatif.branch,
            "s": self.save,
            "tab": self.next_run,
            "o": self.toggle_side_by_side,
            "h": partial(self.open, Help()),
            "?": partial(self.open, Help()),
            "escape": self.cancel,
            "q": self.quit,
        }

    def press(self, key: str) -> None:
        if self.dialog:
            return self._answer(key)
        orders = self.orders() if self.player.driving else {}
        if key in orders:
            self.whatif.order(orders[key])
        elif action := self.keys.get(key) or self.keys.get(key.removeprefix("shift ")):
            action()

    def orders(self) -> dict[str, str]:
        """While driving: the action for each key."""
        others = [name for name in self.whatif.actions() if name not in COMPASS.values()]
        return COMPASS | dict(zip(DIGITS, others, strict=False))

    def open(self, dialog: Menu | Prompt | Help | None) -> None:
        self.dialog = dialog

    def choose(self, action: Action) -> None:
        self.dialog = None
        action()

    def _answer(self, key: str) -> None:
        dialog = self.dialog
        if key == "escape" or isinstance(dialog, Help):
            self.dialog = None
        elif isinstance(dialog, Prompt):
            if key == "enter":
                self.dialog = None
                if dialog.typed:
                    dialog.accept(int(dialog.typed))
            elif key == "backspace":
                dialog.typed = dialog.typed[:-1]
            elif key.isdecimal():
                dialog.typed = (dialog.typed + key)[:9]
        elif isinstance(dialog, Menu):
            actions = list(dialog.options.values())
            dialog.place = (dialog.place + (key == "down") - (key == "up")) % len(actions)
            by_key = dict(zip(DIGITS, actions, strict=False)) | {"enter": actions[dialog.place]}
            if key in by_key:
                self.choose(by_key[key])

    def cancel(self) -> None:
        if self.tool:
            self.tool = None
        elif self.player.driving:
            self.whatif.take_over()
        else:
            self.player.select(None)

    def ask_tick(self) -> None:
        player = self.player
        self.open(Prompt("Go to tick", lambda tick: player.step(tick - player.tick)))

    def ask_marks(self) -> None:
        self._ask_setting("Mark these events", "marks", [NOTABLE, *self.player.active.kinds])

    def ask_coloring(self) -> None:
        self._ask_setting("Colour agents by", "coloring", self.player.colorings)

    def _ask_setting(self, title: str, name: str, values: list[str]) -> None:
        player = self.player
        options: dict[str, Action] = {
            player.active.label(value): partial(setattr, player, name, value) for value in values
        }
        now = getattr(player, name)
        self.open(Menu(title, options, values.index(now) if now in values else 0))

    def ask_policy(self) -> None:
        """For the selected agent's group where there are several, or else for everyone."""
        whatif, self.player.playing = self.whatif, False
        group = self.player.selected_group()
        several = len(self.player.active.looks.groups) > 1
        name = group["name"] if group and several else None
        options: dict[str, Action] = {
            label: partial(whatif.set_policy, spec, name)
            for label, spec in whatif.policy_options().items()
        }
        self.open(Menu(f"From here on, {name or 'all agents'} follow", options))

    def take_tool(self, tool: str) -> None:
        groups = self.player.active.replay.schema["groups"]
        self.tool, self.player.playing = None if tool == self.tool else tool, False
        self.player.driving = False
        if self.tool == "Agent" and len(groups) > 1:
            options: dict[str, Action] = {
                spaced(group["name"]): partial(setattr, self.whatif, "group", index)
                for index, group in enumerate(groups)
            }
            self.open(Menu("Place agents of the group", options))

    def use_tool(self, cell: tuple[int, int] | None, agents: list[int]) -> None:
        if self.tool == "Remove" and (cell or agents):
            self.whatif.remove(cell or (-1, -1), agents)
        elif cell:
            (self.whatif.add_food if self.tool == "Food" else self.whatif.add_agent)(cell)

    def take_over(self) -> None:
        self.tool = None
        self.whatif.take_over()

    def toggle_3d(self) -> None:
        self.player.camera.three_d = not self.player.camera.three_d

    def toggle_following(self) -> None:
        player = self.player
        if player.selected is None:
            raise TerrariumError("Click an agent first.")
        player.following = not (player.following and player.camera.zoom > 1)
        if player.following:
            player.camera.zoom = max(player.camera.zoom, player.active.looks.close_zoom)

    def toggle_side_by_side(self) -> None:
        self.player.side_by_side = not self.player.side_by_side
        self.player.seek(self.player.tick)

    def next_run(self) -> None:
        runs = self.player.runs
        self.player.activate(runs[(runs.index(self.player.active) + 1) % len(runs)])

    def save(self) -> None:
        paths = self.whatif.save()
        saved = f"Saved {', '.join(map(str, paths))}"
        self.player.say(
            saved if paths else f"This run is already in {self.player.active.replay.path}"
        )

    def quit(self) -> None:
        """Asks first if that would lose changes."""
        if self.whatif.output is None and any(run.unsaved for run in self.player.runs):
            self.player.playing = False
            options: dict[str, Action] = {
                "Save and quit": self._save_and_quit,
                "Quit without saving": self._discard_and_quit,
                "Go back": lambda: None,
            }
            self.open(Menu("Your changes are not saved", options))
        else:
            self.closing = True

    def _save_and_quit(self) -> None:
        self.save()
        self.closing = True

    def _discard_and_quit(self) -> None:
        for run in self.player.runs:
            run.unsaved = False
        self.closing = True

"""Finds a mod's code, and runs its `setup`."""

import hashlib
import importlib
import importlib.metadata
import inspect
import linecache
import pkgutil
import sys
import tokenize
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from .errors import TerrariumError, suggest
from .hooks import blame
from .offers import Offers, offers_going_to

ENTRY_POINT_GROUP = "terrarium.mods"
MAX_MOD_BYTES = 10_000_000

Setup = Callable[[Any], None]


@dataclass(frozen=True)
class ModSource:
    """One mod. A file mod carries its text, so a pickled copy runs where the file is absent."""

    name: str
    origin: Literal["built-in", "installed", "file", "python"]
    location: str = ""  # a module's name, an entry point's target, or a file's path
    text: str = field(default="", repr=False)  # with \n line endings
    function: Setup | None = None  # for a mod that was passed as an object

    @property
    def hash(self) -> str:
        """Identifies the code, line endings aside. Built-in mods go with Terrarium's version."""
        return hashlib.sha256(self.text.rstrip().encode()).hexdigest()[:16] if self.text else ""

    def load(self) -> Setup:
        """Import the mod, which runs its code, and return its `setup`."""
        try:
            found: Any = self.function or (
                self._execute() if self.origin == "file" else pkgutil.resolve_name(self.location)
            )
        except Exception as error:
            raise blame(self.name, "its import", error) from error
        setup = getattr(found, "setup", found)
        offers: Offers = getattr(found, "__offers__", None) or Offers()
        if not (callable(setup) or offers):
            raise TerrariumError(f"{self.location} is not a mod: add `def setup(mod):` to it.")

        def set_up(mod: Any) -> None:
            offers.pass_to(mod.register)
            if callable(setup):
                with offers_going_to(mod.register):
                    setup(mod)

        return set_up

    def _execute(self) -> ModuleType:
        name = f"terrarium_mod_{self.hash}"
        if name not in sys.modules:
            # Tracebacks and docstring lookups need the lines, even where the file is absent.
            lines = self.text.splitlines(keepends=True)
            linecache.cache[self.location] = (len(self.text), None, lines, self.location)
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = self.location
            offers = module.__dict__["__offers__"] = Offers()
            try:
                code = compile(self.text, self.location, "exec", dont_inherit=True)
                with offers_going_to(offers.add):
                    exec(code, module.__dict__)
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def built_in_mods(package: str) -> dict[str, str]:
    """The modules of `package` by mod name. A leading underscore marks a helper."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    names = (module.name for module in modules if not module.name.startswith("_"))
    return {name.replace("_", "-"): f"{package}.{name}:" for name in names}


def installed_mods() -> dict[str, str]:
    points = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    return {point.name: point.value for point in points}


def find_mod(spec: Any, folder: Path, package: str) -> ModSource:
    """The mod meant by a name, a path relative to `folder`, a module or a setup function."""
    if isinstance(spec, ModSource):
        return spec
    if not isinstance(spec, str | Path):
        module = spec if isinstance(spec, ModuleType) else None
        name = getattr(spec, "__name__", type(spec).__name__).rpartition(".")[2]
        function = getattr(module, "setup", None) if module else spec
        if not callable(function):
            raise TerrariumError(f"{spec!r} is not a mod: it needs a setup(mod) function.")
        return ModSource(name, "python", name, _source_of(module) if module else "", function)
    if str(spec).lower().endswith(".py"):
        return _read_file(folder / Path(spec).expanduser())
    name = str(spec)
    built_in = built_in_mods(package)
    if name in built_in:
        return ModSource(name, "built-in", built_in[name])
    installed = installed_mods()
    if name in installed:
        module = importlib.import_module(installed[name].partition(":")[0])
        return ModSource(
            name,
            "installed",
            installed[name] + ":" * (":" not in installed[name]),
            _source_of(module),
        )
    files = [path.name for path in folder.glob("*.py") if path.stem == name]
    raise TerrariumError(
        f"There is no built-in or installed mod named {name!r}, and a mod file ends in .py. "
        + suggest(name, files or [*built_in, *installed])
    )


def _read_file(path: Path) -> ModSource:
    try:
        if path.stat().st_size > MAX_MOD_BYTES:
            raise TerrariumError(f"The mod {path} is over the limit of {MAX_MOD_BYTES:,} bytes.")
        with tokenize.open(path) as file:
            return ModSource(path.stem, "file", str(path.resolve()), file.read())
    except OSError as error:
        raise TerrariumError(f"Cannot read the mod {path}: {error.strerror}.") from error
    except (SyntaxError, UnicodeError) as error:
        raise TerrariumError(f"The mod {path} is not UTF-8 text. Save it as UTF-8.") from error


def _source_of(module: ModuleType) -> str:
    return inspect.getsource(module) if inspect.getsourcefile(module) else ""

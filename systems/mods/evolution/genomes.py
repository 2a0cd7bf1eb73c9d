"""Founds a run on the genomes that `terrarium export` wrote from another."""

import csv
import re
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from ....components import Genome
from ....engine.arrays import Array
from ....engine.errors import TerrariumError
from ....engine.mod import Mod
from ....engine.settings import FromFile, Settings
from ....engine.world import World
from ...rules import Share

MAX_FILE_BYTES = 200_000_000
HOW_TO_EXPORT = "Write it with `terrarium export RUN.replay --tick last -o FILE.csv`."
_GENE_COLUMN = re.compile(r"Genome\.genes\[(\d{1,3})\]", re.IGNORECASE)


def read_genomes(path: Path) -> list[list[float]]:
    """The genomes in a CSV file of agents. Of several ticks, those of the latest."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise TerrariumError(f"the file is over {MAX_FILE_BYTES:,} bytes. {HOW_TO_EXPORT}")
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    except UnicodeError:
        raise TerrariumError("the file is not UTF-8 text. Save it as CSV in UTF-8.") from None
    top = next((index for index, line in enumerate(lines) if _GENE_COLUMN.search(line)), None)
    if top is None:
        raise TerrariumError(f"the file has no column Genome.genes[0]. {HOW_TO_EXPORT}")
    table = csv.reader(lines[top:], delimiter=max(",;\t", key=lines[top].count))
    by_tick: dict[float, list[list[float]]] = {}
    try:
        names = [name.strip().lower() for name in next(table)]
        genes = sum(bool(_GENE_COLUMN.fullmatch(name)) for name in names)
        wanted = [f"Genome.genes[{gene}]" for gene in range(max(genes, 1))]
        for cells in table:
            if any(map(str.strip, cells)):
                row = dict(zip(names, cells, strict=False))
                tick = _number(row, "tick", np.inf) if "tick" in names else 0
                by_tick.setdefault(tick, []).append([_number(row, name, 1) for name in wanted])
    except (csv.Error, ValueError) as error:
        raise TerrariumError(f"line {top + table.line_num} of the file: {error}") from None
    if not by_tick:
        raise TerrariumError("the file lists no agents. Export a tick at which some were alive.")
    return by_tick[max(by_tick)]


def _number(row: dict[str, str], column: str, most: float) -> float:
    text = row.get(column.lower(), "")
    try:
        number = float(text.replace(",", "."))  # a spreadsheet may have saved decimal commas
    except ValueError:
        number = np.nan
    if not 0 <= number <= most:
        wanted = "a number from 0 to 1" if most == 1 else "a whole number"
        raise ValueError(f"expected {wanted} under {column}, but found {text[:40]!r}.")
    return number


class FounderSettings(Settings):
    """Where a group's first genomes come from."""

    genomes: Annotated[list[list[Share]] | None, Field(min_length=1), FromFile(read_genomes)] = None
    """The founders' genomes: a CSV file from `terrarium export`, or a list. By default, random."""


def add_founder_genomes(mod: Mod) -> None:
    genes = mod.blueprint.settings["perception"].genes
    pools: dict[int, Array] = {}
    for group, (name, settings) in enumerate(mod.add_group_settings(FounderSettings).items()):
        if lengths := set(map(len, settings.genomes or ())) - {genes}:
            problem = f"a genome has {min(lengths)} genes, but perception.genes is {genes}."
            mod.refuse(f"agents.{name}.genomes", f"{problem} Make them equal.")
        elif settings.genomes:
            pools[group] = np.array(settings.genomes, np.float32)
    founders = [group.founders for group in mod.blueprint.groups]
    first_ids = np.cumsum([1, *founders])

    def hand_out_genomes(world: World, rows: Array) -> None:
        """Spread evenly over the pool, so that each genome is used as nearly equally as can be."""
        ids = world.agents.ids[rows]
        for group, pool in pools.items():
            place = ids - first_ids[group]
            own = (place >= 0) & (place < founders[group])
            picks = place[own] * len(pool) // founders[group]
            world.agents.raw[Genome]["genes"][rows[own]] = pool[picks]

    if pools:
        mod.on_spawn("agent", hand_out_genomes)

"""A sweep's table, its plot and its summary, all made from the journal's rows."""

import json
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from ...engine.errors import TerrariumError, suggest
from ..evaluation.catalogue import entry, outcomes, worth_showing
from ..evaluation.statistics import Sample
from ..outputs import csv_text
from .sweep_folder import Row

POLICY = "policy"  # the column, beside those of the varied settings
MOST_PANELS = 6
MOST_LINES = 21
LINE_STYLES = ("-", "--", ":")

Cell = dict[str, Any]  # one combination: a value for each varied setting, and the policy's name


def value_text(value: Any) -> str:
    """As it is written in a scenario, but for text having no quotes."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def results_csv(cells: Sequence[Cell], rows: Sequence[Row]) -> str:
    files = list(dict.fromkeys(column for row in rows for column in row.files))
    before, after = [*cells[0], "seed"], ["state_hash", *files, "error"]
    measures = list(dict.fromkeys(name for row in rows for name in row.measures))
    titles = [f"measure_{name}" if name in before + after else name for name in measures]
    table = (
        [
            *(v if type(v) in (int, float) else value_text(v) for v in cells[row.variant].values()),
            *(row.seed, *map(row.measures.get, measures), row.state_hash),
            *(*map(row.files.get, files), row.error),
        ]
        for row in rows
    )
    return csv_text([*before, *titles, *after], table)


def summarise(
    cells: Sequence[Cell], rows: Sequence[Row], actions: Sequence[str], wanted: Sequence[str]
) -> list[dict[str, Any]]:
    """For each combination, the `wanted` measures over its seeds, or else the most telling ones."""
    done: list[list[Row]] = [[] for _ in cells]
    for row in rows:
        if not row.error:
            done[row.variant].append(row)
    known = dict.fromkeys(name for row in rows for name in row.measures)
    for name in wanted if known else ():
        if name not in known:
            hint = suggest(name, known)
            raise TerrariumError(f"The runs are saved, but no measure is named {name!r}. {hint}")
    names = wanted or _telling(rows, list(known), actions)
    return [
        {
            "settings": cell,
            "seeds": [row.seed for row in runs],
            "measures": {n: Sample([row.measures.get(n) for row in runs]).summary() for n in names},
        }
        for cell, runs in zip(cells, done, strict=True)
    ]


def plot(summaries: Sequence[Mapping[str, Any]]) -> str:
    """SVG: each measure against the first varied setting, with a line for each of the rest."""
    from ..plotting import add_legend, svg  # Matplotlib is slow to import

    cells = [summary["settings"] for summary in summaries]
    varied = [key for key in cells[0] if len({value_text(cell[key]) for cell in cells}) > 1]
    across, *others = varied or list(cells[0])[:1]
    lines: dict[str, list[Any]] = {}
    for summary in summaries:
        name = ", ".join(_setting_text(key, summary["settings"][key]) for key in others)
        lines.setdefault(name, []).append(summary)
    measures = list(summaries[0]["measures"])

    def draw(figure: Any) -> None:
        columns = 2 if len(measures) == 4 else min(len(measures), 3)
        rows = -(-len(measures) // columns)
        figure.set_size_inches(max(3.6 * columns, 5), 2.8 * rows + 0.3)
        for place, measure in enumerate(measures, 1):
            handles = _panel(figure.add_subplot(rows, columns, place), measure, across, lines)
        note = f" The first {MOST_LINES} of {len(lines):,} lines." * (len(lines) > MOST_LINES)
        figure.suptitle(
            f"Means with 95% intervals; a dot is a run.{note}", size=8.5, x=0.01, ha="left"
        )
        if others:
            add_legend(figure, handles, 4, longest=60)

    return svg(draw)


def _panel(axes: Any, measure: str, across: str, lines: Mapping[str, Any]) -> dict[str, Any]:
    from ..plotting import COLORS, label, show_as_share

    values = [summary["settings"][across] for summary in next(iter(lines.values()))]
    is_numeric = all(type(value) in (int, float) for value in values)
    places = np.array(values if is_numeric else range(len(values)), float)
    order, handles = places.argsort(), {}
    if is_numeric and places.min() > 0 and places.max() >= 4 * np.median(places):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    styles = cycle([(color, line) for line in LINE_STYLES for color in COLORS])
    for name, (color, line) in zip(list(lines)[:MOST_LINES], styles, strict=False):
        found = [summary["measures"][measure] for summary in lines[name]]
        runs = [
            (x, y) for x, each in zip(places, found, strict=True) for y in each["per_seed"][:100]
        ]
        axes.plot(
            *np.array(runs, float).reshape(-1, 2).T, "o", color=color, alpha=0.2, ms=3.5, mew=0
        )
        low, high = np.array([each["interval"] or (None, None) for each in found], float).T
        if entry(measure).is_share:
            low, high = np.clip([low, high], 0, 1)
        axes.vlines(places, low, high, color=color, lw=1.4)
        means = np.array([each["mean"] for each in found], float)
        (handles[name],) = axes.plot(
            places[order], means[order], "D", color=color, ms=5, ls=line if is_numeric else ""
        )
    if len(values) <= 6 or not is_numeric:
        every = -(-len(values) // 20)
        texts = [label(value_text(value), 16) for value in values[::every]]
        is_crowded = sum(map(len, texts)) > 30
        axes.set_xticks(
            places[::every], texts, **{"rotation": 35, "ha": "right"} if is_crowded else {}
        )
        axes.margins(x=0.06 if is_numeric else 0.25)
    axes.set(title=label(entry(measure).title, 36), xlabel=label(across, 44))
    axes.grid(axis="y")
    if entry(measure).is_share:
        show_as_share(axes, "y")
    return handles


def _setting_text(key: str, value: Any) -> str:
    return value_text(value) if key == POLICY else f"{key} = {value_text(value)}"


def _telling(rows: Sequence[Row], names: Sequence[str], actions: Sequence[str]) -> list[str]:
    """Survival, the users' own measures, and what tells how agents fared."""
    done = [row.measures for row in rows if not row.error]
    overall = [name for name in names if not name.startswith(("team.", "group.", "training_steps"))]
    found = {"": {name: {"per_seed": [each.get(name) for each in done]} for name in overall}}
    shown = worth_showing(found, actions)
    first = [name for name in shown if name == "survival"]
    own = [name for name in shown if entry(name).title == name]
    usual = [name for name in shown if name in ("alive", "standing_food")]
    return list(dict.fromkeys([*first, *own, *outcomes(found, actions), *usual]))[:MOST_PANELS]

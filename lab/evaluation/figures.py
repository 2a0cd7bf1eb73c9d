"""The report's figures. Each function draws one."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from ..plotting import COLORS, FAINT, INK, add_legend, label, show_as_share
from .catalogue import Policies, entry, marks
from .lineup import STANDARD, UNMASKED

WIDTH = 4.8  # inches
MOST_DOTS = 300  # in one row of a dot plot
MOST_BANDS = 3
CONTROL_STYLES = {
    "random": ("#8c959f", ":"),
    "untrained": ("#8c959f", "--"),
    "greedy": ("#57606a", "-."),
    "forager": ("#57606a", "-"),
}
CURVE_SHARES = ("survival", "standing_food")

Styles = Mapping[str, tuple[str, str]]  # by policy: a colour and a line style


def styles_for(result: Mapping[str, Any]) -> Styles:
    """Standard controls are grey. Among several policies, a matched one has its policy's colour."""
    colors = cycle(COLORS)
    is_alone = len(result["policies"]) - len(result["controls"]) == 1
    styles: dict[str, tuple[str, str]] = {}
    for name in result["policies"]:
        if name not in result["controls"]:
            color, dashes = next(colors), cycle(("--", ":", "-."))
            styles[name] = color, "-"
        else:
            styles[name] = CONTROL_STYLES.get(name) or (
                next(colors) if is_alone else color,
                next(dashes),
            )
    return styles


def dot_plot(
    figure: Figure, measure: str, rows: Mapping[str, Any], styles: Styles, note: str = ""
) -> None:
    """A dot per world, with the mean and its interval. `rows` has a summary for each policy."""
    names = [label(name) + f" ({marks(row)})" * bool(marks(row)) for name, row in rows.items()]
    axes = _rows(figure, names, entry(measure).title + note)
    for place, (name, row) in enumerate(rows.items()):
        if row is None or row["mean"] is None:
            continue
        dots = [number for number in row["per_seed"] if number is not None][:MOST_DOTS]
        spread = (np.arange(len(dots)) * 0.618 % 1 - 0.5) * 0.5  # even, and the same every time
        color, faintness = styles.get(name, (COLORS[0],))[0], 0.5 if len(dots) < 50 else 0.25
        axes.plot(dots, place + spread, "o", color=color, alpha=faintness, ms=4.5, mew=0)
        if row["interval"]:
            interval = (
                np.clip(row["interval"], 0, 1) if entry(measure).is_share else row["interval"]
            )
            axes.plot(interval, [place, place], color=INK, lw=1.3)
        axes.plot(row["mean"], place, "D", color=color, ms=6.5, mec=INK, mew=0.9)
    if entry(measure).is_share:
        show_as_share(axes, "x")


def precision(figure: Figure, measure: str, policies: Policies) -> None:
    """Each policy as it played, and beside it without the mask, if it was played so."""
    names = [name for name in policies if not name.endswith(f" ({UNMASKED})")]
    axes = _rows(figure, list(map(label, names)), f"{entry(measure).title} and the mask", 0.42)
    handles = {}
    for place, name in enumerate(names):
        bars = {"as it plays": name, "without the mask": f"{name} ({UNMASKED})"}
        bars = {title: row for title, row in bars.items() if row in policies}
        for index, (title, row) in enumerate(bars.items()):
            summary = policies[row][measure]
            middle, mean = place + (index - (len(bars) - 1) / 2) * 0.4, summary["mean"] or 0
            handles[title] = axes.barh(middle, mean, 0.36, color=COLORS[index])
            counts = f"{summary['hits']:,} of {summary['tries']:,}"
            axes.text(mean + 0.02, middle, counts, va="center", size=7.5)
    axes.set_xlim(0, 1.45)
    axes.set_xticks(np.linspace(0, 1, 5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    add_legend(figure, handles)


def causes_of_death(figure: Figure, policies: Policies, causes: Sequence[str]) -> None:
    axes = _rows(figure, list(map(label, policies)), "Causes of death")
    left, handles = np.zeros(len(policies)), {}
    for cause, color in zip(causes, cycle(COLORS), strict=False):
        deaths = [measures[cause]["mean"] for measures in policies.values()]
        bars = axes.barh(range(len(policies)), deaths, 0.65, left=left, color=color)
        handles[cause.partition("_")[2]], left = bars, left + deaths
    axes.set_xlabel("deaths per world")
    add_legend(figure, handles, 4)


def over_time(figure: Figure, name: str, curves: Mapping[str, Any], styles: Styles) -> None:
    """The mean over the worlds. Where there are few curves, their range too."""
    title = entry(name).title
    axes = _lines(figure, f"{title[:1].upper()}{title[1:]} over time", "tick")
    handles = {}
    for policy, curve in curves.items():
        color, line = styles[policy]
        (handles[policy],) = axes.plot(curve["ticks"], curve["mean"], color=color, ls=line, lw=1.6)
        if color in COLORS and sum(styles[each][0] in COLORS for each in curves) <= MOST_BANDS:
            band = curve["ticks"], curve["lowest"], curve["highest"]
            axes.fill_between(*band, color=color, alpha=0.13, lw=0)
    if name in CURVE_SHARES:
        axes.set_ylim(-0.03, 1.03)
        show_as_share(axes, "y")
    add_legend(figure, handles)


def over_training(figure: Figure, measure: str, result: Mapping[str, Any], styles: Styles) -> None:
    axes, handles = _lines(figure, entry(measure).title, "training steps"), {}
    for name, curve in result["training"].items():
        means = np.array(curve["measures"].get(measure, [None] * len(curve["steps"])), float)
        (handles[name],) = axes.plot(curve["steps"], means, "o-", color=styles[name][0], ms=3)
    for name in STANDARD:
        mean = result["policies"].get(name, {}).get(measure, {}).get("mean")
        if mean is not None:
            handles[name] = axes.axhline(mean, color=styles[name][0], ls=styles[name][1], lw=1)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if entry(measure).is_share:
        show_as_share(axes, "y")
    add_legend(figure, handles)


def shares_by_row(figure: Figure, title: str, table: Mapping[str, Mapping[str, float]]) -> None:
    """A table of counts as a heat map, in which each row sums to 100%."""
    rows = {name: counts for name, counts in table.items() if any(counts.values())}
    columns = list(dict.fromkeys(column for counts in rows.values() for column in counts))
    counts = np.array([[row.get(column, 0) for column in columns] for row in rows.values()], float)
    shares = np.abs(counts) / np.abs(counts).sum(1, keepdims=True)
    is_wide = len(columns) > 8
    figure.set_size_inches(WIDTH * (2 if is_wide else 1), 1.0 + 0.28 * len(rows))
    figure.suptitle(label(title, 60), x=0.01, ha="left", weight="bold", size=10)
    axes = figure.add_subplot()
    axes.pcolormesh(shares**0.7, cmap="Blues", vmin=0, vmax=1.1, ec="white", lw=1)
    axes.invert_yaxis()
    axes.set_yticks(np.arange(len(rows)) + 0.5, list(map(label, rows)))
    turned = 90 * (len(columns) > 16)
    axes.set_xticks(np.arange(len(columns)) + 0.5, [label(c, 12) for c in columns], rotation=turned)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    for (row, column), share in np.ndenumerate(shares if len(columns) <= 24 else []):
        color = "white" if share > 0.55 else INK if share else FAINT
        text = "<1%" if 0 < share < 0.005 else f"{share:.0%}"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=color, size=8)


def _rows(figure: Figure, names: Sequence[str], title: str, height: float = 0.3) -> Axes:
    """Axes with a row for each name, from the top."""
    figure.set_size_inches(WIDTH, 0.85 + height * max(len(names), 2))
    axes = figure.add_subplot()
    figure.suptitle(label(title, 50), x=0.01, ha="left", weight="bold", size=10.5)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return axes


def _lines(figure: Figure, title: str, x_label: str) -> Axes:
    figure.set_size_inches(WIDTH, 2.7)
    axes = figure.add_subplot(xlabel=x_label)
    figure.suptitle(label(title, 50), x=0.01, ha="left", weight="bold", size=10.5)
    axes.grid(axis="y")
    return axes

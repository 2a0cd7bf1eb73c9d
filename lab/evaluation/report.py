"""Writes an evaluation as one self-contained page, with its data and figures beside it."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from ...engine.text import printable
from ..outputs import csv_text, write_together
from ..plotting import CREATOR, svg
from . import catalogue, figures
from .catalogue import Policies, outcomes, parts, worth_showing
from .learning_curves import SNAPSHOT_WORLDS

PAGE = "report.html"
FIGURES = "figures"
PLOTTED_PARTS = 8  # teams and groups; the others have only tables

Result = Mapping[str, Any]


@dataclass(frozen=True)
class Picture:
    title: str
    text: str  # SVG
    is_wide: bool

    @property
    def address(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.text.encode()).decode()


class _Album:
    """The figures, by section of the page and by file name."""

    def __init__(self) -> None:
        self.sections: dict[str, list[Picture]] = {}
        self.files: dict[str, str] = {}

    def add(self, section: str, title: str, draw: Callable[..., None], *arguments: Any) -> None:
        text = svg(lambda figure: draw(figure, *arguments))
        stem = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")[:60] or "figure"
        while f"{FIGURES}/{stem}.svg" in self.files:
            stem += "_"
        self.files[f"{FIGURES}/{stem}.svg"] = text
        width = float(re.findall(r'width="([\d.]+)pt"', text)[0])
        self.sections.setdefault(section, []).append(
            Picture(title, text, width > 100 * figures.WIDTH)
        )


def write_report(result: Result, folder: Path) -> None:
    album = _draw(result)
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.from_string(Path(__file__).with_name(PAGE).read_text("utf-8"))
    page = template.render(
        result=result, catalogue=catalogue, figures=album.sections, snapshot_worlds=SNAPSHOT_WORLDS
    )
    data = {
        "results.json": json.dumps(result, indent=1, allow_nan=False) + "\n",
        "summary.csv": _summary_csv(result),
        "runs.csv": _runs_csv(result),
        "differences.csv": _differences_csv(result),
    }
    write_together(folder, {PAGE: page, **data, **album.files})
    for path in (folder / FIGURES).glob("*.svg"):  # an earlier report's would mislead
        is_stale = f"{FIGURES}/{path.name}" not in album.files
        if is_stale and f"<dc:title>{CREATOR}<".encode() in path.read_bytes():
            path.unlink()


def _draw(result: Result) -> _Album:
    album, policies, styles = _Album(), result["policies"], figures.styles_for(result)
    shown = worth_showing(policies, result["actions"])
    causes = [name for name in shown if name.startswith("deaths_")]
    plotted = [name for name in shown if name not in causes]
    for measure in plotted:
        album.add(
            "measures", measure, figures.dot_plot, measure, _column(policies, measure), styles
        )
    for title, part in parts(result)[:PLOTTED_PARTS]:
        for measure in outcomes(part, result["actions"]):
            rows, note = _column(part, measure), f", {title}"
            album.add(title, measure + note, figures.dot_plot, measure, rows, styles, note)
    for measure in ("eat_precision", "drink_precision"):
        if any(summary and summary["tries"] for summary in _column(policies, measure).values()):
            album.add("mask", f"{measure} and the mask", figures.precision, measure, policies)
    for name, curves in _changing_curves(result).items():
        album.add("time", f"{name} over time", figures.over_time, name, curves, styles)
    if causes:
        album.add("time", "causes of death", figures.causes_of_death, policies, causes)
    for title, table in _tables(result):
        if any(any(counts.values()) for counts in table.values()):
            album.add("tables", title, figures.shares_by_row, title, table)
    for measure in plotted if result["training"] else ():
        title = f"{measure} over training"
        album.add("training", title, figures.over_training, measure, result, styles)
    for measure in outcomes(policies, result["actions"]) if result["training_seeds"] else ():
        rows = {
            ", ".join(each["policies"]): each["measures"].get(measure)
            for each in result["training_seeds"]
        }
        note = " across training seeds"
        album.add("seeds", measure + note, figures.dot_plot, measure, rows, styles, note)
    return album


def _column(policies: Policies, measure: str) -> dict[str, Any]:
    return {name: measures.get(measure) for name, measures in policies.items()}


def _changing_curves(result: Result) -> dict[str, dict[str, Any]]:
    """By curve, then policy. Without births, the population says what survival does."""
    by_name: dict[str, dict[str, Any]] = {}
    for policy, curves in result["curves"].items():
        for name, curve in curves.items():
            if curve["ticks"]:
                by_name.setdefault(name, {})[policy] = curve
    if not any(measures["births"]["mean"] for measures in result["policies"].values()):
        by_name.pop("population", None)
    return {
        name: curves
        for name, curves in by_name.items()
        if name == "survival" or len({v for curve in curves.values() for v in curve["mean"]}) > 1
    }


def _tables(result: Result) -> Iterator[tuple[str, Any]]:
    use = {
        name: {action: measures[f"action_{action}"]["mean"] for action in result["actions"]}
        for name, measures in result["policies"].items()
    }
    yield "Action use", use
    for policy, tables in result["tables"].items():
        if policy not in result["controls"]:
            yield from (
                (f"{title[:1].upper()}{title[1:]}: {policy}", table)
                for title, table in tables.items()
            )


def _scoped(result: Result) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """(agents, policy, its measures)"""
    for scope, policies in [("all", result["policies"]), *parts(result)]:
        for policy, measures in policies.items():
            yield scope, policy, measures


def _summary_csv(result: Result) -> str:
    header = "agents policy measure mean sd low high not_separate_from"
    rows = (
        [
            *(scope, policy, name, each["mean"], each["sd"], *(each["interval"] or (None, None))),
            " ".join(each.get("not_separate_from", ())),
        ]
        for scope, policy, measures in _scoped(result)
        for name, each in measures.items()
    )
    return csv_text(header.split(), rows)


def _runs_csv(result: Result) -> str:
    names = list(dict.fromkeys(name for _, _, measures in _scoped(result) for name in measures))
    rows = (
        [
            *(scope, policy, seed),
            *(measures[name]["per_seed"][index] if name in measures else None for name in names),
            result["state_hashes"][policy][index],
        ]
        for scope, policy, measures in _scoped(result)
        for index, seed in enumerate(result["seeds"])
    )
    return csv_text(["agents", "policy", "seed", *names, "state_hash"], rows)


def _differences_csv(result: Result) -> str:
    header = "agents policy minus measure mean low high separate"
    rows = (
        [
            scope,
            policy,
            other,
            name,
            gap["mean"],
            *(gap["interval"] or (None, None)),
            gap["separate"],
        ]
        for scope, policy, measures in _scoped(result)
        for name, each in measures.items()
        for other, gap in each.get("versus", {}).items()
    )
    return csv_text(header.split(), rows)

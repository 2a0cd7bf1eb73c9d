"""An evaluation as tables of text, for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .catalogue import differences, entry, estimate_text, marks, outcomes, parts, worth_showing

GAP = 3  # characters between columns

Table = list[list[str]]  # the header, then the rows


def text_tables(result: Mapping[str, Any], width: int) -> Iterator[Table]:
    """A table that is wider than `width` comes in several parts."""
    for table in _tables(result):
        yield from _fitted(table, width)


def _tables(result: Mapping[str, Any]) -> Iterator[Table]:
    policies, actions = result["policies"], result["actions"]
    rows = [["", *policies]]
    for measure in worth_showing(policies, actions):
        found = [measures.get(measure) for measures in policies.values()]
        rows.append([entry(measure).title, *(_cell(measure, summary) for summary in found)])
        if all(summary and "tries" in summary for summary in found):
            rows.append(["", *(f"{summary['hits']:,}/{summary['tries']:,}" for summary in found)])
    yield rows

    leading = outcomes(policies, actions)
    if pairs := differences(policies):
        gaps = {
            f"{name} - {other.removeprefix(f'{name} ')}": {
                measure: summary["versus"].get(other) for measure, summary in policies[name].items()
            }
            for name, other in pairs
        }
        yield _across("Paired difference", gaps, leading, "+")
    if result["training_seeds"]:
        repeats = {
            ", ".join(each["policies"]): each["measures"] for each in result["training_seeds"]
        }
        yield _across("Across training seeds", repeats, leading)
    for title, part in parts(result):
        yield _across(title[0].upper() + title[1:], part, outcomes(part, actions))


def _across(title: str, rows: Mapping[str, Any], measures: Sequence[str], sign: str = "") -> Table:
    """With a column for each measure."""
    return [
        [title, *(entry(measure).title for measure in measures)],
        *([name, *(_cell(m, row.get(m), sign) for m in measures)] for name, row in rows.items()),
    ]


def _cell(measure: str, summary: Mapping[str, Any] | None, sign: str = "") -> str:
    return estimate_text(measure, summary, sign) + f" ({marks(summary)})" * bool(marks(summary))


def _fitted(table: Table, width: int) -> Iterator[Table]:
    first, *sizes = (max(map(len, column)) for column in zip(*table, strict=True))
    start, used = 0, first
    for index, size in enumerate(sizes):
        if used + GAP + size > width and index > start:
            yield [[row[0], *row[1 + start : 1 + index]] for row in table]
            start, used = index, first
        used += GAP + size
    yield [[row[0], *row[1 + start :]] for row in table]

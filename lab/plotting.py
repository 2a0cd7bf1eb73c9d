"""The look that all figures share. Names are drawn as plain text, never as formulas."""

import io
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..engine.text import printable

CREATOR = "Terrarium"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
INK, FAINT = "#24292f", "#e3e6ea"
LONGEST_LABEL = 30
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")  # as in a file name that is not UTF-8

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",  # so that a browser draws any script
    "svg.hashsalt": CREATOR,  # equal figures give equal files
    "font.size": 9,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8c959f",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


def svg(draw: Callable[[Figure], None]) -> str:
    """The SVG text of the figure that `draw` fills and sizes."""
    text = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw it
        figure = Figure(layout="constrained")
        draw(figure)
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": CREATOR})
    return text.getvalue()


def label(name: object, longest: int = LONGEST_LABEL) -> str:
    """A name, shortened in the middle to fit."""
    text = _NOT_XML.sub("\ufffd", " ".join(printable(name).split()))
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"


def show_as_share(axes: Axes, which: Literal["x", "y"]) -> None:
    """Per cent along an axis, which then stays within 0 to 100. Call it after drawing."""
    low, high = getattr(axes, f"get_{which}lim")()
    margin = 0.04 * (high - low)
    axes.set(**{f"{which}lim": (max(low, -margin), min(high, 1 + margin))})
    getattr(axes, f"{which}axis").set_major_formatter(PercentFormatter(1))


def add_legend(
    figure: Figure, handles: Mapping[str, Any], columns: int = 3, longest: int = LONGEST_LABEL
) -> None:
    """Below the plots. The figure grows to hold it."""
    labels = [label(name, longest) for name in handles]
    fitting = int(figure.get_figwidth() / (0.55 + 0.07 * max(map(len, labels), default=0)))
    columns = max(min(columns, fitting), 1)
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(handles) // columns))
    figure.legend(list(handles.values()), labels, loc="outside lower center", ncols=columns)

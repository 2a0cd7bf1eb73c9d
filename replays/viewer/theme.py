"""The colours. Those that tell things apart are Okabe and Ito's, which suit colour-blind eyes."""

Color = tuple[float, float, float, float]


def rgba(code: str, alpha: float = 1.0) -> Color:
    """From "#e69f00"."""
    red, green, blue = bytes.fromhex(code[1:])
    return red / 255, green / 255, blue / 255, alpha


def faded(color: Color, alpha: float) -> Color:
    return color[0], color[1], color[2], color[3] * alpha


def on_dark(color: Color) -> Color:
    """Lightened as far as it takes to show on a panel."""
    red, green, blue, alpha = color
    lift = max(0.45 - (0.3 * red + 0.59 * green + 0.11 * blue), 0)
    return red + lift, green + lift, blue + lift, alpha


CLEAR = rgba("#000000", 0)
BACKDROP = rgba("#12171d")
PANEL = rgba("#1a2129")
WELL = rgba("#141a21")  # behind a plot
RAISED = rgba("#2a3440")
HOVERED = rgba("#394654")
RULE = rgba("#2d3844")
TEXT = rgba("#e9edf1")
MUTED = rgba("#97a4b2")
ACCENT = rgba("#f5c451")
WARNING = rgba("#ff8a65")
DIFFERENCE = rgba("#e58fc0")
INK = rgba("#1d242b")  # on the map, and on the accent
PAPER = rgba("#ffffff")
DAY_SKY = rgba("#2b3d4f")

FOOD = "#2e8b57"
WATER = "#86bdd6"
TEAMS = ("#d55e00", "#0072b2", "#b8508f", "#e69f00", "#30363d", "#56b4e9", "#f0e442")
TEAM_SHAPES = ("circle", "triangle", "square", "diamond", "star")
# For whatever a mod declared without a look.
SPARE = ("#7a5fb5", "#b8508f", "#8a6d3b", "#0072b2", "#e69f00")
# From low to high, evenly rising in lightness.
RAMP = ("#3b1f70", "#8c2981", "#de4968", "#fe9f6d", "#fcf0a0")

NEEDS = {
    "hunger": rgba("#e69f00"),
    "thirst": rgba("#56b4e9"),
    "energy": rgba("#a9b4c0"),
    "health": rgba("#2fc795"),
}
RUNS = (rgba("#56b4e9"), rgba("#e69f00"))  # the curves of two runs that are compared

"""Pictures of a state, with no window. On Linux they need no display."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from ...engine.state import State
from .camera import Camera
from .canvas import Canvas
from .graphics import hidden_context
from .looks import BY_TEAM, Looks
from .scene import DEFAULT_DAY, Moment, Scene

if TYPE_CHECKING:
    from arcade.gl import Context

SMALLEST, LARGEST = 16, 4096  # pixels a side
DEFAULT_SIDE = 640
SMOOTHED_UP_TO = 2048  # larger pictures are not drawn at twice their size


class Studio:
    """Draws into a buffer of its own, and keeps what it built for the next picture."""

    def __init__(self, context: "Context") -> None:
        self.canvas = Canvas(context)
        self._target: Any = None
        self._scene: Scene | None = None

    @classmethod
    def of(cls, context: "Context") -> "Studio":
        if context not in _studios:
            _studios[context] = cls(context)
        return _studios[context]

    def scene(self, schema: Mapping[str, Any], day: int) -> Scene:
        if self._scene is None or self._scene.looks.schema != schema:
            self._scene = Scene(self.canvas, Looks(schema))
        self._scene.day = day
        return self._scene

    def shoot(self, size: tuple[int, int], draw: Callable[[], None], smooth: bool) -> Array:
        """uint8 [height, width, 3]. `smooth` evens out the edges of the relief, at a cost."""
        context, ratio = self.canvas.context, 2 if smooth and max(size) <= SMOOTHED_UP_TO else 1
        pixels = size[0] * ratio, size[1] * ratio
        if self._target is None or self._target.size != pixels:
            self._target = context.framebuffer(
                color_attachments=[context.texture(pixels)],
                depth_attachment=context.depth_texture(pixels),
            )
        self.canvas.begin(self._target, ratio)
        draw()
        self.canvas.flush()
        image = Image.frombytes(
            "RGB", pixels, self._target.read(components=4), "raw", "RGBX", 0, -1
        )
        return np.array(image.reduce(ratio) if ratio > 1 else image)


_studios: dict["Context", Studio] = {}


def picture_size(schema: Mapping[str, Any], three_d: bool, size: Any = None) -> tuple[int, int]:
    """`size` once it is checked, or by default one that suits the map's shape."""
    if size is None:
        width, height = (8, 5) if three_d else (schema["width"], schema["height"])
        step = (1.5 if three_d else 1) * DEFAULT_SIDE / max(width, height) / 2
        return 2 * max(round(width * step), 120), 2 * max(round(height * step), 120)
    return checked_size(size)


def checked_size(size: Any) -> tuple[int, int]:
    sides = np.asarray(size)
    if not (
        sides.shape == (2,)
        and sides.dtype.kind in "iu"
        and SMALLEST <= sides.min() <= sides.max() <= LARGEST
    ):
        raise TerrariumError(
            f"A picture's size is a width and a height from {SMALLEST} to {LARGEST:,} pixels, "
            f"not {size}."
        )
    return int(sides[0]), int(sides[1])


def picture(
    state: State,
    schema: Mapping[str, Any],
    *,
    size: tuple[int, int] | None = None,
    three_d: bool = False,
    day: int = DEFAULT_DAY,
    color_by: str = BY_TEAM,
) -> Array:
    """A state as uint8 [height, width, 3], top row first.

    `schema` is a replay's, or `Blueprint.describe()`. `size` is (width, height) in pixels, and
    `day` the ticks in a day, which lights the 3D view.
    """
    size = picture_size(schema, three_d, size)
    with hidden_context() as context:
        studio = Studio.of(context)
        scene = studio.scene(schema, day)
        coloring = scene.looks.coloring_named(color_by)

        def draw() -> None:
            scene.draw(Moment(state), Camera(three_d), studio.canvas.bounds, coloring)

        return studio.shoot(size, draw, smooth=three_d)

"""Shapes and text, gathered into one buffer and drawn in one call.

Arcade's sprites and labels cost too much to move or rewrite by the thousand on every frame.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import ImageFont

from ...engine.arrays import Array
from .camera import Rect
from .graphics import load_program
from .theme import CLEAR, TEXT, Color

if TYPE_CHECKING:
    from arcade.gl import Context, Framebuffer

# As canvas.glsl numbers them. A square is a box with round corners.
SHAPE_CODES = {"square": 0, "circle": 1, "triangle": 2, "star": 3, "diamond": 4, "cross": 5}
_TEXT = 6
_FLOATS = 16  # per quad: place, style, fill and edge, four each
_ATLAS = 2048  # pixels a side
_LONGEST = 300  # characters


@lru_cache(maxsize=64)
def _font(pixels: int, bold: bool) -> ImageFont.FreeTypeFont:
    name = f"Liberation_Sans_{'Bold' if bold else 'Regular'}.ttf"
    path = files("arcade").joinpath(f"resources/system/fonts/ttf/Liberation/{name}")
    return ImageFont.truetype(str(path), pixels, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=4096)
def _length(text: str, pixels: int, bold: bool) -> float:
    return _font(pixels, bold).getlength(text)


class Canvas:
    """Draws in the order of the calls, between `begin` and `flush`. Units are points."""

    def __init__(self, context: "Context") -> None:
        from arcade.gl import BufferDescription

        self.context = context
        self.ratio = 1.0  # pixels per point
        self._program = load_program(context, "canvas")
        self._quads = context.buffer(reserve=4 * _FLOATS, usage="stream")
        corners = context.buffer(data=np.array([-1, -1, 1, -1, -1, 1, 1, 1], "f4").tobytes())
        fields = ["place", "style", "fill", "edge"]
        self._geometry = context.geometry(
            [
                BufferDescription(corners, "2f", ["corner"]),
                BufferDescription(self._quads, "4f 4f 4f 4f", fields, instanced=True),
            ],
            mode=context.TRIANGLE_STRIP,
        )
        self._dot_program = load_program(context, "dots")
        self._dots = context.buffer(reserve=4 * 7, usage="stream")
        dots = BufferDescription(self._dots, "3f 4f", ["place", "fill"])
        self._dot_geometry = context.geometry([dots], mode=context.POINTS)
        self._atlas = context.texture((_ATLAS, _ATLAS), components=1)
        # By (text, pixels, bold): the place and size in the atlas, and the offset from the anchor.
        self._strings: dict[tuple[str, int, bool], tuple[int, ...]] = {}
        self._shelf = [0, 0, 0]  # the next free place in the atlas, and the height of its row
        self._singles: list[tuple[float, ...]] = []
        self._batches: list[Array] = []

    def begin(self, target: "Framebuffer", ratio: float = 1.0) -> None:
        from pyglet import gl

        self.target, self.ratio = target, ratio
        self.pixels: tuple[int, int] = target.size
        self.bounds = Rect(0, 0, self.pixels[0] / ratio, self.pixels[1] / ratio)
        self.clip = self.bounds
        target.use(force=True)
        gl.glViewport(0, 0, *self.pixels)
        self._scissor(self.bounds)
        self.context.enable_only(self.context.BLEND, gl.GL_PROGRAM_POINT_SIZE)
        # The target's alpha stays 1, or a compositor would show the desktop through the edges.
        gl.glBlendFuncSeparate(gl.GL_SRC_ALPHA, gl.GL_ONE_MINUS_SRC_ALPHA, gl.GL_ZERO, gl.GL_ONE)

    def flush(self) -> None:
        self._gather()
        if self._batches:
            quads = np.concatenate(self._batches, dtype=np.float32)
            self._batches.clear()
            self._quads.orphan(quads.nbytes)
            self._quads.write(quads.data)
            self._program["screen"] = *self.pixels, self.ratio
            self._atlas.use(0)
            self._geometry.render(self._program, vertices=4, instances=len(quads))

    @contextmanager
    def within(self, rect: Rect, background: Color | None = None) -> Iterator[None]:
        """Draw nothing outside `rect`, which is first filled with `background`."""
        from pyglet import gl

        self.flush()
        outer, self.clip = self.clip, rect
        self._scissor(rect)
        if background:
            gl.glClearColor(*background)
            gl.glClear(gl.GL_COLOR_BUFFER_BIT | gl.GL_DEPTH_BUFFER_BIT)
        try:
            yield
        finally:
            self.flush()
            self.clip = outer
            self._scissor(outer)

    def box(
        self, rect: Rect, fill: Color, radius: float = 0, edge: Color = CLEAR, stroke: float = 1
    ) -> None:
        half = rect.width / 2, rect.height / 2
        self._singles.append((*rect.center, *half, 0, 0, stroke, min(radius, *half), *fill, *edge))

    def marker(
        self,
        shape: str,
        x: float,
        y: float,
        radius: float,
        fill: Color,
        edge: Color = CLEAR,
        stroke: float = 1,
        angle: float = 0,
    ) -> None:
        code = SHAPE_CODES[shape]
        radius, corner = (radius, 0) if code else (0.85 * radius, 0.25 * radius)
        self._singles.append((x, y, radius, radius, angle, code, stroke, corner, *fill, *edge))

    def markers(
        self,
        codes: Any,
        places: Array,
        radii: Any,
        fills: Any,
        edges: Any = CLEAR,
        strokes: Any = 0,
        *,
        flatten: float = 1,
        shiny: bool = False,
    ) -> None:
        """A marker at each of `places`, [n, 2]. The rest are one value, or one for each."""
        quads = self._batch(len(places))
        square = np.equal(codes, 0)
        quads[:, :2], quads[:, 2] = places, np.where(square, 0.85, 1) * radii
        quads[:, 3] = quads[:, 2] * flatten
        quads[:, 5], quads[:, 6], quads[:, 7] = codes, strokes, np.where(square, radii / 4, shiny)
        quads[:, 8:12], quads[:, 12:] = fills, edges

    def dots(self, places: Array, radii: Array, fills: Any) -> None:
        """Plain discs of a few pixels."""
        self.flush()
        dots = np.empty((len(places), 7), np.float32)
        dots[:, :2], dots[:, 2], dots[:, 3:] = places, radii, fills
        self._dots.orphan(dots.nbytes)
        self._dots.write(dots.data)
        self._dot_program["screen"] = *self.pixels, self.ratio
        self._dot_geometry.render(self._dot_program, vertices=len(dots))

    def lines(self, starts: Any, ends: Any, width: Any, colors: Any, caps: bool = True) -> None:
        """`starts` and `ends` are [n, 2]. Round caps close the joints, but show if translucent."""
        starts, ends = np.asarray(starts), np.asarray(ends)
        quads, span = self._batch(len(starts)), ends - starts
        quads[:, :2] = (starts + ends) / 2
        quads[:, 2] = (np.hypot(span[:, 0], span[:, 1]) + width * caps) / 2
        quads[:, 3], quads[:, 7] = width / 2, caps * width / 2
        quads[:, 4], quads[:, 8:12] = np.arctan2(span[:, 1], span[:, 0]), colors

    def curve(self, xs: Array, ys: Array, color: Any, width: Any = 1.5) -> None:
        """Points along a level stretch are left out, since the joints would show as beads."""
        level = np.zeros(len(ys), bool)
        level[1:-1] = (ys[:-2] == ys[1:-1]) & (ys[1:-1] == ys[2:])
        points = np.column_stack([xs, ys])[~level]
        self.lines(points[:-1], points[1:], width, color)

    def columns(self, xs: Array, width: float, tops: Any, bottoms: Any, colors: Any) -> None:
        """Upright bars, centred on `xs`."""
        quads = self._batch(len(xs))
        quads[:, 0], quads[:, 1] = xs, (tops + bottoms) / 2
        quads[:, 2], quads[:, 3], quads[:, 8:12] = width / 2, abs(bottoms - tops) / 2, colors

    def area(self, xs: Array, ys: Array, bottom: float, color: Color) -> None:
        """Under a curve, in columns of whole pixels so that no seams show."""
        pixels = np.arange(round(xs[0] * self.ratio), round(xs[-1] * self.ratio), 2) + 1
        middles = pixels / self.ratio
        self.columns(middles, 2 / self.ratio, np.interp(middles, xs, ys), bottom, color)

    def measure(self, text: str, size: float = 13, bold: bool = False) -> float:
        return _length(text[:_LONGEST], round(size * self.ratio), bold) / self.ratio

    def text(
        self,
        text: str,
        x: float,
        y: float,
        color: Color = TEXT,
        size: float = 13,
        *,
        bold: bool = False,
        align: float = 0,
        limit: float = 900,
    ) -> float:
        """One line, centred on `y`, and cut short at `limit`. Returns its width.

        `align` is 0 to start at `x`, 0.5 to centre on it and 1 to end there.
        """
        text = text[:_LONGEST] if text.isprintable() else repr(text[:_LONGEST])[1:-1]
        limit = min(limit, (_ATLAS - 16) / self.ratio)
        while (length := self.measure(text, size, bold)) > limit and len(text) > 1:
            text = text[: min(int(len(text) * max(limit, 0) / length), len(text) - 2)] + "…"
        key = text, round(size * self.ratio), bold
        u, v, width, height, left, top = self._strings.get(key) or self._rasterize(key)
        left += round((x - align * length) * self.ratio)
        top += round((y + 0.35 * size) * self.ratio)
        half = 0.5 / self.ratio
        place = (2 * left + width) * half, (2 * top + height) * half, width * half, height * half
        self._singles.append((*place, 0, _TEXT, 0, 0, *color, u, v, 0, 0))
        return length

    def _rasterize(self, key: tuple[str, int, bool]) -> tuple[int, ...]:
        mask, offset = _font(*key[1:]).getmask2(key[0], "L", anchor="ls")
        (width, height), (u, v, row) = mask.size, self._shelf
        if u + width > _ATLAS:
            u, v, row = 0, v + row, 0
        if v + height > _ATLAS:  # full: draw what needs it, and start again
            self.flush()
            self._strings.clear()
            u = v = row = 0
        if width and height:
            self._atlas.write(bytes(mask), viewport=(u, v, width, height))
        self._shelf = [u + width, v, max(row, height)]
        self._strings[key] = u, v, width, height, *offset
        return self._strings[key]

    def _batch(self, count: int) -> Array:
        self._gather()
        quads = np.zeros((count, _FLOATS), np.float32)
        if count:
            self._batches.append(quads)
        return quads

    def _gather(self) -> None:
        if self._singles:
            self._batches.append(np.array(self._singles, np.float32))
            self._singles.clear()

    def _scissor(self, rect: Rect) -> None:
        from pyglet import gl

        left, top, right, bottom = (
            round(side * self.ratio) for side in (rect.x, rect.y, rect.right, rect.bottom)
        )
        gl.glScissor(left, self.pixels[1] - bottom, max(right - left, 0), max(bottom - top, 0))

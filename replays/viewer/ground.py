"""Draws the terrain, the water and the layers of mods."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ...components import Terrain
from ...engine.arrays import Array, same_bytes
from ...engine.state import State
from . import theme
from .camera import NEAREST, Lens
from .canvas import Canvas
from .graphics import load_program
from .looks import LayerLook, Looks
from .relief import Light, Relief, blurred

FURTHEST = 2000  # times the distance to the focus
MIPMAP_FROM = 256  # smaller maps are seldom drawn at under a pixel a cell, and mipmaps cost time


class Ground:
    """Keeps the map in textures, and uploads it again only when it changes."""

    def __init__(self, canvas: Canvas, looks: Looks) -> None:
        self.canvas, self.looks = canvas, looks
        context = canvas.context
        self._program = load_program(context, "ground")
        self._program["tint"] = 1
        self._cells = self._texture(looks.size)
        self._tint = self._texture(looks.size if looks.layers else (1, 1))
        corners = np.zeros((4, 7), np.float32)
        corners[:, :2] = np.multiply([(0, 0), (1, 0), (1, 1), (0, 1)], looks.size)
        self._flat = self._geometry(corners, np.array([0, 1, 2, 0, 2, 3], np.uint32))
        self._shown: dict[str, list[Array]] = {}
        self._relief: Relief | None = None
        self._mesh: Any = None

    def update(self, state: State, hidden: Collection[str]) -> None:
        layers = {name: look for name, look in self.looks.layers.items() if name not in hidden}
        terrain, lakes = state.layers["terrain"], state.tables["water"]["Position"]
        barriers = [state.layers[name] for name, look in layers.items() if look.blocks]
        if self._changed("cells", [terrain, lakes, *barriers]):
            water = np.zeros(terrain.shape, np.uint8)
            water[lakes["y"], lakes["x"]] = 255
            rough = np.uint8(255) * (terrain == Terrain.ROUGH.value)
            walls = np.uint8(255) * np.any([terrain >= Terrain.WALL.value, *barriers], axis=0)
            self._upload(self._cells, np.dstack([water, rough, walls, blurred(water, 1.5)]))
            self._walled = bool(walls.any())
            self._masks, self._relief = (water, rough, walls), None
        self._tinted = bool(layers)
        names = np.array(list(layers))
        if layers and self._changed("tint", [names, *(state.layers[name] for name in layers)]):
            self._upload(self._tint, _tint(state, layers))

    @property
    def relief(self) -> Relief:
        if self._relief is None:
            self._relief = Relief(*self._masks)
            self._mesh = None
        return self._relief

    def draw(self, lens: Lens, light: Light, sight: tuple[float, float, float]) -> None:
        canvas, program, context = self.canvas, self._program, self.canvas.context
        canvas.flush()
        across, down, depth = lens.matrix
        distance = (depth * (FURTHEST + NEAREST) - [0, 0, 0, 2 * FURTHEST * NEAREST]) / (
            FURTHEST - NEAREST
        )
        width, height = canvas.bounds[2:]
        view = np.array([2 * across / width - depth, depth - 2 * down / height, distance, depth])
        program["view"] = view.T.ravel().tolist()
        program["map"] = *self.looks.size, self._tinted, self._walled
        program["water"] = theme.rgba(self.looks.kinds["water"].color)[:3]
        program["sight"] = sight
        for name in ("sun", "sunlight", "ambient"):
            program[name] = getattr(light, name)
        self._cells.use(0)
        self._tint.use(1)
        if lens.camera.three_d:
            relief = self.relief
            self._mesh = self._mesh or self._geometry(*relief.mesh())
            with context.enabled_only(context.DEPTH_TEST, context.CULL_FACE):
                self._mesh.render(program)
        else:
            with context.enabled_only():
                self._flat.render(program)

    def _changed(self, what: str, arrays: list[Array]) -> bool:
        before = self._shown.get(what, [])
        if len(before) == len(arrays) and all(map(same_bytes, before, arrays)):
            return False
        self._shown[what] = [array.copy() for array in arrays]
        return True

    def _texture(self, size: tuple[int, int]) -> Any:
        context = self.canvas.context
        return context.texture(size, wrap_x=context.CLAMP_TO_EDGE, wrap_y=context.CLAMP_TO_EDGE)

    def _upload(self, texture: Any, pixels: Array) -> None:
        context = self.canvas.context
        texture.write(np.ascontiguousarray(pixels).data)
        if max(self.looks.size) > MIPMAP_FROM:
            texture.build_mipmaps()
            texture.filter = context.LINEAR_MIPMAP_NEAREST, context.LINEAR

    def _geometry(self, vertices: Array, triangles: Array) -> Any:
        from arcade.gl import BufferDescription

        context = self.canvas.context
        content = context.buffer(data=vertices.tobytes())
        return context.geometry(
            [BufferDescription(content, "3f 4f", ["position", "normal"])],
            index_buffer=context.buffer(data=triangles.tobytes()),
            mode=context.TRIANGLES,
        )


def _tint(state: State, layers: dict[str, LayerLook]) -> Array:
    """The layers over one another, as uint8 [height, width, 4] with the alpha multiplied in."""
    tint = np.zeros((4, *state.layers["terrain"].shape), np.float32)
    for name, look in layers.items():
        values = np.nan_to_num(state.layers[name].astype(np.float32), posinf=0, neginf=0)
        if look.blocks:
            alpha = np.float32(0.9) * (values != 0)
        elif look.given:
            alpha = 0.75 * abs(values) / max(1, abs(values).max())
        else:  # its units are unknown, so show how it varies
            alpha = 0.45 * (values - values.min()) / (np.ptp(values) or 1)
        tint += alpha * (np.array(theme.rgba(look.color), np.float32)[:, None, None] - tint)
    return (255 * tint + 0.5).astype(np.uint8).transpose(1, 2, 0)

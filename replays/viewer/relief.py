"""The height of the ground and the light upon it. Neither has any effect on the rules."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from ...engine.arrays import Array
from . import theme
from .camera import base_depth

SHORTEST_DAY = 2.0  # seconds
MOST_BLOCKS = 20_000  # any more walls than this are only painted on the ground
MOST_QUADS = 192  # along a side of the mesh
WALL_HEIGHT, HILL_HEIGHT, BANK_HEIGHT, SWELL_HEIGHT = 0.7, 2.0, 0.55, 0.9  # in cells
BLOCK_REACH = 0.48  # from its middle, which leaves a joint between blocks
_FACINGS = (0, -1), (1, 0), (0, 1), (-1, 0)


class Light(NamedTuple):
    sun: tuple[float, ...]  # the direction to it, or at night to the moon
    sunlight: tuple[float, ...]
    ambient: tuple[float, ...]
    sky: theme.Color


FLAT_LIGHT = Light((0, 0, 1), (0, 0, 0), (1, 1, 1), theme.BACKDROP)


# It stays put, so that a film's ground is still for most of the day and compresses well.
SUN = (-0.42, -0.62, 0.66)
_DUSK_SKY = theme.rgba("#2a2a40")
# By the height of the sun: night, dusk, sunset, dawn and day.
_LIGHTS = {
    -0.6: ((0.22, 0.26, 0.32), (0.24, 0.31, 0.45), theme.BACKDROP),
    -0.38: ((0.34, 0.22, 0.30), (0.36, 0.35, 0.56), _DUSK_SKY),
    -0.2: ((0.74, 0.48, 0.30), (0.45, 0.46, 0.58), _DUSK_SKY),
    0.0: ((0.72, 0.60, 0.44), (0.54, 0.59, 0.64), theme.DAY_SKY),
    0.3: ((0.68, 0.66, 0.60), (0.52, 0.55, 0.58), theme.DAY_SKY),
}


def daylight(tick: float, day: int) -> Light:
    """The sun rises at tick 0 and is up while the sine that agents observe is positive."""
    height = math.sin(2 * math.pi * tick / day)
    sunlight, ambient, sky = (
        [float(np.interp(height, list(_LIGHTS), channel)) for channel in np.transpose(colors)]
        for colors in zip(*_LIGHTS.values(), strict=True)
    )
    return Light(SUN, tuple(sunlight), tuple(ambient), (sky[0], sky[1], sky[2], 1))


def would_flicker(speed: float, day: int) -> bool:
    """Whether days pass too fast, at that many ticks a second, for their nights to be shown."""
    return day / speed < SHORTEST_DAY


def blurred(mask: Array, radius: float) -> Array:
    """uint8, like `mask`."""
    return np.asarray(Image.fromarray(mask).filter(ImageFilter.GaussianBlur(radius)))


class Relief:
    """Heights on a grid over the map: hills where it is rough, and level water."""

    def __init__(self, water: Array, rough: Array, walls: Array) -> None:
        """Each is uint8 [height, width], 255 where the cell is of that sort."""
        self.size, self._walls = water.shape[::-1], walls
        longest = max(self.size)
        fineness = max(1, min(8, 128 // longest)) if longest <= MOST_QUADS else MOST_QUADS / longest
        self.quads = tuple(max(1, round(side * fineness)) for side in self.size)
        self.xs, self.ys = (
            np.linspace(0, side, quads + 1, dtype=np.float32)
            for side, quads in zip(self.size, self.quads, strict=True)
        )
        x, y = np.meshgrid(self.xs, self.ys)
        lakes, hills, shore = (
            _sample(image, x - 0.5, y - 0.5) / 255
            for image in (water, blurred(rough, 1.6), blurred(water, 1.8))
        )
        swell = 0.5 + 0.25 * (np.sin(0.21 * x + 2 * np.sin(0.13 * y)) + np.sin(0.17 * y - 0.08 * x))
        crags = np.sin(0.9 * x + 1.7 * np.sin(0.6 * y)) * np.sin(0.8 * y + 1.3 * np.sin(0.5 * x))
        land = BANK_HEIGHT + SWELL_HEIGHT * swell + HILL_HEIGHT * hills * (1 + 0.22 * crags)
        dry = np.clip(1 - 2 * lakes, 0, 1) * (1 - 0.9 * shore)
        gentleness = min(1, longest / 48)  # full hills would tower over a small map
        self.heights = gentleness * land * dry

    def height_at(self, places: Array) -> Array:
        """For [n, 2] places on the map."""
        x, y = (places * np.divide(self.quads, self.size, dtype=np.float32)).T
        return _sample(self.heights, x, y)

    def mesh(self) -> tuple[Array, Array]:
        """Vertices as ground.glsl takes them, and the indexes of triangles facing outwards."""
        x, y = np.meshgrid(self.xs, self.ys)
        north, east = np.gradient(self.heights, self.ys, self.xs)
        normals = np.dstack([-east, -north, np.ones_like(x)])
        normals /= np.linalg.norm(normals, axis=2, keepdims=True)
        top = np.dstack([x, y, self.heights, normals, np.zeros_like(x)])
        sheets = [top[None], self._blocks()]  # each is [grids, rows, columns, 7]
        borders = top[0], top[:, -1], top[-1, ::-1], top[::-1, 0]
        for border, facing in zip(borders, _FACINGS, strict=True):
            side = np.stack([border, border])
            side[0, :, 2] = -base_depth(self.size)
            side[..., 3:] = *facing, 0.3, 1
            sheets.append(side[None])
        triangles, start = [], 0
        for sheet in sheets:
            grid = start + np.arange(math.prod(sheet.shape[:3])).reshape(sheet.shape[:3])
            a, b, c, d = grid[:, :-1, :-1], grid[:, :-1, 1:], grid[:, 1:, 1:], grid[:, 1:, :-1]
            triangles.append(np.stack([a, b, c, a, c, d], axis=-1).ravel())
            start += grid.size
        vertices = np.concatenate([sheet.reshape(-1, 7) for sheet in sheets])
        return vertices.astype(np.float32), np.concatenate(triangles).astype(np.uint32)

    def _blocks(self) -> Array:
        """The top and the four sides of a block on each wall cell."""
        few = np.count_nonzero(self._walls) <= MOST_BLOCKS
        middles = (np.argwhere(self._walls)[:, ::-1] if few else np.zeros((0, 2))) + 0.5
        faces = np.zeros((len(middles), 5, 2, 2, 7))
        along, up = np.meshgrid([-BLOCK_REACH, BLOCK_REACH], [0, 1])
        faces[:, 0, ..., :3], faces[:, 0, ..., 5] = np.dstack([along, along.T, up * 0 + 1]), 1
        for face, (east, north) in enumerate(_FACINGS, 1):
            x, y = BLOCK_REACH * east - along * north, BLOCK_REACH * north + along * east
            faces[:, face, ..., :3] = np.dstack([x, y, up])
            faces[:, face, ..., 3:6] = east, north, 0.3
        faces[..., :2] += middles[:, None, None, None]
        faces[..., 2] *= WALL_HEIGHT + self.height_at(middles)[:, None, None, None]
        faces[..., 6] = 2
        return faces.reshape(-1, 2, 2, 7)


def _sample(grid: Array, x: Array, y: Array) -> Array:
    """Bilinear, and level beyond the edges. scipy's would add a third of a second to start-up."""
    last_y, last_x = grid.shape[0] - 1, grid.shape[1] - 1
    x, y = np.clip(x, 0, last_x), np.clip(y, 0, last_y)
    left, low = x.astype(np.intp), y.astype(np.intp)
    right, high = np.minimum(left + 1, last_x), np.minimum(low + 1, last_y)
    x, y = x - left, y - low
    below = grid[low, left] * (1 - x) + grid[low, right] * x
    return np.asarray(below * (1 - y) + (grid[high, left] * (1 - x) + grid[high, right] * x) * y)

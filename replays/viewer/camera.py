"""From cells to the screen and back, from above or in orbit.

On the map x runs east, y north and z up, and the cell (0, 0) spans 0 to 1. On the screen the unit
is the point, from the top left.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...engine.arrays import Array

YAW, PITCH = math.radians(-38), math.radians(37)
PITCH_RANGE = math.radians(12), math.radians(88)
FOCAL = 1.9  # the focal length, in heights of the view
MARGIN = 0.96  # the share of the view that a fitted map fills
LARGEST_CELL = 96  # points
NEAREST = 0.05  # what is nearer than this share of the distance to the focus is not drawn


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def center(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    def holds(self, x: float, y: float) -> bool:
        return self.x <= x < self.right and self.y <= y < self.bottom

    def inset(self, by: float) -> "Rect":
        return Rect(self.x + by, self.y + by, self.width - 2 * by, self.height - 2 * by)


@dataclass
class Camera:
    """Where the user is looking, whatever the size of the view."""

    three_d: bool = False
    focus: tuple[float, float] | None = None  # by default the middle of the map
    zoom: float = 1.0  # 1 fits the whole map
    yaw: float = YAW
    pitch: float = PITCH

    def reset(self) -> None:
        self.focus, self.zoom, self.yaw, self.pitch = None, 1.0, YAW, PITCH

    def orbit(self, yaw: float, pitch: float) -> None:
        self.yaw += yaw
        self.pitch = min(max(self.pitch + pitch, PITCH_RANGE[0]), PITCH_RANGE[1])


class Lens:
    """A camera's view of a map of some size, in one rectangle of the screen."""

    def __init__(self, camera: Camera, rect: Rect, size: tuple[int, int]) -> None:
        self.camera, self.rect, self.size = camera, rect, size
        self.focus = camera.focus or (size[0] / 2, size[1] / 2)
        self.fit = _fit(camera.three_d, rect.width, rect.height, size)
        self.scale = self.fit * camera.zoom  # points per cell, at the focus
        angles = (camera.yaw, camera.pitch) if camera.three_d else None
        self.matrix = _matrix(rect, self.focus, self.scale, angles)

    def project(self, points: Array) -> tuple[Array, Array]:
        """For [n, 3] points, where they fall, [n, 2], and the size of a cell there; 0 if behind."""
        seen = points @ self.matrix[:, :3].T + self.matrix[:, 3]
        depth = np.maximum(seen[:, 2], NEAREST)
        return seen[:, :2] / depth[:, None], np.where(depth > NEAREST, self.scale / depth, 0)

    def unproject(self, x: float, y: float, z: float = 0.0) -> tuple[float, float] | None:
        """The place at height `z` under a point of the screen; None in the sky."""
        plane = np.column_stack([self.matrix[:, :2], self.matrix[:, 2] * z + self.matrix[:, 3]])
        east, north, nearness = np.linalg.solve(plane, [x, y, 1])
        return (float(east / nearness), float(north / nearness)) if nearness > 0.02 else None

    def drag(self, start: tuple[float, float], end: tuple[float, float]) -> None:
        """Pan so that the ground under `start` comes under `end`."""
        self._shift(self.unproject(*start), self.unproject(*end))

    def zoom_at(self, factor: float, x: float, y: float) -> None:
        """Zoom, keeping the ground under a point of the screen where it is."""
        camera = self.camera
        camera.zoom = min(max(camera.zoom * factor, 0.5), max(LARGEST_CELL / self.fit, 2))
        self._shift(self.unproject(x, y), Lens(camera, self.rect, self.size).unproject(x, y))

    def _shift(self, wanted: tuple[float, float] | None, found: tuple[float, float] | None) -> None:
        if wanted and found:
            x, y = np.clip(np.add(self.focus, wanted) - found, 0, self.size)
            self.camera.focus = float(x), float(y)


def _matrix(
    rect: Rect, focus: tuple[float, float], scale: float, angles: tuple[float, float] | None
) -> Array:
    """[3, 4], from (x, y, z, 1) to (screen x, screen y, 1) times the depth: 1 at the focus."""
    center_x, center_y = rect.center
    axes = np.array([[scale, 0, 0], [0, -scale, 0], [0, 0, 0]], np.float64)
    if angles:
        yaw, pitch = angles
        ahead, up = np.array([math.sin(yaw), math.cos(yaw), 0]), np.array([0, 0, 1])
        axes[0] = scale * math.cos(yaw), -scale * math.sin(yaw), 0
        axes[1] = -scale * (ahead * math.sin(pitch) + up * math.cos(pitch))
        axes[2] = (ahead * math.cos(pitch) - up * math.sin(pitch)) * scale / (FOCAL * rect.height)
        center_y -= 0.085 * rect.height  # perspective enlarges the near half
    from_focus = np.column_stack([axes, [0, 0, 1] - axes[:, :2] @ focus])
    centering = np.array([[1, 0, center_x], [0, 1, center_y], [0, 0, 1]], np.float64)
    return np.asarray(centering @ from_focus)


@lru_cache(maxsize=16)
def _fit(three_d: bool, width: float, height: float, size: tuple[int, int]) -> float:
    """The points per cell at which the whole map shows."""
    scale = MARGIN * min(width / size[0], height / size[1])
    if three_d:
        corners = [(x, y, -base_depth(size), 1) for x in (0, size[0]) for y in (0, size[1])]
        rect, middle = Rect(0, 0, width, height), (size[0] / 2, size[1] / 2)
        scale *= 1.6
        while True:
            seen = corners @ _matrix(rect, middle, scale, (YAW, PITCH)).T
            if (abs(seen[:, :2] / seen[:, 2:] / rect.center - 1) <= MARGIN).all():
                break
            scale *= 0.99
    return scale


def base_depth(size: tuple[int, int]) -> float:
    """How far the slab that the map lies on reaches below it, in cells."""
    return 0.035 * max(size)

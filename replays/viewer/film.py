"""Writes a replay's ticks as PNG, GIF or MP4."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops

from ...engine.arrays import Array
from ...engine.errors import TerrariumError
from ...engine.files import refuse_overwrite, replacing
from . import theme
from .biography import Biography, moment_of
from .camera import Camera, Lens, Rect
from .graphics import hidden_context
from .looks import BY_TEAM
from .picture import Studio, picture_size
from .relief import would_flicker
from .run import Run
from .scene import follow

FORMATS = (".png", ".gif", ".mp4")
SLOWEST_DEFAULT, LONGEST_DEFAULT = 20, 15  # ticks a second, and seconds
MOST_FRAMES = 200_000
MOST_GIF_PIXELS = 500_000_000  # Pillow holds every frame, at a byte a pixel
GIF_FPS = 50  # browsers slow down a GIF that is any faster
PALETTE_SLACK = 0.8, 60  # how far the mean and the worst error may grow, of 255


@dataclass(frozen=True)
class Shot:
    """How the frames are drawn."""

    size: tuple[int, int] | None = None
    three_d: bool = False
    follow: int | None = None  # an agent's id
    zoom: float | None = None  # by default the whole map, or a close view of the agent
    orbit: float = 0  # degrees that the 3D camera turns from the first frame to the last
    color_by: str = BY_TEAM
    caption: bool = True


class Film:
    """The frames at `times`, which are ticks, or lie between them."""

    def __init__(self, run: Run, times: Array, shot: Shot) -> None:
        self.run, self.times, self.shot = run, times, shot
        self.size = picture_size(run.replay.schema, shot.three_d, shot.size)
        self.noon = False  # in every frame
        self._coloring = run.looks.coloring_named(shot.color_by)
        self._life = None if shot.follow is None else Biography(run, shot.follow)
        if self._life:
            self._life.read(math.ceil(times[-1]), math.inf, whole_life=False)
            if len(self._life.samples) == 0:
                ids = run.state(math.ceil(times[-1])).agents["id"]
                hint = f" Those alive then include {', '.join(map(str, ids[:5]))}." * bool(len(ids))
                raise TerrariumError(f"No agent {shot.follow} lives by tick {times[-1]:.0f}.{hint}")

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: int) -> Array:
        run, shot, life = self.run, self.shot, self._life
        tick = math.ceil(self.times[index])
        if life:
            life.read(tick, math.inf, whole_life=False)
        moment = moment_of(run, tick, float(self.times[index]) - tick, life)
        moment.noon = self.noon
        camera = Camera(shot.three_d, zoom=shot.zoom or (run.looks.close_zoom if life else 1))
        camera.orbit(math.radians(shot.orbit) * index / max(len(self) - 1, 1), 0)
        with hidden_context() as context:
            studio = Studio.of(context)
            scene, canvas = studio.scene(run.replay.schema, run.day), studio.canvas

            def draw() -> None:
                follow(Lens(camera, canvas.bounds, run.looks.size), moment)
                scene.draw(moment, camera, canvas.bounds, self._coloring)
                if shot.caption:
                    text = f"tick {tick:,} · {len(moment.state.agents['id']):,} alive"
                    size = max(13, round(min(self.size) / 42))
                    width = canvas.measure(text, size) + 1.6 * size
                    rect = Rect(size, self.size[1] - 3 * size, width, 2 * size)
                    canvas.box(rect, theme.faded(theme.BACKDROP, 0.85), size)
                    canvas.text(text, *rect.center, size=size, align=0.5)

            return studio.shoot(self.size, draw, smooth=shot.three_d)


def frame_times(first: int, last: int, suffix: str, fps: int, speed: float | None) -> Array:
    """PNGs are of whole ticks, by default each one. A film by default is short."""
    if suffix == ".png":
        gap = float(max(round((speed or 0) / fps), 1))
    else:
        gap = (speed or max(SLOWEST_DEFAULT, (last - first) / LONGEST_DEFAULT)) / fps
    count = math.ceil((last - first) / gap - 1e-9) + 1
    if count > MOST_FRAMES:
        raise TerrariumError(
            f"That is {count:,} frames, and the limit is {MOST_FRAMES:,}. "
            "Raise --speed, or choose fewer --ticks."
        )
    return np.minimum(np.round(first + gap * np.arange(count), 6), last)


def write_film(
    film: Film, path: Path, fps: int, force: bool, progress: Callable[[float], None]
) -> list[Path]:
    """In the format that the suffix names. Several PNGs are numbered by tick."""
    paths, suffix = [path], path.suffix.lower()
    if suffix == ".png" and len(film) > 1:
        digits = len(str(int(film.times[-1])))
        paths = [path.with_stem(f"{path.stem}-{int(tick):0{digits}}") for tick in film.times]
    for each in paths:
        refuse_overwrite(each, force)

    def frames() -> Iterator[Array]:
        for index in range(len(film)):
            yield film[index]
            progress(index + 1)

    if suffix == ".png":
        for each, frame in zip(paths, frames(), strict=True):
            with replacing(each) as draft:
                Image.fromarray(frame).save(draft)
    else:
        if len(film) > 1:
            film.noon = would_flicker(fps * (film.times[1] - film.times[0]), film.run.day)
        with replacing(path) as draft:
            (_write_gif if suffix == ".gif" else _write_mp4)(film, frames(), draft, fps)
    return paths


def _write_gif(film: Film, frames: Iterator[Array], path: Path, fps: int) -> None:
    if len(film) * math.prod(film.size) > MOST_GIF_PIXELS or fps > GIF_FPS:
        raise TerrariumError(
            f"A GIF holds up to {MOST_GIF_PIXELS // math.prod(film.size):,} frames of this size, "
            f"at up to {GIF_FPS} a second; this one has {len(film):,} at {fps}. "
            "Raise --speed, lower --fps or --size, or write an .mp4."
        )
    images = _with_palettes(frames)
    ends = np.round(100 * np.arange(len(film) + 1) / fps)  # a GIF counts in hundredths of a second
    durations = (10 * np.diff(ends)).astype(int).tolist()
    duration = durations if len(film) > 1 else durations[0]
    next(images).save(path, save_all=True, append_images=images, duration=duration, loop=0)


def _with_palettes(frames: Iterator[Array]) -> Iterator[Image.Image]:
    """Keeps a palette while it fits, undithered, so that what stands still is stored once."""
    palette, allowed = None, np.zeros(2)

    def mapped(image: Image.Image) -> tuple[Image.Image, Array]:
        result = image.quantize(palette=palette, dither=Image.Dither.NONE)
        error = np.asarray(ImageChops.difference(result.convert("RGB"), image))
        return result, np.array([error.mean(), error.max()])

    for image in map(Image.fromarray, frames):
        if palette:
            result, error = mapped(image)
        if not palette or (error > allowed).any():
            # Maximum coverage keeps the colours of small things, such as agents.
            palette = image.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=2)
            result, error = mapped(image)
            allowed = error + PALETTE_SLACK
        yield result


def _write_mp4(film: Film, frames: Iterator[Array], path: Path, fps: int) -> None:
    try:
        import av
    except ImportError:
        raise TerrariumError(
            'MP4 needs the video extra: pip install "terrarium-ecs[video]". GIF needs nothing.'
        ) from None
    width, height = film.size
    with path.open("wb") as file, av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", fps, {"crf": "20", "preset": "veryfast"})
        codec = stream.codec_context
        codec.width, codec.height = width + width % 2, height + height % 2  # H.264 needs even
        codec.pix_fmt = "yuv420p"
        for frame in frames:
            even = np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))
        container.mux(stream.encode())

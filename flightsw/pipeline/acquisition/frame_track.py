"""Where each frame lies on the ground, and where the ground's lines lie on the Earth.

A line of ground has an origin, which is the first frame's column that its own first column lies at. A little sideways
drift only widens the ground. With more, the origins follow the frames, so that a long pass needs no more memory.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from flightsw.base.errors import require
from flightsw.geolocation import Geolocation, TiePoints
from flightsw.map_grid import MapGrid
from flightsw.navigation import Navigation, View, rotated, row_at
from flightsw.passfile import MAX_LINES, MAX_WIDTH, PassHeader

_WIDENING = 0.25  # of a frame, at most
_FRAMES_AT_ONCE = 256
_PLACES = 64  # to a pixel, which hides the last bits in which processors' sines differ


class SteadyTrack:
    """Frames that advance by the header's steps."""

    nbytes = 0

    def __init__(self, header: PassHeader, step_lines: float, step_columns: float) -> None:
        self.step_lines, self._step_columns, self._rows = step_lines, step_columns, header.strip_lines
        drift = step_columns * (header.lines // self._rows - 1)
        self.width, self.left, self.slope = header.width + math.ceil(abs(drift)), math.floor(min(drift, 0)), 0.0
        if self.width > min((1 + _WIDENING) * header.width, MAX_WIDTH):
            self.width, self.slope = header.width, step_columns / step_lines
            self.left = round(-self.slope * (self._rows - 1) / 2)

    def places(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the line and column of ground that each frame's first element sees."""
        return frames * self.step_lines, frames * self._step_columns

    def centred_on(self, lines: np.ndarray) -> np.ndarray:
        """Returns the frame, to a fraction, whose middle row sees each line."""
        return (lines - (self._rows - 1) / 2) / self.step_lines

    def origins(self, lines: np.ndarray) -> np.ndarray:
        return self.left + self.slope * lines


class NavigatedTrack:
    """Frames that advance as the ground does under the middle of the array."""

    def __init__(self, header: PassHeader, camera: Camera) -> None:
        count, self._middle, self.width = header.lines // header.strip_lines, camera.middle_row, header.width
        self._numbers = np.arange(count + 1.0)
        parts = np.array_split(self._numbers[:-2], 1 + count // _FRAMES_AT_ONCE)
        steps = np.concatenate([camera.steps(part) for part in parts])
        known = np.isfinite(steps).all(1) & (np.abs(steps) < 4096).all(1)
        require(known.any() or count == 1, "navigation places no frame on the Earth; give frames.step_lines")
        usual = np.median(steps[known], 0) if known.any() else np.array([header.strip_lines, 0.0])
        steps = np.vstack([(0, 0), np.where(known[:, None], steps, usual), usual])
        self._tops, self._lefts = np.rint(np.cumsum(steps, 0).T * _PLACES) / _PLACES
        self._rising = np.maximum.accumulate(self._tops)
        self.step_lines = max(float(self._rising[-1]) / count, 1 / _PLACES)
        self.nbytes = 4 * self._tops.nbytes

    def places(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.interp(frames, self._numbers, self._tops), np.interp(frames, self._numbers, self._lefts)

    def centred_on(self, lines: np.ndarray) -> np.ndarray:
        return np.interp(lines - self._middle, self._rising, self._numbers)

    def origins(self, lines: np.ndarray) -> np.ndarray:
        return np.rint(self.places(self.centred_on(lines))[1] * _PLACES) / _PLACES


class Camera:
    """A framing camera's navigation. Its `sight` is that of the middle row, and its pixels are square."""

    def __init__(self, header: PassHeader, navigation: Navigation) -> None:
        self._navigation, self._rows = navigation, header.strip_lines
        self.middle_row, self._middle_column = (header.strip_lines - 1) / 2, (header.width - 1) / 2
        left, right = row_at(navigation.sight, self._middle_column + np.array([-0.5, 0.5]))[:, :3]
        self._axis = (left + right) / np.linalg.norm(left + right)
        self._next_row = np.cross(self._axis, right - left)

    def view(self, frames: np.ndarray, rows: np.ndarray | float, columns: np.ndarray | float) -> View:
        """Later rows lie ahead, whichever way the array is turned."""
        navigation, (frames, rows, columns) = self._navigation, np.broadcast_arrays(frames, rows, columns)
        sight, time_s = row_at(navigation.sight, columns)[..., :3], navigation.line_time_s(frames * self._rows)
        onward = rotated(navigation.attitude_at(time_s), self._next_row) * navigation.state_at(time_s)[1]
        reach = np.sign(onward.sum(-1)) * (rows - self.middle_row) * (sight * self._axis).sum(-1)
        return navigation.look(time_s, sight + reach[..., None] * self._next_row)

    def steps(self, frames: np.ndarray) -> np.ndarray:
        """Returns the lines and columns by which the ground moves from each frame to the next."""
        later, down, across = np.array([[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])[..., None]
        here, *others = self.view(frames + later, self.middle_row + down, self._middle_column + across).ground
        motion, line, column = others - here
        normal = np.cross(line, column)
        areas = np.stack([(np.cross(*sides) * normal).sum(-1) for sides in ((motion, column), (line, motion))], 1)
        with np.errstate(invalid="ignore", divide="ignore"):
            return areas / (normal * normal).sum(-1)[:, None]


class _GroundNavigation(Navigation):
    """Places each pixel of ground by the frame that saw it most squarely."""

    def __init__(self, header: PassHeader, navigation: Navigation, track: SteadyTrack | NavigatedTrack) -> None:
        self._navigation, self._camera, self._track = navigation, Camera(header, navigation), track
        self.start_time_s, self.errors = navigation.start_time_s, navigation.errors
        self._last_frame = header.lines // header.strip_lines - 1

    @property
    def nbytes(self) -> int:
        return self._navigation.nbytes

    @property
    def streamed(self) -> bool:
        return self._navigation.streamed

    def _view(self, lines: np.ndarray, columns: np.ndarray) -> View:
        frames = np.clip(self._track.centred_on(lines), 0, self._last_frame)
        top, left = self._track.places(frames)
        return self._camera.view(frames, lines - top, columns + self._track.origins(lines) - left)


def track_of(header: PassHeader, ties: Geolocation | None) -> SteadyTrack | NavigatedTrack:
    assert header.frames
    if header.frames.step_lines:
        return SteadyTrack(header, header.frames.step_lines, header.frames.step_columns)
    require(isinstance(ties, Navigation), "frames need a step_lines, or navigation to place them")
    assert isinstance(ties, Navigation)
    require(not (header.open_ended or ties.streamed), "a live pass of frames needs frames.step_lines")
    return NavigatedTrack(header, Camera(header, ties))


def ground_length(track: SteadyTrack | NavigatedTrack, frames: int, rows: int) -> int:
    """Returns the lines of ground that so many frames span."""
    return (
        min(math.ceil(max(float(track.places(np.array(frames - 1.0))[0]), 0) - 0.5) + rows, MAX_LINES) if frames else 0
    )


def ground_of(
    header: PassHeader, ties: Geolocation | None, track: SteadyTrack | NavigatedTrack
) -> tuple[PassHeader, Geolocation | None]:
    """Returns the header and the geolocation of a pass's lines of ground."""
    rows, transform = header.strip_lines, header.transform
    if isinstance(ties, Navigation):
        ties = _GroundNavigation(header, ties, track)
    elif isinstance(track, SteadyTrack) and (track.left or track.slope):
        if transform:
            a, b, c, d, e, f = transform
            corner = track.left - track.slope / 2
            transform = a, b + a * track.slope, c + a * corner, d, e + d * track.slope, f + d * corner
        ties = _Sheared(ties, track) if isinstance(ties, TiePoints) else MapGrid.of(header.crs, transform)
    period_s = header.line_period_s and header.line_period_s * rows / track.step_lines
    size = {"width": track.width, "lines": ground_length(track, header.lines // rows, rows)}
    return replace(header, frames=None, line_period_s=period_s, transform=transform, **size), ties  # type: ignore[arg-type]


class _Sheared:
    """Tie points, for lines whose origins are not the first frame's."""

    def __init__(self, ties: TiePoints, track: SteadyTrack) -> None:
        self._ties, self._origins, self.has_angles, self.nbytes = ties, track.origins, ties.has_angles, ties.nbytes

    def locate(self, lines: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._ties.locate(lines, columns + self._origins(lines))

    def glint_angle_deg(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._ties.glint_angle_deg(lines, columns + self._origins(lines))

    def footprint_m2(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._ties.footprint_m2(lines, columns + self._origins(lines))

    def uncertainty_m(self, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._ties.uncertainty_m(lines, columns + self._origins(lines))

"""What a run says of its tracks."""

import warnings
from typing import NamedTuple


class Turn(NamedTuple):
    """A stretch in which a track carries its own source. Times are in seconds."""

    track: int
    start: float
    end: float


class Bleed(NamedTuple):
    """An estimate of all but a track's own voice, in dB against that voice: at its microphone, and in the track.

    The levels are None if nothing was removed, or if the track has no voice.
    """

    microphone: int
    before_db: float | None
    after_db: float | None


class Direction(NamedTuple):
    """Where a source is, in degrees: anticlockwise from the geometry's x axis, and above the plane of x and y.

    A line of microphones cannot tell the elevation.
    """

    azimuth_deg: float
    elevation_deg: float | None


def turns(found: list[dict[str, int]], rate: int) -> list[Turn]:
    return [Turn(turn["track"], turn["start"] / rate, turn["end"] / rate) for turn in found]


def warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)

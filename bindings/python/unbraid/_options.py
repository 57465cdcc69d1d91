"""The options that `separate` and `Stream` share."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, TypedDict

from numpy.typing import ArrayLike

from ._native import Filter
from ._samples import as_count


class Options(TypedDict, total=False):
    """The command's options, as keyword arguments of `separate` and `Stream`.

    Attributes
    ----------
    sources : int
        How many tracks to give, which may be more than there are microphones. By default, one for each.
    amount : float
        Lower the bleed by no more than this many dB, to leave some of the room.
    duck : bool
        Also lower each track while its source is silent.
    dereverb : bool
        Also take out late reverberation. One microphone is then enough.
    playback : sequence of int
        The channels that hold what the machine itself plays. They get no track, and their echo is taken out.
    geometry : str, or array of (microphones, 3)
        Where the microphones are, which gives each source a direction: x, y and z in metres, or a name such as
        "pair:0.15", "ring:6:0.05" or "respeaker-usb".
    towards : float
        Give the first track to the talker at this azimuth, in degrees. It takes a `geometry`.
    filter : Filter or path
        Start from a saved filter, and take its latency and its order of tracks.
    freeze : bool
        Keep that filter as it is, and learn nothing.
    latency : float
        All the delay of a stream, or of the filter that `separate` gives, from 0 to 128 ms. The default is 10.
    linear : bool
        Use the FIR filter alone, without the Wiener stage.
    method : str
        "auto", which is the default; "iva"; or for a mixing desk "fastica", "fastica-ml", "kurtosis", "negentropy",
        "infomax", "natural-gradient", "jade", "fobi" or "sobi".
    contrast : {"log-cosh", "gaussian", "cubic", "skew"}
    orthogonalisation : {"symmetric", "deflation"}
    step, step_decay : float
        For the methods that have them, as in the command.
    """

    sources: int | None
    amount: float | None
    duck: bool
    dereverb: bool
    playback: Sequence[int] | None
    geometry: str | ArrayLike | None
    towards: float | None
    filter: Filter | str | PathLike[str] | None
    freeze: bool
    latency: float | None
    linear: bool
    method: str
    contrast: str | None
    orthogonalisation: str | None
    step: float | None
    step_decay: float | None


def translate(options: Options, available: int, picked: Sequence[int] | None) -> tuple[list[int], int, dict[str, Any]]:
    """The channels to use, or none for all; how many of them, at the end, are playback; and the other options."""
    keywords: dict[str, Any] = dict(options)
    if isinstance(keywords.get("filter"), str | PathLike):
        keywords["filter"] = Filter.load(keywords["filter"])
    playback = _channels(keywords.pop("playback", None), "playback", available)
    microphones = _channels(picked, "channels", available)
    if picked is None and playback:
        microphones = [channel for channel in range(available) if channel not in playback]
    elif picked is not None and (not microphones or set(microphones) & set(playback)):
        raise ValueError("channels must name the microphones, and no playback channel")
    return microphones + playback, len(playback), keywords


def _channels(given: Sequence[int] | None, name: str, available: int) -> list[int]:
    if given is not None and not hasattr(given, "__iter__"):
        raise TypeError(f"{name} must be a list of channels, such as [0, 1], not {given!r}")
    channels = [as_count(channel, f"a channel in {name}") for channel in (() if given is None else given)]
    if len(set(channels)) < len(channels) or any(channel >= available for channel in channels):
        raise ValueError(f"{name} must name different channels, from 0 to {available - 1}, not {channels}")
    return channels

"""The best result for a finished recording."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _figures, _native
from ._figures import Bleed, Direction, Turn
from ._options import Options, translate
from ._samples import Samples, as_count, as_samples


@dataclass(frozen=True, eq=False)
class Separation:
    """The result of `separate`.

    Attributes
    ----------
    sources : float32 array of (frames, tracks)
        Aligned with the input. A talker with a microphone of their own is on that microphone's track.
    rate : int
        The highest of the inputs' rates.
    turns : list of Turn
        Who spoke when.
    directions : list of Direction or None
        With a `geometry`, where each track's source was for most of the time, if that is known. Else it is empty.
    filter : Filter or None
        A causal filter for the end of the recording, to start a `Stream` from. None only if there are more sources
        than microphones and the latency is under 4 ms.
    bleed : list of Bleed
        For each track, how much bleed there was and how much is left.
    model : str
        "fir" for a room, "gains" for a mixer, or "pass-through" if nothing was learnt.
    changes : list of float
        The seconds at which the mixing changed.
    inputs, echoes : list of dict
        Each input's start, drift and slips, and the late echoes that were removed, as in the command's JSON.
    notes : list of str
        What the command would have said.
    """

    sources: Samples = field(repr=False)
    rate: int
    turns: list[Turn] = field(repr=False)
    directions: list[Direction | None]
    filter: _native.Filter | None
    bleed: list[Bleed]
    model: str
    changes: list[float]
    inputs: list[dict[str, Any]] = field(repr=False)
    echoes: list[dict[str, Any]] = field(repr=False)
    notes: list[str]


def separate(
    x: ArrayLike | Sequence[np.ndarray],
    rate: float | Sequence[float],
    *,
    channels: Sequence[int] | None = None,
    start: float | None = None,
    end: float | None = None,
    in_step: bool = False,
    keep_echo: bool = False,
    **options: Unpack[Options],
) -> Separation:
    """Gives one clean track per source, with the samples that `unbraid separate` gives.

    It uses every core, lets other threads run, and stops at Ctrl-C. A dead or duplicated channel gives a warning.

    Parameters
    ----------
    x : array of (frames, channels), or a list of arrays
        Floats, or integer PCM of 8, 16 or 32 bits, in any memory order. A list has an array for each device, which
        may be one-dimensional. They are brought into step: to one rate, without their offsets, drift and dropouts.
    rate : int, or one for each device
        In Hz.
    channels : sequence of int, optional
        The microphones to use, counted from 0 through all the devices.
    start, end : float, optional
        Give only this span, in seconds, as `--from` and `--to` do.
    in_step : bool
        Take the devices as starting together and sharing a clock, whatever their sound suggests.
    keep_echo : bool
        Leave a late echo of one track in another, as from a guest without headphones.
    **options
        `sources`, `amount`, `duck`, `dereverb`, `filter` and the rest of `unbraid.Options`.
    """
    if isinstance(x, list | tuple) and x and all(isinstance(device, np.ndarray) for device in x):
        arrays = {f"x[{index}]": device for index, device in enumerate(x)}
    else:
        arrays = {"x": np.asarray(x)}
    rates: list[Any] = np.ravel(rate).tolist() * (1 if np.ndim(rate) else len(arrays))
    if len(rates) != len(arrays):
        raise ValueError(f"there are {len(rates)} rates for {len(arrays)} arrays; give one, or one for each")
    devices = [
        (name, as_samples(array, name), as_count(hz, "rate"))
        for (name, array), hz in zip(arrays.items(), rates, strict=True)
    ]
    picked, playback, keywords = translate(options, sum(samples.shape[1] for _, samples, _ in devices), channels)
    keywords.update(start=start, end=end, in_step=in_step, keep_echo=keep_echo)

    sources, last_filter, text = _native.separate(devices, picked, playback, keywords)
    found = json.loads(text)
    _figures.warn(found.pop("warnings"))
    found.update(
        turns=_figures.turns(found["turns"], found["rate"]),
        bleed=[Bleed(*track) for track in found["bleed"]],
        directions=[direction and Direction(**direction) for direction in found["directions"]],
        changes=[frame / found["rate"] for frame in found["changes"]],
    )
    return Separation(sources=sources, filter=last_filter, **found)

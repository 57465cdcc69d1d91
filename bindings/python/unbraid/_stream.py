"""The live engine, block by block."""

import json
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _figures, _native
from ._figures import Bleed, Turn
from ._options import Options, translate
from ._samples import Samples, as_count, as_samples


class Stream:
    """Separates blocks as they come, with the samples that `unbraid stream` gives.

    It is causal and runs in constant memory, and its output does not depend on how the input is cut. The microphones
    pass through until something better is learnt. Four times a second a call also learns, and takes longer, so call it
    from a thread of your own and not from a sound card's callback.

    Parameters
    ----------
    channels : int
        The columns of each block: the microphones, and any playback channels.
    rate : int
        In Hz.
    **options
        `sources`, `latency`, `amount`, `duck`, `dereverb`, `filter` and the rest of `unbraid.Options`.
    """

    def __init__(self, channels: int, rate: float, **options: Unpack[Options]) -> None:
        self._channels, self._rate = as_count(channels, "channels"), as_count(rate, "rate")
        self._order, playback, keywords = translate(options, self._channels, None)
        self._native = _native.Stream(self._channels, playback, self._rate, keywords)

    @property
    def delay_frames(self) -> int:
        """The frames by which the output lags the input. It is fixed for the stream."""
        return self._native.delay_frames

    @property
    def sources(self) -> int:
        """The number of tracks."""
        return self._native.sources

    def process(self, block: ArrayLike) -> Samples:
        """Takes an array of (frames, channels), of any length, and gives as many frames of the tracks, as float32.

        They lag by `delay_frames`, so the first of those are silent. A dead or duplicated channel, or a talker without
        a track, gives a warning.
        """
        samples = as_samples(block, "the block", self._channels)
        ready, messages = self._native.process(samples.take(self._order, 1) if self._order else samples)
        _figures.warn(messages)
        return _padded(ready, len(samples))

    def finish(self) -> Samples:
        """Ends the stream, and gives the last `delay_frames` of the tracks."""
        ready, messages = self._native.finish()
        _figures.warn(messages)
        return _padded(ready, self.delay_frames)

    def take_turns(self) -> list[Turn]:
        """The turns that have ended since the last call, in seconds of the input. The last 4096 are kept."""
        return _figures.turns(json.loads(self._native.take_turns()), self._rate)

    @property
    def status(self) -> dict[str, Any]:
        """The state, the model, the levels and each source's activity and direction, as in `--status-json`."""
        status: dict[str, Any] = json.loads(self._native.status())
        return status

    @property
    def filter(self) -> _native.Filter:
        """The filter in use, to save or to start another stream from."""
        return self._native.filter()

    @property
    def bleed(self) -> list[Bleed]:
        """For each track, how much bleed there has been and how much is left."""
        return [Bleed(*track) for track in json.loads(self._native.bleed())]


def _padded(ready: Samples, frames: int) -> Samples:
    return ready if len(ready) == frames else np.pad(ready, ((frames - len(ready), 0), (0, 0)))

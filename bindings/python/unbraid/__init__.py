"""Blind source separation: several microphones in, one clean track per source out.

    result = unbraid.separate(x, rate)  # a finished recording, as an array of (frames, channels)
    tracks = unbraid.Stream(2, rate).process(block)  # live, block by block
    sources = unbraid.ICA(method="jade").fit_transform(table)  # any data; it needs scikit-learn

Tracks and channels count from 0 in arguments and results, and from 1 in messages.
"""

from typing import TYPE_CHECKING

from ._figures import Bleed, Direction, Turn
from ._native import Filter, __version__
from ._options import Options
from ._separate import Separation, separate
from ._stream import Stream

__all__ = ["Bleed", "Direction", "Filter", "Options", "Separation", "Stream", "Turn", "__version__", "separate"]

if TYPE_CHECKING:
    from ._ica import ICA as ICA
else:

    def __getattr__(name: str) -> type:
        # scikit-learn is optional, and takes a second to import.
        if name != "ICA":
            raise AttributeError(f"module 'unbraid' has no attribute {name!r}")
        from ._ica import ICA

        return ICA

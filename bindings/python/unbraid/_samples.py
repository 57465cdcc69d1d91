"""Arrays and numbers, as the engine takes them."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import MOST_CHANNELS

Samples: TypeAlias = NDArray[np.float32]


def as_samples(x: ArrayLike, name: str, channels: int | None = None) -> Samples:
    """Interleaved float32, with full scale at 1. It is a copy only if it has to be."""
    array = np.asarray(x)
    if array.ndim == 1 and channels in (None, 1):
        array = array[:, None]
    if array.ndim != 2:
        raise ValueError(f"{name} must have the shape (frames, channels), not {array.shape}")
    rows, columns = array.shape
    is_transposed = 0 < rows < columns > MOST_CHANNELS if channels is None else rows == channels != columns
    if is_transposed:
        raise ValueError(
            f"{name} has the shape {array.shape}, which looks like (channels, frames); "
            "give (frames, channels), which is its transpose"
        )
    if columns == 0 or channels not in (None, columns):
        raise ValueError(f"{name} has {columns} channels, and needs {channels or 'at least one'}")

    kind, bits = array.dtype.kind, 8 * array.dtype.itemsize
    if kind == "f":
        with np.errstate(over="ignore"):
            return np.require(array, np.float32, ["C_CONTIGUOUS", "ALIGNED"])
    if kind not in "iu" or bits > 32:
        raise TypeError(f"{name} must be floats, or integer PCM of 8, 16 or 32 bits, not {array.dtype}; use astype")
    samples: Samples = np.multiply(array, 2.0 ** (1 - bits), dtype=np.float32, order="C")
    if kind == "u":
        samples -= 1
    return samples


def as_count(value: float, name: str) -> int:
    """A whole number, which may come as a float."""
    if not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not (0 <= value < 2**31 and value == int(value)):
        raise ValueError(f"{name} must be a whole number that is not negative, not {value}")
    return int(value)

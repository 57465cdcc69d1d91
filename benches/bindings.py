#!/usr/bin/env python3
"""Times the Python package and the plugin against the command.

Needs the package installed, pedalboard, and the scorer in ../shared/eval. Every time is the processor's, so that other
programs matter little. Exits 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage

import numpy as np
import pedalboard
import soundfile
import unbraid
from scipy import signal
from timing import RATE, SHARED, draws

# The most time against the command's.
SEPARATE, STREAM, PLUGIN = 1.1, 1.2, 1.2


def least_seconds(works: list[Callable[[], object]], repeats: int) -> np.ndarray:
    """The least processor time of each. They take turns, so that all meet the same machine."""

    def seconds(work: Callable[[], object]) -> float:
        before = sum(sum(getrusage(who)[:2]) for who in (RUSAGE_SELF, RUSAGE_CHILDREN))
        work()
        return sum(sum(getrusage(who)[:2]) for who in (RUSAGE_SELF, RUSAGE_CHILDREN)) - before

    return np.min([[seconds(work) for work in works] for _ in range(repeats)], 0)


def against_the_command(binary: Path, bundle: Path, x: np.ndarray, rate: int, repeats: int) -> list[str]:
    """Prints each binding's time, and returns those that are too slow."""

    def in_blocks() -> None:
        stream = unbraid.Stream(x.shape[1], rate)
        for start in range(0, len(x), rate // 100):
            stream.process(x[start : start + rate // 100])

    def in_a_host() -> None:
        pedalboard.load_plugin(str(bundle))(x.T, rate, buffer_size=rate // 100)

    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(f"{folder}/in.wav", x, rate, "FLOAT")

        def command(verb: str) -> None:
            subprocess.run([binary.resolve(), verb, "in.wav", "-o", "out.wav", "--force", "-q"], cwd=folder, check=True)

        commands = [partial(command, verb) for verb in ("separate", "stream")]
        seconds = least_seconds([*commands, partial(unbraid.separate, x, rate), in_blocks, in_a_host], repeats)
    misses = []
    rows = zip(("separate", "Stream", "the plugin"), seconds[2:], seconds[[0, 1, 1]], strict=True)
    for (name, ours, theirs), most in zip(rows, (SEPARATE, STREAM, PLUGIN), strict=True):
        print(f"{name:11}at {rate} Hz: {ours:6.2f} s, {ours / theirs:.2f} of the command's time", flush=True)
        misses += [f"{name} at {rate} Hz"] * bool(ours > most * theirs)
    return misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--vst3", type=Path, default=Path.home() / ".vst3/Unbraid.vst3", help="the bundle")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = "1"
    misses = []
    mixture = draws.build("podcast", 3, SHARED / "data").mixture
    for rate in (RATE, 3 * RATE):
        x = signal.resample_poly(mixture, rate, RATE).astype("float32", order="C")
        misses += against_the_command(args.binary, args.vst3, x, rate, args.repeats)
    sys.exit(f"short: {', '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()

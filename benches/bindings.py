#!/usr/bin/env python3
"""Times the Python package and the plugin against the command, and `unbraid.ICA` against scikit-learn's `FastICA`.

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
from sklearn.decomposition import FastICA
from threadpoolctl import threadpool_limits
from timing import RATE, SHARED, draws

# The most time against the command's.
SEPARATE, STREAM, PLUGIN = 1.1, 1.2, 1.2
TIMES_FASTICA = 6
ICA_SAMPLES = 100_000
ICA_TOLERANCE = 1e-6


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


def against_fastica(channels: int, repeats: int) -> list[str]:
    """Symmetric log-cosh FastICA to one tolerance, from three starts, on Laplacian and uniform sources in turn."""
    random = np.random.default_rng(channels)
    sources = random.laplace(size=(ICA_SAMPLES, channels))
    sources[:, 1::2] = random.uniform(-1, 1, (ICA_SAMPLES, channels // 2))
    mixing = random.uniform(-1, 1, (channels, channels))
    data = sources / sources.std(0) @ mixing.T
    pairs = [[kind(tol=ICA_TOLERANCE, random_state=seed) for kind in (unbraid.ICA, FastICA)] for seed in range(3)]
    ours, theirs = np.mean([least_seconds([partial(ica.fit, data) for ica in pair], repeats) for pair in pairs], 0)
    powers = np.sort([[(ica.components_ @ mixing) ** 2 for ica in pair] for pair in pairs])
    sir = (10 * np.log10(powers[..., -1] / powers[..., :-1].sum(-1))).mean((0, 2))
    print(
        f"ICA of {channels:2} channels: {1000 * ours:6.1f} ms, and FastICA {theirs / ours:.1f} times that; "
        f"SIR {sir[0]:.1f} and {sir[1]:.1f} dB",
        flush=True,
    )
    return [f"ICA of {channels} channels"] * bool(theirs < TIMES_FASTICA * ours or sir[0] < sir[1] - 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--vst3", type=Path, default=Path.home() / ".vst3/Unbraid.vst3", help="the bundle")
    parser.add_argument("--only", choices=["audio", "ica"])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = "1"
    threadpool_limits(1)
    misses = []
    if args.only != "ica":
        mixture = draws.build("podcast", 3, SHARED / "data").mixture
        for rate in (RATE, 3 * RATE):
            x = signal.resample_poly(mixture, rate, RATE).astype("float32", order="C")
            misses += against_the_command(args.binary, args.vst3, x, rate, args.repeats)
    if args.only != "audio":
        misses += [miss for channels in (2, 8, 32) for miss in against_fastica(channels, args.repeats)]
    sys.exit(f"short: {', '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()

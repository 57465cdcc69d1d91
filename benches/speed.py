#!/usr/bin/env python3
"""Times `unbraid separate` and the Python peers on the same input, in the same run, and prints each one's gain.

The inputs are the survey's scenes. Exits 1 if a target of speed is missed, or a peer separates better.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyroomacoustics as pra
import soundfile

# The peers for each family, and how many times as fast as the first of them unbraid must be.
FAMILIES = {
    "pair": (["pra-auxiva-gauss-256", "pra-ilrma-256"], 20),
    "crowd": (["pra-fastmnmf2-128"], 30),
}


def fastest(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The least time that `work` takes, which other programs disturb the least, and its result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def run_unbraid(binary: str, scene: Any, repeats: int) -> tuple[float, Any]:
    """The time of the whole process, files included, and its output."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = f"{folder}/in.wav", f"{folder}/out.wav"
        soundfile.write(source, scene.mixture, scene.rate, "FLOAT")
        command = [binary, "separate", source, "-o", result, "--sources", str(len(scene.images)), "--force", "--quiet"]
        seconds, _ = fastest(partial(subprocess.run, command, check=True), repeats)
        return seconds, soundfile.read(result, always_2d=True)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[2] / "shared", help="scorer and data")
    parser.add_argument("--seeds", default="200:203", help="FIRST:END")
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    sys.path.insert(0, str(args.shared / "eval"))
    metrics, peers, draws = (import_module(name) for name in ("metrics", "peers", "draws"))
    fastmnmf2 = peers.in_stft(lambda x, sources: pra.bss.fastmnmf2(x, sources, n_iter=50), 128)
    methods, misses = peers.PEERS | {"pra-fastmnmf2-128": fastmnmf2}, []

    for family, (names, times_as_fast) in FAMILIES.items():
        figures = []
        for seed in range(*map(int, args.seeds.split(":"))):
            scene = draws.build(family, seed, args.shared / "data")
            runs = [run_unbraid(args.binary, scene, args.repeats)]
            runs += [fastest(partial(methods[name], scene), args.repeats) for name in names]
            figures.append([(seconds, metrics.gain(scene, output, slice(None)).gain) for seconds, output in runs])
        times, gains = np.mean(figures, 0).T
        for name, seconds, gain in zip(["unbraid separate", *names], times, gains, strict=True):
            print(f"{family:7}{name:24}{seconds:8.3f} s{seconds / times[0]:7.1f} times as long{gain:7.1f} dB")
        misses += [family] * bool(times[1] < times_as_fast * times[0] or gains.argmax() != 0)
    sys.exit(f"short: {', '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()

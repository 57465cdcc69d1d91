#!/usr/bin/env python3
"""Grades `--turns` on the shared scorer's random scenes.

A talker speaks while the level of their image is within 25 dB of its usual peak, and in pauses of up to 0.3 s. The
turns are right for 1 less the diarisation error rate: missed, false and confused speech over all speech, in frames of
10 ms, with overlaps, no collar and the whole recording counted. A spare track is one that carries no talker.

Exits 1 if a target is missed.
"""

import argparse
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

FRAMES_PER_SECOND = 100
SPEECH_RANGE_DB = 25
PAUSE_FRAMES = 30
RIGHT_ON_PODCASTS = 0.9
SPARE_ACTIVE = 0.02


def true_speech(scene: Any) -> np.ndarray:
    """Whether each talker speaks in each frame."""
    length = scene.rate // FRAMES_PER_SECOND
    frames = scene.images.shape[1] // length
    power = (scene.images[:, : frames * length] ** 2).reshape(len(scene.images), frames, -1).mean(2)
    loud = power > np.quantile(power, 0.98, axis=1, keepdims=True) / 10 ** (SPEECH_RANGE_DB / 10)
    return loud | ndimage.binary_closing(loud, np.ones((1, PAUSE_FRAMES)))


def found_speech(command: list[str], scene: Any, frames: int) -> np.ndarray:
    """Whether each track is in a turn in each frame."""
    tracks = max(len(scene.images), scene.mixture.shape[1])
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(f"{folder}/in.wav", scene.mixture, scene.rate, "FLOAT")
        files = [f"{folder}/in.wav", "-o", f"{folder}/out.wav", "--turns", f"{folder}/turns.rttm"]
        subprocess.run([*command, *files, "--sources", str(tracks), "--quiet"], check=True)
        lines = Path(folder, "turns.rttm").read_text().splitlines()
    found = np.zeros((tracks, frames), bool)
    for fields in map(str.split, lines):
        start, length = (float(seconds) * FRAMES_PER_SECOND for seconds in fields[3:5])
        found[int(fields[7].removeprefix("source-")) - 1, round(start) : round(start + length)] = True
    return found


def grade(truth: np.ndarray, found: np.ndarray, settled: int) -> tuple[float, list[float]]:
    """The share of the speech that is right, and the share of the frames from `settled` on for each spare track."""
    talkers, tracks = linear_sum_assignment((truth[:, None] ^ found).sum(2) - found.sum(1))
    errors = np.maximum(truth.sum(0), found.sum(0)).sum() - (truth[talkers] & found[tracks]).sum()
    return 1 - errors / truth.sum(), np.delete(found, tracks, 0)[:, settled:].mean(1).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("mode", choices=["stream", "separate"])
    parser.add_argument("--only", nargs="+", default=["podcast", "table", "noisy"], metavar="FAMILY")
    parser.add_argument("--seeds", default="0:12", help="FIRST:END")
    parser.add_argument("--extra", default="", help="more arguments, as in --extra=--linear")
    parser.add_argument("--each", action="store_true", help="a line per scene")
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[2] / "shared", help="scorer and data")
    args = parser.parse_args()
    sys.path.insert(0, str(args.shared / "eval"))
    draws, misses = import_module("draws"), []

    for family in args.only:
        rights, spares = [], []
        for seed in range(*map(int, args.seeds.split(":"))):
            scene = draws.build(family, seed, args.shared / "data")
            truth = true_speech(scene)
            found = found_speech([args.binary, args.mode, *args.extra.split()], scene, truth.shape[1])
            # Until a stream has learnt, every track is a microphone, and none is spare.
            settled = scene.settled * FRAMES_PER_SECOND // scene.rate if args.mode == "stream" else 0
            right, spare = grade(truth, found, settled)
            rights.append(right)
            spares += spare
            if args.each:
                print(f"  {scene.name:14}{right:7.1%}", *(f"{share:7.1%}" for share in spare), flush=True)
        active = f", spare tracks active {np.mean(spares):.1%} of the time" if spares else ""
        print(f"{family:10}right for {np.mean(rights):.1%} of the speech, at worst {min(rights):.1%}{active}")
        misses += [f"{family} turns"] * bool(family == "podcast" and np.mean(rights) < RIGHT_ON_PODCASTS)
        misses += [f"{family} spare tracks"] * bool(spares and np.mean(spares) >= SPARE_ACTIVE)
    sys.exit(f"short: {', '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()

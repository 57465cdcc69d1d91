#!/usr/bin/env python3
"""Counts the slips that `separate` finds in the survey's scenes, and measures how much of a guest's echo it removes.

Needs the scorer in ../shared/eval.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from scipy import signal

SHARED = Path(__file__).resolve().parents[2] / "shared"
sys.path.insert(0, str(SHARED / "eval"))
import draws
import scenes

RATE: int = draws.RATE
NEAR_SECONDS = 0.5


def separate(binary: Path, inputs: list[np.ndarray], *options: str) -> tuple[dict[str, Any], np.ndarray]:
    """The figures and the tracks."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{index}.wav" for index in range(len(inputs))]
        for path, samples in zip(paths, inputs, strict=True):
            soundfile.write(path, samples, RATE, "FLOAT")
        command = [str(binary), "separate", *paths, "-o", f"{folder}/out.wav", "--json", *options]
        figures = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        return figures, soundfile.read(f"{folder}/out.wav")[0]


def late(samples: np.ndarray, frames: int) -> np.ndarray:
    return np.concatenate([np.zeros(frames), samples[: len(samples) - frames]])


def slipped(mixture: np.ndarray, at: int) -> dict[str, tuple[list[np.ndarray], list[int]]]:
    """The inputs of each case, and the frames by which they slip."""
    first, second = mixture.T[:2]

    def dropped(samples: np.ndarray, frames: int) -> np.ndarray:
        return np.delete(samples, slice(at, at + frames))

    def stepped(samples: np.ndarray, frames: int) -> np.ndarray:
        return np.concatenate([samples[:at], late(samples, frames)[at:]])

    return {
        "no slip": ([mixture], []),
        "no slip, a start 0.3 s late": ([first, second[RATE * 3 // 10 :]], []),
        "a step of 1 ms": ([np.c_[stepped(first, 16), second]], [16]),
        "a step of 4 ms": ([np.c_[first, stepped(second, 64)]], [-64]),
        "a dropout of 0.2 s, and a late start": ([first[RATE // 2 :], dropped(second, RATE // 5)], [RATE // 5]),
        "a pause of 5 s in the first file": ([dropped(first, 5 * RATE), second], [5 * RATE]),
    }


def count_slips(binary: Path, seeds: range) -> None:
    right: Counter[str] = Counter()
    names = [(family, seed) for family in ("podcast", "interview", "table", "pair") for seed in seeds]
    for family, seed in names:
        mixture = draws.build(family, seed, SHARED / "data").mixture
        at = int(np.random.default_rng(seed).uniform(0.25, 0.75) * len(mixture))
        for case, (inputs, wanted) in slipped(mixture, at).items():
            # The quickest method will do, since the slips are found first.
            figures, _ = separate(binary, inputs, "--method", "jade")
            found = [slip for placement in figures["inputs"] for slip in placement["slips"]]
            is_right = len(found) == len(wanted) and all(
                abs(slip["seconds"] * RATE - frames) < 1.5 and abs(slip["at_seconds"] - at / RATE) < NEAR_SECONDS
                for slip, frames in zip(found, wanted, strict=True)
            )
            right[case] += is_right and not figures["echoes"]
            if not is_right or figures["echoes"]:
                print(f"{family}-{seed}, {case} at {at / RATE:.1f} s: {found} {figures['echoes']}", flush=True)
    for case, count in right.items():
        print(f"{case}: {count} of {len(names)} right")


def measure_echoes(binary: Path, seeds: range) -> None:
    response = scenes.read(min((SHARED / "data").glob("rir/*/*.wav")), RATE)[:, 0]
    response = response[max(np.abs(response).argmax() - 8, 0) :] / np.linalg.norm(response)

    def heard(sound: np.ndarray) -> np.ndarray:
        return 0.25 * signal.fftconvolve(sound, response)[: len(sound)]

    removed: dict[str, list[float]] = {}
    for seed in seeds:
        draw = draws.Draw(np.random.default_rng(seed), SHARED / "data")
        host, guest = 0.03 * draw.chat(draw.voices(2, 60)) + 1e-4 * draw.rng.standard_normal((2, 60 * RATE))
        to_guest, to_host = heard(host), heard(guest)
        there, back = late(to_guest, 2400), late(to_host, 5280)
        for _ in range(2):  # each side sends its echo on
            there, back = late(heard(host + back), 2400), late(heard(guest + there), 5280)
        jump = np.where(np.arange(len(host)) < 22 * RATE, late(to_guest, 4000), late(to_guest, 4640))
        for case, echoes in {
            "80 ms": np.c_[0 * host, late(to_guest, 1280)],
            "600 ms": np.c_[0 * host, late(to_guest, 9600)],
            "250 ms, and then 290": np.c_[0 * host, jump],
            "both ways": np.c_[back, there],
        }.items():
            voices = np.c_[host, guest]
            left = separate(binary, list((voices + echoes).T))[1][: len(host)] - voices
            removed.setdefault(case, []).append(10 * np.log10((echoes**2).sum() / (left**2).sum()))
    for case, figures in removed.items():
        print(f"an echo at {case}: {np.mean(figures):.0f} dB removed, {min(figures):.0f} at least")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("what", choices=["slips", "echoes"])
    parser.add_argument("--seeds", default="100:110", help="FIRST:END")
    args = parser.parse_args()
    measure = count_slips if args.what == "slips" else measure_echoes
    measure(args.binary, range(*map(int, args.seeds.split(":"))))


if __name__ == "__main__":
    main()

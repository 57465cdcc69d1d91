#!/usr/bin/env python3
"""Compares the azimuths of `--geometry` with those of pyroomacoustics' SRP-PHAT and NormMUSIC.

The scenes are the survey's `table`, where the talkers take turns, and the same seats with everyone speaking at once.
Only the peers are told the number of talkers. Each talker is matched with one estimate, and one who is left without
counts as 180° off. A pair cannot tell the two sides of its line apart, so its errors are those of the angle from it.

Exits 1 if a median error is over 5°, or over a peer's.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soundfile
from scipy import signal
from scipy.optimize import linear_sum_assignment

SHARED = Path(__file__).resolve().parents[2] / "shared"
sys.path.insert(0, str(SHARED / "eval"))
import draws

AT_ONCE_SECONDS = 15
MOST_DEG = 5
PEERS = ["SRP", "NormMUSIC"]
WINDOW = 512


class Plan(draws.Draw):
    """A draw that notes where everything is, in place of simulating it."""

    def moving(self, dry: np.ndarray, seats: np.ndarray, mics: np.ndarray, size: np.ndarray, rt60: float) -> np.ndarray:
        self.room_plan = seats, mics, size, rt60
        return np.ones((len(dry), draws.RATE, len(mics)))


def scenes(seed: int) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """The mixture of each kind, and the positions of the microphones and the talkers about the array's centre."""
    plan = Plan(np.random.default_rng([seed, *b"table"]), SHARED / "data")
    draws.table(plan)
    seats, mics, size, rt60 = plan.room_plan
    draw = draws.Draw(plan.rng, plan.data)
    images = draw.moving(draw.voices(len(seats), AT_ONCE_SECONDS), seats, mics, size, rt60)
    mixtures = {
        "in turns": draws.build("table", seed, SHARED / "data").mixture,
        "at once": draw.finish(images, (-30, -18), mics)[0],
    }
    return mixtures, mics - mics.mean(0), seats - mics.mean(0)


def ours(command: list[str], mixture: np.ndarray, mics: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(f"{folder}/in.wav", mixture, draws.RATE, "FLOAT")
        np.savetxt(f"{folder}/array.txt", mics)
        files = [f"{folder}/in.wav", "-o", f"{folder}/out.wav", "--geometry", f"{folder}/array.txt"]
        sources = json.loads(subprocess.run([*command, *files, "--json"], capture_output=True, check=True).stdout)
    return np.radians([found["azimuth_deg"] for found in sources["sources"] if found["azimuth_deg"] is not None])


def theirs(name: str, mixture: np.ndarray, mics: np.ndarray, talkers: int) -> np.ndarray:
    # A pair is searched on one side alone, or each talker would be found twice.
    grid = np.arctan2(*mics[0, 1::-1]) + np.radians(np.arange(181 if len(mics) == 2 else 360))
    finder = pra.doa.algorithms[name](mics.T[:2], draws.RATE, WINDOW, num_src=talkers, azimuth=grid)
    finder.locate_sources(signal.stft(mixture.T, nperseg=WINDOW)[2], freq_range=[300, 3500])
    return np.asarray(finder.azimuth_recon)


def errors(found: np.ndarray, mics: np.ndarray, seats: np.ndarray) -> list[float]:
    """In degrees, for each talker."""
    truths, estimates = np.exp(1j * np.arctan2(seats[:, 1], seats[:, 0])), np.exp(1j * found)
    if len(mics) == 2:
        line = complex(*mics[0, :2])
        truths, estimates = (np.exp(1j * np.abs(np.angle(units / line))) for units in (truths, estimates))
    apart = np.degrees(np.abs(np.angle(truths[:, None] / estimates)))
    matched = apart[linear_sum_assignment(apart)].tolist()
    return matched + [180.0] * (len(seats) - len(matched))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--seeds", default="200:212", help="FIRST:END")
    args = parser.parse_args()
    results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed in range(*map(int, args.seeds.split(":"))):
        mixtures, mics, seats = scenes(seed)
        for kind, mixture in mixtures.items():
            found = {mode: ours([args.binary, mode], mixture, mics) for mode in ("stream", "separate")}
            found |= {name: theirs(name, mixture, mics, len(seats)) for name in PEERS}
            for name, azimuths in found.items():
                results[kind][name] += errors(azimuths, mics, seats)

    misses = []
    for kind, by_name in results.items():
        most = min(MOST_DEG, *(float(np.median(by_name[name])) for name in PEERS))
        for name, each in by_name.items():
            within = np.mean(np.array(each) <= 10)
            print(f"{kind:10}{name:10} median {np.median(each):5.1f}°, {within:4.0%} of {len(each)} within 10°")
            misses += [f"{name} {kind}"] * bool(name not in PEERS and np.median(each) > most)
    sys.exit(f"short: {', '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()

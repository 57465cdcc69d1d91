#!/usr/bin/env python3
"""Compares what `separate` says of each track's bleed with the truth, on the survey's scenes.

Needs the scorer in ../shared/eval.
"""

import argparse
from pathlib import Path

import numpy as np
from timing import SHARED, draws, separate

import metrics  # isort: skip

NEAR_DB = 3


def errors(binary: Path, family: str, seed: int) -> np.ndarray:
    """The estimate less the truth, as the mean over a scene's talkers: of the bleed, and of how much went."""
    scene = draws.build(family, seed, SHARED / "data")
    sources = max(len(scene.images), scene.mixture.shape[1])
    figures, tracks = separate(binary, [scene.mixture], "--sources", str(sources))
    truth = metrics.gain(scene, tracks, slice(None))
    # A track without figures claims no bleed and no gain.
    levels = [figures["tracks"][track]["bleed"] or {"before_db": -60, "after_db": -60} for track in truth.outputs]
    before, after = (np.array([track[name] for track in levels]) for name in ("before_db", "after_db"))
    return np.array([np.mean(before + truth.raw), np.mean(before - after - truth.each)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", nargs="+", default=list(draws.FAMILIES), metavar="FAMILY")
    parser.add_argument("--seeds", default="0:10", help="FIRST:END")
    args = parser.parse_args()
    for family in args.only:
        found = np.array([errors(args.binary, family, seed) for seed in range(*map(int, args.seeds.split(":")))])
        near, bias = (np.abs(found) <= NEAR_DB).sum(0), found.mean(0)
        print(
            f"{family:10} of {len(found)} scenes, within {NEAR_DB} dB: the bleed in {near[0]} (bias {bias[0]:+.1f}), "
            f"what went in {near[1]} (bias {bias[1]:+.1f})",
            flush=True,
        )


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Shows what becomes of microphones that are already nearly clean: `podcast` scenes with their bleed turned down.

Prints the SI-SDR of the microphones and of the tracks, over the whole scene. Needs the scorer in ../shared/eval.
"""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np
from timing import SHARED, draws

import metrics  # isort: skip
import score  # isort: skip

VERBS = ["stream", "separate"]
LOWER_DB = [15, 30, 90]
PIECE_SECONDS = 0.25


def without_pauses(image: np.ndarray, rate: int) -> np.ndarray:
    """A talker's turns one after the other, and over again to the same length."""
    size = int(PIECE_SECONDS * rate)
    pieces = image[: len(image) // size * size].reshape(-1, size, image.shape[1])
    powers = (pieces**2).mean((1, 2))
    is_spoken = np.convolve(powers > 0.01 * powers.mean(), np.ones(3), "same") > 0
    return np.resize(pieces[is_spoken], image.shape)


def scene_of(seed: int, lower_db: int, at_once: bool) -> Any:
    scene = draws.build("podcast", seed, SHARED / "data")
    images = np.array([without_pauses(image, scene.rate) for image in scene.images]) if at_once else scene.images
    images = images * np.where(np.eye(len(images)), 1, 10 ** (-lower_db / 20))[:, None]
    return replace(scene, images=images, mixture=scene.mixture - scene.images.sum(0) + images.sum(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--seeds", default="200:208", help="FIRST:END")
    args = parser.parse_args()
    for at_once in (False, True):
        for lower_db in LOWER_DB:
            rows = []
            for seed in range(*map(int, args.seeds.split(":"))):
                scene = scene_of(seed, lower_db, at_once)
                own = np.arange(len(scene.images))
                runs = (score.run([args.binary, verb], scene.mixture, scene.rate, len(own)) for verb in VERBS)
                results = [metrics.gain(scene, output, slice(None), own) for output, _ in runs]
                rows.append([results[0].raw, *(result.raw + result.each for result in results)])
            figures = zip(["microphones", *VERBS], np.hstack(rows), strict=True)
            text = ", ".join(f"{name} {each.mean():.0f} (worst {each.min():.0f})" for name, each in figures)
            print(f"{'at once' if at_once else 'in turns':9}{lower_db:3} dB less bleed: {text}", flush=True)


if __name__ == "__main__":
    main()

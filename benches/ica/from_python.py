#!/usr/bin/env python3
"""Times `unbraid.ICA` against scikit-learn's `FastICA`: same data, default settings, one thread each.

Each case is the mean over some random mixtures of the least processor time of `fit_transform`, with the mean Amari
distance of both. Exits 1 if unbraid is less than 6 times as fast in any, or separates worse.
"""

import argparse
import os
import sys
import time
import warnings
from itertools import product

import numpy as np
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from unbraid import ICA

TIMES_AS_FAST = 6
# Two searches from different starts can end this far apart by chance, as a ratio of Amari distances.
AS_GOOD = 1.05
# Each side repeats a fit until it has had this many seconds, and at least twice.
LEAST_SECONDS = 0.03


def mixture(samples: int, channels: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sources that are each of one of five kinds, mixed at random; and the mixing."""
    random = np.random.default_rng([seed, samples, channels])
    kinds = [
        lambda: random.laplace(size=samples),
        lambda: random.uniform(size=samples),
        lambda: random.exponential(size=samples),
        lambda: random.standard_t(5, samples),
        lambda: np.sin(random.uniform(0.05, 3) * np.arange(samples)),
    ]
    sources = np.column_stack([kinds[kind]() for kind in random.integers(len(kinds), size=channels)])
    mixing = random.standard_normal((channels, channels))
    return sources / sources.std(0) @ mixing.T, mixing


def amari_distance(gains: np.ndarray) -> float:
    """From 0, if the gains only reorder and scale, to 1."""
    gains = np.abs(gains)
    excess = sum((gains.sum(axis) / gains.max(axis) - 1).mean() for axis in (0, 1))
    return float(excess / (2 * (len(gains) - 1)))


def measure(ica: ICA | FastICA, data: np.ndarray, mixing: np.ndarray) -> tuple[float, float, bool]:
    """The least seconds, the Amari distance, and whether it ran out of iterations."""
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds) < LEAST_SECONDS:
        started = time.process_time()
        ica.fit_transform(data)
        seconds.append(time.process_time() - started)
    return min(seconds), amari_distance(ica.components_ @ mixing), ica.n_iter_ >= ica.max_iter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--channels", type=int, nargs="+", default=[2, 4, 8, 16, 32, 64])
    parser.add_argument("--seeds", default="200:205", help="FIRST:END")
    parser.add_argument("--tol", type=float, help="for both, in place of each one's default")
    args = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = "1"
    threadpool_limits(1)
    warnings.simplefilter("ignore", ConvergenceWarning)
    settings = {} if args.tol is None else {"tol": args.tol}
    print(f"{'':26}{'ms':>18}{'':7}{'Amari distance':>18}{'not converged':>18}")
    both = f"{'unbraid':>9}{'FastICA':>9}"
    print(f"{'samples':>8}{'channels':>9}{'type':>9}{both}{'ratio':>7}{both}{both}")
    misses = []
    for samples, channels, dtype in product(args.samples, args.channels, ["float32", "float64"]):
        runs = []
        for seed in range(*map(int, args.seeds.split(":"))):
            data, mixing = mixture(samples, channels, seed)
            runs.append(
                [measure(kind(random_state=seed, **settings), data.astype(dtype), mixing) for kind in (ICA, FastICA)]
            )
        seconds, distances, unfinished = np.mean(runs, 0).T
        ratio = seconds[1] / seconds[0]
        print(
            f"{samples:8}{channels:9}{dtype:>9}{1000 * seconds[0]:9.2f}{1000 * seconds[1]:9.2f}{ratio:7.1f}"
            f"{distances[0]:9.4f}{distances[1]:9.4f}{unfinished[0]:9.0%}{unfinished[1]:9.0%}",
            flush=True,
        )
        misses += [f"{samples} x {channels} {dtype}"] * bool(
            ratio < TIMES_AS_FAST or distances[0] > AS_GOOD * distances[1]
        )
    sys.exit(f"short: {', '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()

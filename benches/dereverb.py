#!/usr/bin/env python3
"""`--dereverb` against nara_wpe, in measured rooms.

The figure is the SI-SDR in dB against each talker's direct sound and first 50 ms, at the microphone that suits the
track best. Streams count from 10 s on. nara_wpe runs as in its examples (windows of 32 ms, 10 taps, a delay of 3), and
also "tuned" to this target (20 taps, or 10 for eight microphones, and a delay of 6). Times are the processor's, and
ours are the whole program's, which also separates where there are several microphones.

Needs the scorer's packages and nara_wpe. Exits 1 unless `separate` is 1 dB ahead of both offline settings, `stream` is
ahead of both online ones, and a dry voice comes out as it went in. `mild` rooms have little to take out, and no bar.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import permutations

import numpy as np
import pyroomacoustics as pra
from measured import (
    MILD,
    RATE,
    REVERBERANT,
    RMS,
    Result,
    Table,
    arguments,
    convolve,
    noisy,
    onset,
    responses,
    si_sdr,
    unbraid,
    voices,
)
from nara_wpe.utils import istft, stft
from nara_wpe.wpe import OnlineWPE, wpe

# The talkers and the microphones.
KINDS = {"mono": (1, 1), "pair": (1, 2), "array": (1, 8), "two": (2, 4), "dry": (1, 1), "mild": (1, 1)}
SETTLED = slice(10 * RATE, None)
EARLY_FRAMES = RATE // 20
WINDOW, HOP = 512, 128
# What counts as unchanged, in dB.
EXACT_DB = 100


@dataclass
class Scene:
    mixture: np.ndarray  # (frames, microphones)
    early: np.ndarray  # (talkers, frames, microphones)
    dry: list[np.ndarray]


def build(kind: str, seed: int, seconds: int) -> Scene:
    rng, (talkers, microphones) = np.random.default_rng([seed, list(KINDS).index(kind)]), KINDS[kind]
    dry = voices(talkers, seconds, rng)
    if kind == "dry":
        return Scene(dry[0][:, None], dry[0][None, :, None], dry)
    rooms = REVERBERANT[:2] if talkers > 1 else REVERBERANT + ["surrey/*"] * (microphones <= 2)
    rooms = MILD if kind == "mild" else rooms
    paths = responses(rooms[seed % len(rooms)], talkers, microphones, rng)
    images = np.stack([convolve(x, h) for x, h in zip(dry, paths, strict=True)])
    early = np.stack([convolve(x, h[: onset(h) + EARLY_FRAMES]) for x, h in zip(dry, paths, strict=True)])
    scale = RMS / images.std(axis=(1, 2), keepdims=True)
    return Scene(noisy((scale * images).sum(0), rng), scale * early, dry)


def match(tracks: np.ndarray, scene: Scene, span: slice) -> tuple[float, tuple[int, ...]]:
    """The mean over the talkers, each on a track of their own, and those tracks."""
    table = [[max(si_sdr(y, x) for x in early[span].T) for y in tracks[span].T] for early in scene.early]
    orders = permutations(range(tracks.shape[1]), len(table))
    return max((float(np.mean([row[k] for row, k in zip(table, order, strict=True)])), order) for order in orders)


def score(tracks: np.ndarray, scene: Scene, span: slice = slice(None)) -> float:
    return min(match(tracks, scene, span)[0], EXACT_DB)


def offline(spectra: np.ndarray, taps: int, delay: int) -> np.ndarray:
    # A bin at a time, or eight microphones would take gigabytes.
    return np.stack([wpe(one, taps, delay, iterations=3) for one in spectra.transpose(2, 0, 1)], axis=2)


def online(spectra: np.ndarray, taps: int, delay: int) -> np.ndarray:
    method = OnlineWPE(taps, delay, alpha=0.9999, channel=len(spectra), frequency_bins=spectra.shape[2])
    return np.stack([method.step_frame(frame) for frame in spectra.transpose(1, 2, 0)]).transpose(2, 0, 1)


def nara(method: Callable[[np.ndarray], np.ndarray], mixture: np.ndarray) -> Result:
    began = time.process_time()
    tracks = istft(method(stft(mixture.T, WINDOW, HOP)), WINDOW, HOP).T[: len(mixture)]
    return Result(tracks, time.process_time() - began)


def auxiva(microphones: np.ndarray, talkers: int) -> np.ndarray:
    """With the Gaussian model and windows of 256 ms, which did far better here than its defaults."""
    window = 4096
    spectra = stft(microphones.T, window, window // 4).transpose(1, 2, 0)
    separated = pra.bss.auxiva(spectra, n_src=talkers, n_iter=100, model="gauss")
    return istft(separated.transpose(2, 0, 1), window, window // 4).T[: len(microphones)]


def peers(scene: Scene) -> dict[str, float]:
    """With several talkers AuxIVA follows, which has no online form."""
    (talkers, _, microphones), row = scene.early.shape, {}
    for name, taps, delay in ("nara", 10, 3), ("tuned", 10 if microphones > 4 else 20, 6):
        result = nara(partial(offline, taps=taps, delay=delay), scene.mixture)
        if talkers > 1:
            row[name] = score(auxiva(result.tracks, talkers), scene)
            continue
        row |= {name: score(result.tracks, scene), f"{name} s": result.seconds}
        # It would take minutes a scene on an array.
        if microphones <= 2:
            result = nara(partial(online, taps=taps, delay=delay), scene.mixture)
            row |= {f"{name} online": score(result.tracks, scene, SETTLED), f"{name} online s": result.seconds}
    return row


def main() -> None:
    args, is_short = arguments(__doc__, list(KINDS)), False
    for kind in args.only:
        table, (talkers, microphones) = Table(kind, args.each), KINDS[kind]
        for seed in args.seeds:
            scene = build(kind, seed, args.seconds)
            row = {"microphone": score(scene.mixture, scene)}
            for command, span in ("separate", slice(None)), ("stream", SETTLED):
                run = partial(unbraid, args.binary, command, scene.mixture, "--sources", str(talkers))
                result = run("--dereverb")
                row |= {command: score(result.tracks, scene, span), f"{command} s": result.seconds}
                if microphones > 1:
                    row[f"{command} without"] = score(run().tracks, scene, span)
            table.add(seed, row if args.alone or kind == "dry" else row | peers(scene))
        means = table.means()
        for ours, suffix, margin in ("separate", "", 1), ("stream", " online", 0):
            bars = [means.get(name + suffix, -np.inf) + margin for name in ("nara", "tuned")]
            is_short |= kind != "mild" and means[ours] < (EXACT_DB if kind == "dry" else max(bars))
            if f"nara{suffix} s" in means:
                ratios = (means[f"{name}{suffix} s"] / means[f"{ours} s"] for name in ("nara", "tuned"))
                print("{:10} {} is {:.1f} times as fast as nara, and {:.1f} as tuned".format("", ours, *ratios))
    sys.exit(is_short)


if __name__ == "__main__":
    main()

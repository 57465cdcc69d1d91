#!/usr/bin/env python3
"""`--playback` against SpeexDSP's and WebRTC's echo cancellers: one microphone, measured rooms, constant double-talk.

The figure is the near voice's SI-SDR in dB, from 10 s on. The echo is from 5 dB below it to 10 dB above. The peers are
told the bulk delay, and are scored against whichever suits them better: the near voice, or what they make of it alone,
which excuses their high-pass filters and their delay. SpeexDSP gets the better of two filter lengths in each scene.

Needs the scorer's packages, pywebrtc-audio (WebRTC's AEC3) and the library libspeexdsp. Exits 1 unless `stream` is
6 dB ahead of SpeexDSP and ahead of WebRTC on every kind of scene, and ahead of SpeexDSP in each scene with one path.
"""

import ctypes
import ctypes.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from measured import DATA, RATE, RMS, ROOMS, Table, arguments, convolve, noisy, read, responses, si_sdr, unbraid, voices
from pywebrtc_audio import EchoCanceller
from scipy import interpolate, signal

KINDS = ["steady", "late", "drifting", "moved", "music"]
SETTLED = slice(10 * RATE, None)
AHEAD_OF_SPEEX_DB = 6
FULL_SCALE = 32767


@dataclass
class Scene:
    microphone: np.ndarray
    playback: np.ndarray
    near: np.ndarray
    delay: int


def build(kind: str, seed: int, seconds: int) -> Scene:
    """`late` is by 100 to 500 ms, `drifting` by 30 to 200 ppm, and `moved` has another loudspeaker from half way."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    talk, playback = voices(2, seconds, rng)
    if kind == "music":
        playback = np.resize(read(DATA / "other" / "guitar.flac")[:, 0], len(talk))
        playback *= RMS / playback.std()
    to_talker, *to_loudspeakers = responses(ROOMS[seed % len(ROOMS)], 3, 1, rng)
    delay = int(RATE * (rng.uniform(0.1, 0.5) if kind == "late" else rng.uniform(0.01, 0.06)))
    played = np.concatenate([np.zeros(delay), playback])[: len(talk)]
    if kind == "drifting":
        ratio, fine = 1 + rng.choice([-1, 1]) * rng.uniform(30e-6, 200e-6), signal.resample(played, 8 * len(played))
        spline = interpolate.CubicSpline(np.arange(len(fine)) / 8, fine)
        played = spline(np.minimum(np.arange(len(talk)) * ratio, len(talk) - 1))
    near, echo, other = (
        RMS * x / x.std()
        for x in (convolve(talk, to_talker)[:, 0], *(convolve(played, h)[:, 0] for h in to_loudspeakers))
    )
    if kind == "moved":
        echo[len(echo) // 2 :] = other[len(echo) // 2 :]
    return Scene(noisy(near + echo * 10 ** (rng.uniform(-5, 10) / 20), rng), playback, near, delay)


def speex(microphone: np.ndarray, playback: np.ndarray, taps: int) -> np.ndarray:
    library, frame = ctypes.CDLL(ctypes.util.find_library("speexdsp")), 256
    library.speex_echo_state_init.restype = ctypes.c_void_p
    state = ctypes.c_void_p(library.speex_echo_state_init(frame, taps))
    set_sampling_rate = 24
    library.speex_echo_ctl(state, set_sampling_rate, ctypes.byref(ctypes.c_int(RATE)))
    heard, played = ((FULL_SCALE * np.clip(x, -1, 1)).round().astype("i2") for x in (microphone, playback))
    output = np.zeros_like(heard)
    for start in range(0, len(heard) - frame + 1, frame):
        library.speex_echo_cancellation(
            state, *(ctypes.c_void_p(x[start:].ctypes.data) for x in (heard, played, output))
        )
    library.speex_echo_state_destroy(state)
    return output / FULL_SCALE


def webrtc(microphone: np.ndarray, playback: np.ndarray) -> np.ndarray:
    return EchoCanceller(RATE).process(microphone.astype("f4"), playback.astype("f4")).astype("f8")


def peer(cancel: Callable[[np.ndarray, np.ndarray], np.ndarray], scene: Scene) -> float:
    playback = np.concatenate([np.zeros(scene.delay), scene.playback])[: len(scene.near)]
    output, alone = cancel(scene.microphone, playback), cancel(scene.near, 0 * playback)
    return max(si_sdr(output[SETTLED], truth[SETTLED]) for truth in (scene.near, alone))


def main() -> None:
    args, is_short = arguments(__doc__, KINDS), False
    for kind in args.only:
        table = Table(kind, args.each)
        for seed in args.seeds:
            scene = build(kind, seed, args.seconds)
            row = {"microphone": si_sdr(scene.microphone[SETTLED], scene.near[SETTLED])}
            for command in ("stream", "separate"):
                result = unbraid(args.binary, command, np.c_[scene.microphone, scene.playback], "--playback", "2")
                row[command] = si_sdr(result.tracks[SETTLED, 0], scene.near[SETTLED])
            if not args.alone:
                row["SpeexDSP"] = max(peer(partial(speex, taps=taps), scene) for taps in (2048, 6144))
                row["WebRTC"] = peer(webrtc, scene)
            table.add(seed, row)
        means = table.means()
        if not args.alone:
            is_short |= means["stream"] < max(means["SpeexDSP"] + AHEAD_OF_SPEEX_DB, means["WebRTC"])
            is_short |= kind != "moved" and any(row["stream"] < row["SpeexDSP"] for row in table.rows)
    sys.exit(is_short)


if __name__ == "__main__":
    main()

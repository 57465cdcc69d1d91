"""Scenes with their ground truth, and the command that the bindings must equal."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

CHECKOUT = Path(__file__).resolve().parents[2]
BUILT = CHECKOUT / "target/debug"
RATE = 16_000


class Scene(NamedTuple):
    mixture: np.ndarray
    # (sources, frames, microphones)
    images: np.ndarray

    def gain_db(self, tracks, start=0):
        """The mean SI-SDR gain of `tracks`, which begin at the frame `start`, over the best microphone."""
        span = slice(start, start + len(tracks))

        def best(images, signals):
            match = np.corrcoef(images.T, signals.T)[: images.shape[1], images.shape[1] :].max() ** 2
            return 10 * np.log10(match / (1 - match))

        return np.mean([best(images, tracks) - best(images, self.mixture[span]) for images in self.images[:, span]])


def run(*arguments, cwd):
    done = subprocess.run(
        [BUILT / "unbraid", *map(str, arguments)], cwd=cwd, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def command(verb, inputs, *options, rate=RATE):
    """The tracks that `separate` or `stream` gives for an array, or for a list with one for each file."""
    inputs = inputs if isinstance(inputs, list) else [inputs]
    with tempfile.TemporaryDirectory() as folder:
        for index, samples in enumerate(inputs):
            soundfile.write(f"{folder}/{index}.wav", samples, rate, "FLOAT")
        run(verb, *(f"{index}.wav" for index in range(len(inputs))), "-o", "out.wav", *options, cwd=folder)
        return soundfile.read(f"{folder}/out.wav", dtype="float32", always_2d=True)[0]

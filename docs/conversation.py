#!/usr/bin/env python3
"""Draws conversation.png: the demo's voices take turns in a simulated room, before and after `unbraid stream`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import soundfile

HERE = Path(__file__).resolve().parent
# Each voice's turns, in seconds.
TURNS: dict[str, list[tuple[float, float]]] = {
    "ljspeech": [(0, 4.5), (9, 13), (17, 22)],
    "john": [(4.2, 9.3), (12, 17.5), (19.5, 20.5)],
}


def main() -> None:
    binary = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        for name, turns in TURNS.items():
            voice, rate = soundfile.read(HERE.parent / f"cli/demo/{name}.flac")
            seconds = np.arange(len(voice)) / rate
            gate = sum(np.clip(20 * np.minimum(seconds - start, end - seconds), 0, 1) for start, end in turns)
            soundfile.write(f"{folder}/{name}.wav", voice * gate, rate)
        for command in ("mix ljspeech.wav john.wav --room 2 --noise -40 -o in.wav", "stream in.wav -o out.wav"):
            subprocess.run([binary, *command.split(), "--quiet"], cwd=folder, check=True)
        before, after = (soundfile.read(f"{folder}/{name}.wav")[0].T for name in ("in", "out"))

    figure, axes = plt.subplots(2, 2, figsize=(11, 4), sharex=True, sharey=True, layout="constrained")
    top_db = 20 * np.log10(before.std()) - 25
    for column, (title, signals) in enumerate({"Before: microphone": before, "After, live: track": after}.items()):
        for row, samples in enumerate(signals):
            axes[row, column].specgram(samples + 1e-9, NFFT=512, Fs=rate, cmap="magma", vmin=top_db - 55, vmax=top_db)
            axes[row, column].set(
                xlim=(0, 22.5), ylim=(0, 5000), yticks=[0, 2000, 4000], yticklabels=["0", "2", "4 kHz"]
            )
            axes[row, column].set_title(f"{title} {row + 1}", loc="left")
        axes[1, column].set_xlabel("seconds")
    figure.savefig(HERE / "conversation.png", dpi=85)


if __name__ == "__main__":
    main()

"""Random scenes in measured rooms, for the benchmarks of dereverberation and of the playback's echo."""

import argparse
import resource
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

RATE = 16000
RMS = 0.03
NOISE_DB = -40
DATA = Path(__file__).parents[2] / "shared" / "data"
REVERB = "reverb2014/RIR_{}Room1_{}"
# Each pattern matches the responses from several places to one array.
ROOMS = [REVERB.format(size, "*") for size in ("Large", "Medium", "Small")] + ["surrey/*", "mardy/*", "aachen_air/*"]
REVERBERANT = [REVERB.format("Large", "far*"), REVERB.format("Medium", "far*"), REVERB.format("Large", "near*")]
MILD = [REVERB.format("Small", "*"), "mardy/*", "aachen_air/*"]


def arguments(about: str, kinds: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", nargs="+", default=kinds, choices=kinds, metavar="KIND", help=", ".join(kinds))
    parser.add_argument("--seeds", default="200:206", help="FIRST:END; the constants were chosen on seeds under 200")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--each", action="store_true", help="a line per scene")
    args = parser.parse_args()
    args.seeds = range(*map(int, args.seeds.split(":")))
    return args


def read(path: Path) -> np.ndarray:
    samples, rate = soundfile.read(path, always_2d=True)
    return signal.resample_poly(samples, RATE, rate, axis=0)


def voices(count: int, seconds: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Different talkers who never stop, without the rumble of their recordings."""
    paths = sorted((DATA / "speech").glob("*.flac"))
    whole = [read(paths[index])[:, 0] for index in rng.choice(len(paths), count, replace=False)]
    high_pass = signal.butter(4, 70, "highpass", fs=RATE, output="sos")
    parts = [signal.sosfilt(high_pass, np.resize(np.roll(x, rng.integers(len(x))), seconds * RATE)) for x in whole]
    return [RMS * x / x.std() for x in parts]


def responses(room: str, count: int, microphones: int, rng: np.random.Generator) -> list[np.ndarray]:
    """From different places, as (taps, microphones). Each starts 4 ms before its direct sound."""
    paths = sorted((DATA / "rir").glob(f"{room}.wav"))
    found = [read(paths[index]) for index in rng.choice(len(paths), count, replace=False)]
    found = [h[:, :: h.shape[1] // microphones][:, :microphones] for h in found]
    return [h[max(onset(h) - RATE // 250, 0) :] for h in found]


def onset(response: np.ndarray) -> int:
    peaks = np.abs(response).max(1)
    return int(np.argmax(peaks > peaks.max() / 2))


def convolve(dry: np.ndarray, response: np.ndarray) -> np.ndarray:
    return signal.fftconvolve(dry[:, None], response, axes=0)[: len(dry)]


def noisy(mixture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return mixture + RMS * 10 ** (NOISE_DB / 20) * rng.standard_normal(mixture.shape)


def si_sdr(estimate: np.ndarray, truth: np.ndarray) -> float:
    scaled = truth * (estimate @ truth) / (truth @ truth)
    return float(10 * np.log10((scaled @ scaled + 1e-20) / (np.sum((estimate - scaled) ** 2) + 1e-20)))


@dataclass
class Result:
    tracks: np.ndarray  # (frames, tracks)
    seconds: float  # of processor time


def unbraid(binary: Path, command: str, inputs: np.ndarray, *options: str) -> Result:
    """The time is that of the whole program, with its reading and writing."""
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.wav"), Path(folder, "out.wav")
        soundfile.write(source, inputs, RATE, "FLOAT")
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([binary, command, source, "-o", output, "--quiet", *options], check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return Result(soundfile.read(output, always_2d=True)[0], sum(after[:2]) - sum(before[:2]))


class Table:
    """The mean of each column over the scenes of one kind."""

    def __init__(self, kind: str, each: bool) -> None:
        self.kind, self.each = kind, each
        self.rows: list[dict[str, float]] = []

    def add(self, seed: int, row: dict[str, float]) -> None:
        self.rows.append(row)
        if self.each:
            show(f"  {seed}", row)

    def means(self) -> dict[str, float]:
        means = {name: float(np.mean([row[name] for row in self.rows])) for name in self.rows[0]}
        show(self.kind, means)
        return means


def show(label: str, row: dict[str, float]) -> None:
    cells = (f"{name} {value:.{3 if name.endswith(' s') else 1}f}" for name, value in row.items())
    print(f"{label:10}", " | ".join(cells), flush=True)

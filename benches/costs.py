#!/usr/bin/env python3
"""Prints what every feature costs through every interface: processor time per second of audio, and peak memory.

The inputs are the survey's scenes from seed 200 on, and a simulated table for 16 microphones. A higher rate is made by
resampling and adding faint hiss, and a longer recording by repeating. Each run is a whole process, under GNU time. All
but the `long` group run on one core. Needs ffmpeg; Python and the plugin are timed if they are installed.

With --against, an earlier build runs the same command in turn, and the script exits 1 if a ratio misses its target.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

SHARED = Path(__file__).resolve().parents[2] / "shared"
sys.path.insert(0, str(SHARED / "eval"))
import draws

FIRST_SEED = 200
VERBS = ["stream", "separate"]
# The family and the microphones, the rate, and by how much `stream` must be faster than 0.1.0.
SIZES = [
    ("pair", 2, 16000, 1.5),
    ("pair", 2, 48000, 1.5),
    ("interview", 2, 96000, 0),
    ("table", 4, 16000, 4),
    ("podcast", 4, 48000, 4),
    ("array", 8, 16000, 4),
    ("ring", 16, 16000, 0),
    ("ring", 16, 48000, 0),
]
OPTIONS = [
    "",
    "--sources 2",
    "--sources 1",
    "--sources 5",
    "--linear",
    "--latency 64",
    "--method natural-gradient",
    "--duck --turns turns.rttm",
    "--amount 12",
    "--dereverb",
    "--playback 4",
    "--geometry ring:4:0.05",
    "--save-filter room.unbraid",
    "--filter room.unbraid --freeze",
    "--report report.html",
]
FORMATS = ["wav", "flac", "aiff", "caf", "mp3", "ogg", "opus", "m4a", "aac", "mov", "mkv", "webm"]
LOAD = (
    "import sys, numpy; x = numpy.fromfile(sys.argv[1], 'f4').reshape(-1, int(sys.argv[2])); rate = int(sys.argv[3])\n"
)
SCRIPTS = {
    "Python, separate": "import unbraid; unbraid.separate(x, rate)",
    "Python, Stream": "import unbraid; s = unbraid.Stream(x.shape[1], rate)\n"
    "for block in numpy.split(x, 100 * len(x) // rate): s.process(block)",
    "plugin": "import pedalboard; pedalboard.load_plugin(sys.argv[4])(x.T, rate, buffer_size=rate // 100)",
}


@dataclass
class Case:
    name: str
    command: list[str]
    audio_seconds: float
    # How many times as fast as the earlier build it must be. Zero asks for the ratio alone, and None for nothing.
    times_as_fast: float | None = None


@dataclass
class Inputs:
    """Makes files in the working folder."""

    binary: str
    mixtures: dict[tuple[str, int], np.ndarray] = field(default_factory=dict)

    def mixture(self, family: str, microphones: int) -> np.ndarray:
        if family == "ring":
            draw = draws.Draw(np.random.default_rng(FIRST_SEED), SHARED / "data")
            names = [f"voice-{index}.wav" for index in range(3)]
            for name, voice in zip(names, draw.chat(draw.voices(3, 30)), strict=True):
                soundfile.write(name, voice, draws.RATE, "FLOAT")
            options = ["--room", str(microphones), "--noise", "-35", "-o", "ring.wav", "--force", "--quiet"]
            subprocess.run([self.binary, "mix", *names, *options], check=True)
            return np.asarray(soundfile.read("ring.wav")[0])
        mixtures = (draws.build(family, seed, SHARED / "data").mixture for seed in range(FIRST_SEED, 2 * FIRST_SEED))
        return next(mixture for mixture in mixtures if mixture.shape[1] == microphones)

    def write(self, family: str, microphones: int, rate: int, seconds: int) -> np.ndarray:
        """Writes in.wav, and gives up to one pass of it."""
        if (family, microphones) not in self.mixtures:
            self.mixtures[family, microphones] = self.mixture(family, microphones)
        x = signal.resample_poly(self.mixtures[family, microphones][: seconds * draws.RATE], rate, draws.RATE)
        x = 0.5 / np.abs(x).max() * (x + 1e-3 * x.std() * np.random.default_rng(0).standard_normal(x.shape))
        with soundfile.SoundFile("in.wav", "w", rate, microphones, "PCM_16") as file:
            for start in range(0, seconds * rate, len(x)):
                file.write(x[: seconds * rate - start])
        return np.asarray(x, "f4")

    def run(self, verb: str, options: str = "", source: str = "in.wav", result: str = "out.wav") -> list[str]:
        return [self.binary, verb, source, "-o", result, "--force", "--quiet", *options.split()]


def cases(group: str, inputs: Inputs, args: argparse.Namespace) -> Iterator[Case]:
    """Each case's input is there while it is the latest."""
    if group == "sizes":
        for family, microphones, rate, target in SIZES:
            inputs.write(family, microphones, rate, 30)
            for verb in VERBS:
                name = f"{verb}, {microphones} at {rate // 1000} kHz"
                yield Case(name, inputs.run(verb), 30, None if family == "ring" else target * (verb == "stream"))
    elif group == "options":
        inputs.write("table", 4, 16000, 30)
        yield from (Case(f"{verb} {options}", inputs.run(verb, options), 30) for verb in VERBS for options in OPTIONS)
    elif group == "formats":
        inputs.write("interview", 2, 48000, 45)
        for name in (f"take.{extension}" for extension in FORMATS):
            subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", "in.wav", name], check=True)
            yield Case(f"separate {name}", inputs.run("separate", source=name), 45)
        yield from (
            Case(f"separate -o {to}", inputs.run("separate", result=to), 45) for to in ("o.flac", "o.caf", "o/")
        )
    elif group == "interfaces":
        yield Case("start-up", [inputs.binary, "--version"], 0)
        for seconds in (5, 45):
            inputs.write("interview", 2, 48000, seconds).tofile("in.f32")
            raw = ["in.f32", "2", "48000"]
            for verb in VERBS:
                yield Case(f"command, {verb}, {seconds} s", inputs.run(verb), seconds)
                library = Path(inputs.binary).with_name("unbraid-benches")
                yield Case(f"library, {verb}, {seconds} s", [str(library), verb, *raw], seconds)
            for name, script in SCRIPTS.items():
                if args.vst3.exists() if name == "plugin" else find_spec("unbraid"):
                    command = [sys.executable, "-c", LOAD + script, *raw, str(args.vst3)]
                    yield Case(f"{name}, {seconds} s", command, seconds)
    else:
        for seconds in (6 * args.minutes, 60 * args.minutes):
            inputs.write("podcast", 4, 48000, seconds)
            yield Case(f"separate, 4 at 48 kHz, {seconds} s", inputs.run("separate"), seconds, 2)
            yield Case(f"stream, 2 at 48 kHz, {seconds} s", inputs.run("stream", "--channels 1,2"), seconds, 0)


def cost(command: list[str], cores: set[int]) -> tuple[float, float]:
    """Processor time in seconds, and peak memory in MiB."""
    timed = ["time", "-o", "memory.txt", "-f", "%M", "taskset", "-c", ",".join(map(str, cores)), *command]
    process = subprocess.Popen(timed, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return usage.ru_utime + usage.ru_stime, int(Path("memory.txt").read_text()) / 1024


def main() -> None:
    groups = ["sizes", "options", "formats", "interfaces", "long"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=os.path.abspath, help="with unbraid-benches beside it")
    parser.add_argument("--against", type=os.path.abspath, metavar="BINARY", help="version 0.1.0")
    parser.add_argument("--vst3", type=lambda text: Path(text).absolute(), default=Path.home() / ".vst3/Unbraid.vst3")
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    parser.add_argument("--minutes", type=int, default=60, help="of the longest recording")
    parser.add_argument("--repeats", type=int, default=2, help="the least counts; long runs are made once")
    args = parser.parse_args()
    inputs, misses = Inputs(args.binary), []
    print(f"{'':42}{'seconds':>9}{'ms per s':>10}{'MiB':>6}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for group in args.only:
            cores = os.sched_getaffinity(0) if group == "long" else {min(os.sched_getaffinity(0))}
            for case in cases(group, inputs, args):
                is_compared = args.against and case.times_as_fast is not None
                commands = [case.command] + [[args.against, *case.command[1:]]] * bool(is_compared)
                runs = [
                    [cost(command, cores) for command in commands]
                    for _ in range(1 if group == "long" else args.repeats)
                ]
                (seconds, memory), *earlier = np.min(runs, 0)
                share = f"{1000 * seconds / case.audio_seconds:10.1f}" if case.audio_seconds else " " * 10
                ratio = "".join(
                    f"  {theirs / seconds:4.1f} times as fast, and that took {mib:.0f} MiB" for theirs, mib in earlier
                )
                print(f"{case.name:42}{seconds:9.3f}{share}{memory:6.0f}{ratio}", flush=True)
                is_short = any(theirs < (case.times_as_fast or 0) * seconds for theirs, _ in earlier)
                misses += [case.name] * bool(is_short or 0 < case.audio_seconds < seconds)
    sys.exit(f"short: {'; '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()

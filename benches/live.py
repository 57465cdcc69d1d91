#!/usr/bin/env python3
"""Runs `unbraid live` in real time through a private PulseAudio, and compares it with `unbraid stream`.

It prints each one's gain, the learner's load and the process's memory. Exits 1 if `live` is more than 1 dB behind, if
its learner skipped audio, or if memory passed 100 MB with two microphones or grew.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from sound_servers import pacat, running, sound_server

# A scene of the scorer's, and the rate at which it is played.
CASES = {"small-room": 48000, "circle-8-far": 16000}
MAX_SHORTFALL_DB = 1.0
MAX_MEMORY_MB = 100
MAX_GROWTH_MB = 2


def resident_mb(process: subprocess.Popen[bytes], field: str) -> float:
    words = Path(f"/proc/{process.pid}/status").read_text().split()
    return int(words[words.index(field) + 1]) / 1024


def play_live(binary: str, home: Path, scene: Any, passes: int) -> tuple[dict[str, Any], list[float], float]:
    """Plays the scene so many times. Gives the run's summary, its memory in MB after each pass, and its peak."""
    channels = scene.mixture.shape[1]
    with sound_server("pulseaudio", home, scene.rate, channels) as environment:
        command = [binary, "live", "--json", "--input=pulse:mic.monitor", "--output=pulse:spk", f"--rate={scene.rate}"]
        command += [f"--channels={','.join(map(str, range(1, channels + 1)))}", f"--sources={len(scene.images)}"]
        with running([*command, "--record", str(home / "live.wav")], env=environment, stdout=subprocess.PIPE) as live:
            while not (home / "live.wav").exists():
                if live.poll() is not None:
                    sys.exit("unbraid live did not start")
                time.sleep(0.01)
            play = pacat("playback", "mic", scene.rate, channels, 500)
            memory = []
            with subprocess.Popen(play, env=environment, stdin=subprocess.PIPE) as player:
                assert player.stdin
                for _ in range(passes):
                    player.stdin.write(scene.mixture.astype("<f4").tobytes())
                    memory.append(resident_mb(live, "VmRSS:"))
            time.sleep(0.5)
            peak = resident_mb(live, "VmHWM:")
            live.terminate()
            return json.loads(live.communicate()[0]), memory, peak


def first_pass(home: Path, scene: Any) -> np.ndarray:
    """The sources that were recorded while the scene first played."""
    frames = len(scene.mixture)
    microphones = soundfile.read(home / "live-microphones.wav", 2 * frames, dtype="float32")[0]
    start = int(np.flatnonzero(microphones[:, 0])[0])
    if not np.array_equal(microphones[start : start + frames], scene.mixture.astype("float32")):
        sys.exit("the sound server lost or changed frames; try again on a quieter machine")
    return np.asarray(soundfile.read(home / "live.wav", frames, start)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--shared", type=Path, default=Path(__file__).resolve().parents[2] / "shared")
    parser.add_argument("--only", choices=CASES)
    parser.add_argument("--minutes", type=float, default=0.5, help="how long to go on playing, to watch the memory")
    args = parser.parse_args()
    sys.path.insert(0, str(args.shared / "eval"))
    metrics, scenes = __import__("metrics"), __import__("scenes")
    specs = {spec["name"]: spec for spec in scenes.read_specs(args.shared / "eval/scenes.toml")}

    missed = False
    for name in [args.only] if args.only else CASES:
        scene = scenes.build(specs[name] | {"rate": CASES[name]}, args.shared / "data")
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            home = Path(folder)
            passes = max(round(60 * args.minutes * scene.rate / len(scene.mixture)), 1)
            summary, memory, peak = play_live(args.binary, home, scene, passes)
            soundfile.write(home / "in.wav", scene.mixture, scene.rate, "FLOAT")
            stream = [
                args.binary,
                "stream",
                "-q",
                f"--sources={len(scene.images)}",
                home / "in.wav",
                "-o",
                home / "out.wav",
            ]
            subprocess.run(stream, check=True)
            statistics, channels = summary["statistics"], scene.mixture.shape[1]
            print(f"{name}, {channels} microphones at {scene.rate} Hz, {summary['seconds']:.0f} s")
            print(f"  learner: load {statistics['worker_load']:.0%}, {statistics['skipped_frames']} frames skipped")
            print(f"  frames lost: {statistics['lost']}")
            quarters = [max(part) for part in np.array_split(memory, min(4, passes))]
            print(f"  memory: peak {peak:.1f} MB; by quarter {', '.join(f'{mb:.1f}' for mb in quarters)}", flush=True)
            outputs = first_pass(home, scene), soundfile.read(home / "out.wav")[0]
        live_db, stream_db = (metrics.gain(scene, output, slice(scene.settled, None)).gain for output in outputs)
        print(f"  gain: live {live_db:.1f} dB, stream {stream_db:.1f} dB")
        missed |= live_db < stream_db - MAX_SHORTFALL_DB or statistics["skipped_frames"] > 0
        missed |= channels == 2 and peak > MAX_MEMORY_MB
        missed |= passes >= 8 and quarters[3] > quarters[1] + MAX_GROWTH_MB
    sys.exit(int(missed))


if __name__ == "__main__":
    main()

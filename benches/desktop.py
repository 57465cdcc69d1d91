#!/usr/bin/env python3
"""Measures the delay and the losses of `unbraid live` with its defaults, through a private PipeWire or PulseAudio.

Two talkers in a room play into a null sink, the input. Other processes record that input, the output and a virtual
microphone. The delay is the time between a frame's being on offer at the input and at each of the other two, so a sound
card's converters and buffers are no part of it. A frame is lost if silence stands in for it, or if the delay jumps.

Exits 1 if a delay is above its target or more than 5 ms from the reported one, or if a frame is lost. With --stalls,
it exits 1 unless the delay grows and comes back.
"""

import argparse
import json
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sound_servers import pacat, running, sound_server

RATE = 48000
TARGETS_MS = {"pipewire": 30, "pulseaudio": 50}
MAX_MISREPORT_MS = 5
# What is recorded: a source and its channels.
POINTS = {"input": ("mic.monitor", 2), "output": ("spk.monitor", 2), "virtual mic": ("unbraid_1", 1)}
# What a call asks of the server. It is more than unbraid does, so that the recorders do not shorten the cycle for it.
RECORDER_MS = 20
# The start, in which the recorders and the outputs begin, in seconds.
START_S = 3
# The frames in one reading of the delay, and the least height of its correlation peak over the rest.
WINDOW = RATE // 2
LEAST_PEAK = 12
# The least jump that is a loss, in frames: half of the shortest cycle.
LEAST_JUMP = 64
# How often each core is looked at, and the shortest halt of one that is counted, in seconds.
WATCH_S, LEAST_HALT_S = 0.002, 0.008
# With --stalls, the process is stopped so long and so often, in this span of the run; all in seconds.
STALL_S, STALL_INTERVAL_S, STALL_SPAN_S = 0.03, 0.25, (6, 16)


@dataclass
class Recording:
    """The first channel of a source, and when its frames came."""

    channels: int
    data: bytearray = field(default_factory=bytearray)
    arrivals: list[tuple[float, int]] = field(default_factory=list)

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        self.arrivals.append((time.monotonic(), len(self.data) // (4 * self.channels)))

    def finish(self) -> None:
        self.times, self.ends = np.array(self.arrivals).T
        self.samples = np.frombuffer(self.data, "<f4", int(self.ends[-1]) * self.channels)[:: self.channels]

    def origin(self, moment: float) -> float:
        """The time of frame 0, by the earliest arrival near `moment`. Frames can be late, but never early."""
        first, last = (np.searchsorted(self.times, at) for at in [moment, moment + 2 * WINDOW / RATE])
        return float(np.min(self.times[first:last] - self.ends[first:last] / RATE))

    def frame(self, moment: float) -> int:
        return round((moment - self.origin(moment)) * RATE)

    def silence(self, start: float, end: float) -> int:
        """The frames between two moments that are in runs of zeros."""
        silent = self.samples[self.frame(start) : self.frame(end)] == 0
        return int(np.sum(silent[1:] & silent[:-1]))


def lag(early: np.ndarray, late: np.ndarray) -> int | None:
    """The frames by which `late` lags, by the phase transform (Knapp and Carter 1976). None if there is no clear peak."""
    size = len(late)
    cross = np.fft.rfft(late) * np.fft.rfft(early * np.hanning(len(early)), size).conj()
    correlation = np.fft.irfft(cross / (np.abs(cross) + 1e-20), size)[: size - len(early)]
    return int(correlation.argmax()) if correlation.max() > LEAST_PEAK * correlation.std() else None


def follow(source: Recording, heard: Recording, start: float, end: float) -> tuple[np.ndarray, np.ndarray, int]:
    """The moments at which the delay could be read, the delay in ms at each, and the frames that were lost."""
    readings = []
    for moment in np.arange(start, end, WINDOW / RATE):
        first, second = source.frame(moment), heard.frame(moment)
        found = lag(source.samples[first:][:WINDOW], heard.samples[second:][: 2 * WINDOW])
        if found is not None:
            readings.append((moment - start, 1000 * found / RATE, second + found - first))
    if len(readings) < (end - start) * RATE / WINDOW / 2:
        sys.exit("the input was not found in what came out")
    moments, delays, offsets = np.array(readings).T
    jumps = np.abs(np.diff(offsets))
    return moments, delays, heard.silence(start, end) + int(jumps[jumps >= LEAST_JUMP].sum())


def watch_core(core: int, seconds: float) -> list[tuple[float, float]]:
    """When a core kept even the highest priority waiting, and for how long: a virtual machine's host does that."""
    os.sched_setaffinity(0, [core])
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(os.sched_get_priority_max(os.SCHED_FIFO)))
    except PermissionError:
        return []
    halts, last = [], time.monotonic()
    end = last + seconds
    while last < end:
        time.sleep(WATCH_S)
        now = time.monotonic()
        if now - last - WATCH_S > LEAST_HALT_S:
            halts.append((last, now - last - WATCH_S))
        last = now
    return halts


def stall(live: subprocess.Popen[bytes]) -> None:
    time.sleep(STALL_SPAN_S[0])
    for _ in np.arange(*STALL_SPAN_S, STALL_INTERVAL_S):
        live.send_signal(signal.SIGSTOP)
        time.sleep(STALL_S)
        live.send_signal(signal.SIGCONT)
        time.sleep(STALL_INTERVAL_S - STALL_S)


def listen(recorders: dict[str, subprocess.Popen[bytes]], seconds: float) -> tuple[dict[str, Recording], float]:
    """Gives the recordings, and the time at which they began."""
    recordings, selector = {name: Recording(POINTS[name][1]) for name in recorders}, selectors.DefaultSelector()
    for name, recorder in recorders.items():
        assert recorder.stdout
        selector.register(recorder.stdout, selectors.EVENT_READ, recordings[name])
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    began = time.monotonic()
    while time.monotonic() < began + seconds:
        for key, _ in selector.select(1):
            key.data.add(os.read(key.fd, 1 << 16) or sys.exit("a recorder ended"))
    os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
    for recording in recordings.values():
        recording.finish()
    return recordings, began


def run(args: argparse.Namespace, server: str, mixture: np.ndarray) -> tuple[dict[str, Recording], float, list[Any]]:
    """Gives the recordings, the time at which they began, and the run's status lines."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        environment = stack.enter_context(sound_server(server, home, RATE, 2))

        def start(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
            return stack.enter_context(running(command, env=environment, **options))

        if args.cycle:
            setting = ["pw-metadata", "-n", "settings", "0", "clock.min-quantum", str(args.cycle)]
            subprocess.run(setting, env=environment, check=True, stdout=subprocess.DEVNULL)
        seconds, status = 60 * args.minutes + START_S + 2, home / "status"
        np.resize(mixture.astype("<f4"), (round((seconds + 10) * RATE), 2)).tofile(home / "talk")
        start([*pacat("playback", "mic", RATE, 2, 1000), str(home / "talk")])
        for _ in range(args.busy):
            start([sys.executable, "-c", "while True: pass"])
        devices = ["--input=pulse:mic.monitor", "--output=pulse:spk", "--virtual-mic"]
        command = [args.binary, "live", *devices, "--status-json", "--quiet", *args.extra.split()]
        live = start(command, stdout=stack.enter_context(status.open("w")))
        while not status.stat().st_size:
            if live.poll() is not None:
                sys.exit("unbraid live did not start")
            time.sleep(0.05)
        recorders = {
            name: start(pacat("record", source, RATE, channels, RECORDER_MS), stdout=subprocess.PIPE)
            for name, (source, channels) in POINTS.items()
        }
        if args.stalls:
            threading.Thread(target=stall, args=[live], daemon=True).start()
        recordings, began = listen(recorders, seconds)
        lines = [json.loads(line) for line in status.read_text().splitlines()[:-1]]
        return recordings, began, [line for line in lines if line["seconds"] > START_S]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("--shared", type=Path, default=Path(__file__).resolve().parents[2] / "shared")
    parser.add_argument("--only", choices=TARGETS_MS, help="one server; its programs are taken from PATH")
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--busy", type=int, default=1, help="the cores to keep busy")
    parser.add_argument("--stalls", action="store_true", help="stop the process again and again for 10 s")
    parser.add_argument("--cycle", type=int, help="PipeWire's shortest cycle in frames; a virtual machine has 1024")
    parser.add_argument("--extra", default="", help="more options for `live`")
    args = parser.parse_args()
    sys.path.insert(0, str(args.shared / "eval"))
    scenes = __import__("scenes")
    spec = next(spec for spec in scenes.read_specs(args.shared / "eval/scenes.toml") if spec["name"] == "small-room")
    mixture = scenes.build(spec | {"rate": RATE}, args.shared / "data").mixture

    missed = False
    for server in [args.only] if args.only else TARGETS_MS:
        cores = os.sched_getaffinity(0)
        with ProcessPoolExecutor(len(cores)) as pool:
            watchers = [pool.submit(watch_core, core, 60 * args.minutes + 4 * START_S) for core in cores]
            recordings, began, lines = run(args, server, mixture)
            start, end = began + START_S, began + START_S + 60 * args.minutes
            halts = [length for watcher in watchers for at, length in watcher.result() if start < at < end]
        lost, granted = lines[-1]["lost_frames"] - lines[0]["lost_frames"], lines[-1]["devices"]["input"]["realtime"]
        print(
            f"{server}, {args.minutes:g} min, {'real-time' if granted else 'ordinary'} priority: {lost} reported lost"
        )
        longest = 1000 * max(halts, default=0)
        print(
            f"  the machine halted a core {len(halts)} times, for up to {longest:.0f} ms; load {os.getloadavg()[1]:.1f}"
        )
        print(f"  the server itself lost {recordings['input'].silence(start, end)} frames of the input's recording")
        for name, key in [("output", "delay"), ("virtual mic", "virtual_mic_delay")]:
            moments, delays, lost = follow(recordings["input"], recordings[name], start, end)
            reported = np.median([line["devices"][key]["total_ms"] for line in lines])
            low, median, high = np.percentile(delays, [1, 50, 99])
            print(f"  {name:12}{median:5.1f} ms ({low:.1f} to {high:.1f}), reported {reported:.1f}; {lost} frames lost")
            if args.stalls:
                before, after = np.median(delays[moments < STALL_SPAN_S[0] - START_S - 1]), np.median(delays[-10:])
                print(f"  {'':12}{before:5.1f} ms before the stalls, {high:.1f} at most, {after:.1f} at the end")
                missed |= not after - 1 < before < high - 5
            else:
                missed |= high > TARGETS_MS[server] or abs(reported - median) > MAX_MISREPORT_MS or lost > 0
    sys.exit(int(missed))


if __name__ == "__main__":
    main()

"""The CLAP bundle, in a host built on clack-host. In these builds, an allocation in a real-time callback aborts it."""

import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal
from support import BUILT, RATE, command

DELAY = RATE // 100


class Host:
    """One instance of the plugin. `clap-host/src/main.rs` has the lines that it takes."""

    def __init__(self, folder):
        arguments = [BUILT / "unbraid-clap-host", Path(os.environ["UNBRAID_BUNDLES"]) / "Unbraid.clap"]
        self.process = subprocess.Popen(arguments, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.file = folder / "file"

    def do(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"the host died at {words}"
        return int(answer)

    def activate(self, mode, channels=2, rate=RATE, block=256):
        return self.do("activate", channels, rate, block, mode)

    def play(self, samples, *position):
        samples.T.astype("float32").tofile(self.file)
        self.do("play", self.file.name, *position)
        return np.fromfile(self.file, "float32").reshape(samples.shape[::-1]).T

    def aligned(self, samples, *position, delay=DELAY):
        return self.play(np.pad(samples, ((0, delay), (0, 0))), *position)[delay:]

    def save(self):
        self.do("save", self.file.name)
        return self.file.read_bytes()

    def load(self, project):
        self.file.write_bytes(project)
        self.do("load", self.file.name)

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.process.communicate()
        assert kind or self.process.returncode == 0


@pytest.fixture
def host(tmp_path):
    with Host(tmp_path) as host:
        yield host


@pytest.fixture(scope="module")
def project(room, tmp_path_factory):
    """What a host saves after the room has been rendered."""
    with Host(tmp_path_factory.mktemp("project")) as host:
        host.activate("offline")
        host.play(room.mixture, 0)
        return host.save()


def opened(host, project, mode, **activation):
    host.load(project)
    host.do("set", "Freeze", "on")
    return host.activate(mode, **activation)


def test_a_render_of_a_podcast_equals_the_command(host, podcast):
    assert host.activate("offline", podcast.mixture.shape[1], block=1000) == DELAY
    tracks = host.aligned(podcast.mixture, 0)
    assert_array_equal(tracks[:-DELAY], command("stream", podcast.mixture)[:-DELAY])
    assert podcast.gain_db(tracks[25 * RATE :], 25 * RATE) > 10


def test_the_amount_is_that_of_the_command(host, room):
    host.do("set", "Amount", "9")
    host.activate("offline", block=37)
    assert_array_equal(host.play(room.mixture, 0)[DELAY:], command("stream", room.mixture, "--amount", 9)[:-DELAY])


def test_dereverb_is_that_of_the_command_and_is_kept_in_the_project(host, hall, tmp_path):
    expected = command("stream", hall, "--dereverb")
    assert not np.array_equal(expected, command("stream", hall))
    host.do("set", "Dereverb", "on")
    host.activate("offline")
    assert_array_equal(host.play(hall, 0)[DELAY:], expected[:-DELAY])

    host.do("set", "Freeze", "on")
    host.play(hall[:1])
    project, start = host.save(), hall[: 2 * RATE]
    host.activate("offline")
    with Host(tmp_path) as other:
        other.activate("realtime")
        other.load(project)
        assert_array_equal(other.play(start, 0), tracks := host.play(start, 0))
        other.activate("offline", rate=2 * RATE)
        doubled = other.play(signal.resample_poly(start, 2, 1), 0)
        assert np.std(signal.resample_poly(doubled, 1, 2) - tracks) < 0.2 * np.std(tracks)


@pytest.mark.parametrize("channels", range(2, 9))
def test_each_layout_starts_by_passing_its_microphones_with_the_latency_that_it_reports(host, channels):
    microphones = np.random.default_rng(0).uniform(-0.5, 0.5, (2000, channels))
    delay = host.activate("realtime", channels, 44_100)
    assert delay == 441
    assert_allclose(host.aligned(microphones, 0, delay=delay), microphones, atol=1e-6)


def test_it_learns_on_its_own_thread_in_real_time(host, room):
    host.activate("realtime")
    for _ in range(8):
        tracks = []
        for piece in np.split(room.mixture, 48):
            tracks.append(host.play(piece))
            time.sleep(0.05)
        if room.gain_db(np.concatenate(tracks)[8 * RATE + DELAY :], 8 * RATE) > 8:
            return
    pytest.fail("it learnt nothing")


@pytest.mark.parametrize("is_active", [False, True])
def test_a_reopened_project_is_separated_from_the_first_sample(host, room, project, is_active):
    if is_active:
        host.activate("realtime")
    host.load(project)
    if not is_active:
        host.activate("realtime")
    assert room.gain_db(host.aligned(room.mixture[: 2 * RATE], 0)) > 8


@pytest.mark.parametrize(("up", "down"), [(3, 1), (441, 160)])
def test_what_was_learnt_survives_a_change_of_rate_and_of_channels(host, room, project, up, down):
    opened(host, project, "realtime")
    host.activate("realtime", channels=4)
    delay = host.activate("realtime", rate=RATE * up // down, block=64)
    tracks = host.aligned(signal.resample_poly(room.mixture[: 3 * RATE], up, down), 0, delay=delay)
    assert room.gain_db(signal.resample_poly(tracks, down, up)) > 8


def test_a_loop_and_seeks_do_not_spoil_what_was_learnt(host, room, project):
    host.load(project)
    host.activate("offline")
    for start in [2 * RATE] * 30 + list(np.random.default_rng(0).integers(11 * RATE, size=20)):
        host.play(room.mixture[start : start + RATE * 3 // 4], start)
    host.do("set", "Freeze", "on")
    host.do("reset")
    assert room.gain_db(host.aligned(room.mixture, 0)) > 8


@pytest.mark.parametrize(
    "event",
    [
        "seek",
        "reset",
        "activate 2 16000 100 realtime",
        "set Bypass on",
        "set Amount 0",
        "set Relearn on",
        "set Dereverb on",
    ],
)
def test_nothing_clicks(host, project, event):
    # The hum is cut at its crest, and after a jump goes on from its trough.
    hum = 0.5 * np.cos(2 * np.pi * 200 * np.arange(RATE) / RATE)[:, None] * [1, -0.7]
    opened(host, project, "realtime")
    before = host.play(hum, 0)
    if event != "seek":
        host.do(*event.split())
    after = host.play(hum, RATE) if event.startswith("set") else host.play(-hum, 5 * RATE)
    steady = before[RATE // 2 :]
    assert abs(before[-1]).max() > 0.1

    def steepest(samples):
        return abs(np.diff(samples, axis=0)).max()

    assert steepest(np.concatenate([steady, after])) < 1.5 * max(steepest(steady), steepest(hum))


def test_bypass_gives_the_microphones_with_the_same_latency(host, room, project):
    opened(host, project, "realtime")
    host.do("set", "Bypass", "on")
    assert_array_equal(host.aligned(room.mixture[: 2 * RATE], 0), room.mixture[: 2 * RATE])


def test_freeze_keeps_the_filter_and_relearn_drops_what_was_heard(tmp_path, room):
    def state_after(*switch):
        with Host(tmp_path) as host:
            host.activate("offline")
            host.play(room.mixture[: 7 * RATE], 0)
            learnt = filter_in(host.save())
            if switch:
                host.do("set", *switch)
            host.play(room.mixture[7 * RATE : 8 * RATE], 7 * RATE)
            return learnt, filter_in(host.save())

    (learnt, frozen), (_, going_on), (_, anew) = (
        state_after("Freeze", "on"),
        state_after(),
        state_after("Relearn", "on"),
    )
    assert learnt == frozen != going_on != anew


def filter_in(project):
    return max(project.split(b'"'), key=len)


def test_a_damaged_project_and_wild_samples_do_no_harm(host, room, project):
    saved = filter_in(project)
    host.load(project.replace(saved, saved[:400] + saved[400:800][::-1] + saved[800:]))
    host.activate("realtime")
    assert_array_equal(host.aligned(room.mixture[:RATE], 0), room.mixture[:RATE])
    assert np.isfinite(host.play(np.tile([[np.nan, np.inf], [3e38, -3e38]], (500, 1)), 10**12)).all()

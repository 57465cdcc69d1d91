"""`unbraid.separate`."""

import multiprocessing
import pickle
import subprocess
import sys

import numpy as np
import pytest
import unbraid
from numpy.testing import assert_array_equal
from support import RATE, command


@pytest.fixture(scope="module")
def result(room):
    return unbraid.separate(room.mixture, RATE)


def test_a_podcast_gets_the_samples_and_the_turns_of_the_command(podcast, tmp_path):
    result = unbraid.separate(podcast.mixture, RATE)
    assert_array_equal(result.sources, command("separate", podcast.mixture, "--turns", tmp_path / "turns.rttm"))
    assert podcast.gain_db(result.sources) > 10
    written = np.loadtxt(tmp_path / "turns.rttm", usecols=(3, 4))
    assert len(written) > 5
    np.testing.assert_allclose([(turn.start, turn.end - turn.start) for turn in result.turns], written, atol=2e-3)
    assert all(track.after_db < track.before_db - 5 for track in result.bleed)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"amount": 9, "duck": True, "start": 1, "end": 7}, "--amount 9 --duck --from 1 --to 7"),
        ({"channels": [1, 0], "sources": 1, "linear": True, "end": 6}, "--channels 2,1 --sources 1 --linear --to 6"),
        ({"method": "fastica", "contrast": "cubic"}, "--method fastica --contrast cubic"),
    ],
)
def test_options_are_those_of_the_command(room, options, words):
    sources = unbraid.separate(room.mixture, RATE, **options).sources
    assert_array_equal(sources, command("separate", room.mixture, *words.split()))


def test_one_microphone_is_dereverberated(hall):
    sources = unbraid.separate(hall[:, 0], RATE, dereverb=True).sources
    assert_array_equal(sources, command("separate", hall[:, 0], "--dereverb"))
    assert sources.std() < 0.95 * hall[:, 0].std()


def test_the_echo_of_the_playback_goes(call):
    sources = unbraid.separate(call.mixture, RATE, playback=[0]).sources
    assert_array_equal(sources, command("separate", call.mixture, "--playback", 1))
    assert call.gain_db(sources) > 10


def test_a_geometry_gives_the_directions_and_an_order(room):
    # Two plane waves, which reach the second microphone 3 frames sooner and 2 frames later than the first.
    first, second = room.images[0, :, 0], room.images[1, :, 1]
    x = np.transpose([first + second, np.roll(first, -3) + np.roll(second, 2)])
    azimuths = np.degrees(np.arccos(np.array([3, -2]) * 343 / RATE / 0.1))
    for geometry, order in [("pair:0.1", [0, 1]), (np.array([[0, 0, 1], [0.1, 0, 1]]), [1, 0])]:
        found = unbraid.separate(x, RATE, geometry=geometry, towards=azimuths[order[0]]).directions
        np.testing.assert_allclose([direction.azimuth_deg for direction in found], azimuths[order], atol=5)


def test_devices_are_brought_into_step(room):
    devices = [room.mixture[:, 0], room.mixture[RATE // 2 :, 1]]
    result = unbraid.separate(devices, RATE)
    assert_array_equal(result.sources, command("separate", devices))
    assert len(result.sources) >= len(room.mixture) and "x[1] was placed 0.5" in " ".join(result.notes)


def test_the_filter_passes_to_the_command_and_back(room, result, tmp_path):
    result.filter.save(tmp_path / "ours.unbraid")
    words = ["--filter", tmp_path / "ours.unbraid", "--freeze", "--save-filter", tmp_path / "theirs.unbraid"]
    expected = command("separate", room.mixture, *words)
    frozen = unbraid.separate(room.mixture, RATE, filter=tmp_path / "theirs.unbraid", freeze=True)
    assert_array_equal(frozen.sources, expected)
    assert room.gain_db(expected) > 8
    assert pickle.loads(pickle.dumps(result)).filter == unbraid.Filter.load(tmp_path / "ours.unbraid")
    assert result.filter.impulse_responses().shape[:2] == (2, 2)


def test_every_type_and_order_gives_the_same_samples(room):
    pcm = (room.mixture[: 3 * RATE] / abs(room.mixture).max() * 127).astype("int8")
    floats = pcm / 128
    expected = unbraid.separate(floats.astype("float32"), RATE, method="jade").sources
    unaligned = np.frombuffer(b"." + floats.astype("float32").tobytes(), "float32", offset=1).reshape(-1, 2)
    integers = [pcm, (pcm.astype(int) + 128).astype("uint8"), pcm.astype(">i2") * 256, pcm.astype("int32") << 24]
    orders = [np.asfortranarray(floats), floats[::-1].copy()[::-1], floats.repeat(2, 1)[:, ::2], floats.tolist()]
    for x in [floats, floats.astype(">f4"), unaligned, *integers, *orders]:
        assert_array_equal(unbraid.separate(x, float(RATE), method="jade").sources, expected)


@pytest.mark.parametrize(
    ("x", "options", "kind", "words"),
    [
        (np.zeros((2, 999)), {}, ValueError, r"looks like \(channels, frames\)"),
        (np.zeros(999), {}, ValueError, "2 to 16 channels"),
        (np.zeros((9, 9, 2)), {}, ValueError, r"shape \(frames, channels\)"),
        (np.zeros((999, 2), "int64"), {}, TypeError, "integer PCM"),
        (np.zeros((999, 2), complex), {}, TypeError, "must be floats"),
        ("take.wav", {}, ValueError, r"shape \(frames, channels\)"),
        (None, {"rate": 100}, ValueError, "resample"),
        (None, {"rate": 0}, ValueError, "resample"),
        (None, {"rate": [8000, 8000]}, ValueError, "2 rates for 1 arrays"),
        (None, {"sorces": 2}, TypeError, "no option"),
        (None, {"sources": -1}, ValueError, "sources cannot be -1"),
        (None, {"sources": "two"}, TypeError, "sources cannot be"),
        (None, {"method": "magic"}, ValueError, "fastica"),
        (None, {"method": "jade", "step": 0.1}, ValueError, "has no step"),
        (None, {"channels": [0, 2]}, ValueError, "from 0 to 1"),
        (None, {"amount": float("nan")}, ValueError, "0 or more"),
        (None, {"start": 5}, ValueError, "end"),
        (None, {"start": float("nan")}, ValueError, "."),
        (None, {"geometry": "ring:4:0.1"}, ValueError, "geometry has 4 microphones"),
        (None, {"geometry": [[0, 0], [1, 0]]}, ValueError, "geometry cannot be"),
        (None, {"towards": 90}, ValueError, "needs the geometry"),
        (None, {"freeze": True}, ValueError, "give filter too"),
        (None, {"filter": "absent.unbraid"}, FileNotFoundError, "absent.unbraid"),
        (None, {"filter": __file__}, ValueError, "cannot use the filter"),
    ],
)
def test_a_wrong_call_is_an_exception_that_names_the_cause(x, options, kind, words):
    with pytest.raises(kind, match=words):
        unbraid.separate(np.zeros((999, 2)) if x is None else x, **{"rate": RATE, **options})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("frames", [0, 1, 4000])
@pytest.mark.parametrize("value", [0.0, np.nan, np.inf, 1e300])
def test_hopeless_input_gives_finite_tracks(frames, value):
    sources = unbraid.separate(np.full((frames, 2), value), RATE).sources
    assert sources.shape == (frames, 2) and np.isfinite(sources).all()


def test_a_dead_microphone_is_a_warning(room):
    with pytest.warns(UserWarning, match="channel 2"):
        unbraid.separate(room.mixture[: 4 * RATE] * [1, 0], RATE)


def track_count(x):
    return unbraid.separate(x, RATE).sources.shape[1]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_it_runs_in_a_process_that_forks_after_a_run(room, result):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(track_count, [room.mixture[: 2 * RATE]]).get(120) == 2


@pytest.mark.parametrize(
    "call",
    [
        "unbraid.separate(x, 8000)",
        "unbraid.Stream(8, 8000).process(x)",
        "unbraid.ICA(tol=1e-300, max_iter=10**9).fit(x[:50_000])",
    ],
)
def test_other_threads_run_meanwhile_and_ctrl_c_stops_it(call):
    # The signal comes from a Python thread, which gets no turn unless the call releases the GIL.
    program = f"""
import os, signal, sys, threading, numpy, unbraid
signal.signal(signal.SIGINT, signal.default_int_handler)
x = numpy.random.default_rng(0).standard_normal((8_000_000, 8), "float32")
unbraid.ICA
sys.setswitchinterval(1000)
threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    {call}
except KeyboardInterrupt:
    print("stopped")
"""
    assert subprocess.check_output([sys.executable, "-c", program], timeout=100) == b"stopped\n"

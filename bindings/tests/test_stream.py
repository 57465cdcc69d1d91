"""`unbraid.Stream`."""

import numpy as np
import pytest
import unbraid
from numpy.testing import assert_array_equal
from support import RATE, command


def aligned(stream, blocks):
    outputs = [stream.process(block) for block in blocks]
    assert [len(output) for output in outputs] == [len(block) for block in blocks]
    return np.concatenate([*outputs, stream.finish()])[stream.delay_frames :]


def test_blocks_of_any_size_give_the_samples_of_the_command(room, streamed):
    cuts = np.cumsum(np.random.default_rng(0).choice([0, 1, 2, 37, 160, 1024, 20_000], 60))
    stream = unbraid.Stream(2, RATE)
    assert (stream.delay_frames, stream.sources, stream.status["state"]) == (160, 2, "listening")
    assert_array_equal(aligned(stream, np.split(room.mixture, cuts)), streamed)
    assert room.gain_db(streamed[8 * RATE :], 8 * RATE) > 8
    assert (stream.status["model"], stream.status["seconds"]) == ("fir", 12)
    assert {turn.track for turn in stream.take_turns()} == {0, 1} and not stream.take_turns()
    with pytest.raises(ValueError, match="has finished"):
        stream.process(room.mixture)


def test_options_and_saved_filters_are_those_of_the_command(room, tmp_path):
    stream, path = unbraid.Stream(2, RATE, latency=20, amount=12, duck=True), tmp_path / "room.unbraid"
    expected = command("stream", room.mixture, "--latency", 20, "--amount", 12, "--duck", "--save-filter", path)
    assert_array_equal(aligned(stream, [room.mixture]), expected)
    assert bytes(stream.filter) == path.read_bytes()

    frozen = unbraid.Stream(2, RATE, filter=stream.filter, freeze=True)
    assert room.gain_db(aligned(frozen, [room.mixture[: 2 * RATE]])) > 8
    assert frozen.delay_frames == 320 and frozen.filter == stream.filter
    for channels, rate, options in [(3, RATE, {}), (2, 48_000, {}), (2, RATE, {"latency": 5})]:
        with pytest.raises(ValueError, match="cannot use the filter"):
            unbraid.Stream(channels, rate, filter=path, **options)


def test_playback_and_dereverb_are_those_of_the_command(call):
    stream = unbraid.Stream(2, RATE, playback=[0], dereverb=True)
    tracks = aligned(stream, np.array_split(call.mixture, 7))
    assert_array_equal(tracks, command("stream", call.mixture, "--playback", 1, "--dereverb"))
    assert stream.sources == 1 and stream.status["echo"]


def test_a_wrong_block_is_refused_and_the_stream_goes_on():
    stream = unbraid.Stream(2, RATE)
    with pytest.raises(ValueError, match=r"looks like \(channels, frames\)"):
        stream.process(np.zeros((2, 160)))
    with pytest.raises(ValueError, match="has 3 channels, and needs 2"):
        stream.process(np.zeros((160, 3)))
    assert_array_equal(aligned(stream, [np.int16([[16384, -8192]])]), [[0.5, -0.25]])


@pytest.mark.parametrize(("channels", "rate"), [(0, RATE), (1, RATE), (17, RATE), (-2, RATE), (2, 0), (2, 44_100.5)])
def test_impossible_settings_are_refused(channels, rate):
    with pytest.raises(ValueError, match="channels|rate"):
        unbraid.Stream(channels, rate)

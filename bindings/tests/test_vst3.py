"""The VST3 bundle, in Spotify's pedalboard, which takes the reported latency out of what it returns."""

import os

import numpy as np
import pedalboard
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import RATE, command

DELAY = RATE // 100


def load():
    return pedalboard.load_plugin(os.environ["UNBRAID_BUNDLES"] + "/Unbraid.vst3")


def render(plugin, samples, rate=RATE, block=512):
    return plugin(np.ascontiguousarray(samples.T, "float32"), rate, buffer_size=block).T


def test_a_render_of_a_podcast_equals_the_command(podcast):
    plugin = load()
    tracks = render(plugin, podcast.mixture)
    assert plugin.reported_latency_samples == DELAY
    assert_array_equal(tracks[:-DELAY], command("stream", podcast.mixture)[:-DELAY])
    assert podcast.gain_db(tracks[25 * RATE :], 25 * RATE) > 10


@pytest.mark.parametrize("channels", range(2, 9))
def test_each_layout_starts_by_passing_its_microphones(channels):
    microphones = np.random.default_rng(0).uniform(-0.5, 0.5, (2000, channels))
    assert_allclose(render(load(), microphones, 48_000), microphones, atol=1e-6)


def test_the_project_keeps_what_was_learnt_and_the_parameters(room, streamed):
    first, second, start = load(), load(), room.mixture[: 2 * RATE]
    assert {"amount", "freeze", "relearn", "dereverb", "bypass"} <= set(first.parameters)
    assert_array_equal(render(first, room.mixture, block=100)[:-DELAY], streamed[:-DELAY])
    first.freeze = True
    render(first, start)
    second.raw_state = first.raw_state
    tracks = render(second, start)
    assert second.freeze and room.gain_db(tracks) > 8
    assert_array_equal(render(second, start, block=77), tracks)
    second.bypass = True
    assert_array_equal(render(second, start), start)

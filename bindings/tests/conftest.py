"""The scenes, and what the command makes of them. `.ci/bindings` installs the wheel and the bundles, and runs these."""

import sys

import numpy as np
import pytest
import soundfile
from scipy import signal
from support import CHECKOUT, RATE, Scene, command, run


@pytest.fixture(scope="session")
def room(tmp_path_factory):
    """Two talkers at once, for 12 s, on two microphones."""
    folder = tmp_path_factory.mktemp("room")
    for name in ("john", "ljspeech"):
        voice = soundfile.read(CHECKOUT / f"cli/demo/{name}.flac", 12 * RATE)[0]
        soundfile.write(folder / f"{name}.wav", voice, RATE)
    run("mix", "john.wav", "ljspeech.wav", "--room", 2, "-o", "mix.wav", "--truth", "truth", cwd=folder)
    images = [soundfile.read(path)[0] for path in sorted((folder / "truth").iterdir())]
    return Scene(soundfile.read(folder / "mix.wav", dtype="float32")[0], np.array(images))


@pytest.fixture(scope="session")
def hall(room):
    """The room's microphones, with a long reverberation."""
    decay = 0.01 * np.exp(-np.arange(RATE) / (0.12 * RATE))[:, None]
    tails = np.random.default_rng(0).standard_normal((2, RATE, 2)) * decay
    late = sum(signal.oaconvolve(images, tail, axes=0) for images, tail in zip(room.images, tails, strict=True))
    return np.float32(room.mixture + 4 * late[: len(room.mixture)]) / 4


@pytest.fixture(scope="session")
def call(room):
    """What a loudspeaker plays, and then a microphone that hears it and a talker."""
    playback = soundfile.read(CHECKOUT / "cli/demo/john.flac", 12 * RATE)[0]
    talker = room.images[1, :, 1:]
    heard = talker[:, 0] + 0.6 * np.pad(playback, (800, 0))[: len(playback)]
    return Scene(np.float32([playback, heard]).T, talker[None])


@pytest.fixture(scope="session")
def podcast():
    """One of the survey's scenes: a minute of talkers in turns, each at a microphone."""
    shared = CHECKOUT.parent / "shared"
    sys.path.insert(0, str(shared / "eval"))
    scene = pytest.importorskip("draws", reason="needs the shared scorer").build("podcast", 3, shared / "data")
    return Scene(scene.mixture.astype("float32"), scene.images)


@pytest.fixture(scope="session")
def streamed(room):
    """The room's tracks from `unbraid stream`."""
    return command("stream", room.mixture)

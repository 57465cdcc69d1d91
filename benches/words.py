#!/usr/bin/env python3
"""Whisper's word error rate per talker on the shared scorer's random scenes: microphones, `--linear` and the default.

The scenes have no transcripts, so a talker's words are those that Whisper hears in that talker's clean image. Each
talker is then heard on the track, or the microphone, that the scorer matches with them. Another's words in it are
errors, so a rate can pass 100%. A stream counts from when everyone has had a turn.

Needs the scorer's packages, and faster-whisper, jiwer, transformers and torch. Exits 1 if the default has more than
60% of the errors of `--linear`, on the scenes that both take.
"""

import argparse
import os
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import Any

import ctranslate2
import jiwer
import numpy as np
from faster_whisper import WhisperModel

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "unbraid-whisper"
RUNS = {"--linear": ["--linear"], "default": []}
SHARE_OF_LINEAR = 0.6
PLAIN = jiwer.Compose([jiwer.ToLowerCase(), jiwer.SubstituteRegexes({"-": " "}), jiwer.RemovePunctuation()])


def load(name: str) -> WhisperModel:
    """A model from Hugging Face or a folder, converted for CTranslate2 on first use."""
    folder = CACHE / name.strip("/").replace("/", "--")
    if not (folder / "model.bin").exists():
        converter = ctranslate2.converters.TransformersConverter(name, copy_files=["tokenizer.json"])
        converter.convert(str(folder), quantization="int8", force=True)
    ctranslate2.set_random_seed(0)
    return WhisperModel(str(folder), device="cpu", compute_type="int8")


def words(model: WhisperModel, audio: np.ndarray) -> list[str]:
    """What is said in mono audio at 16 kHz. Long silences are left out, since Whisper makes up words for them."""
    audio = (0.5 * audio / max(np.abs(audio).max(), 1e-9)).astype("f4")
    segments, _ = model.transcribe(audio, language="en", beam_size=1, vad_filter=True, condition_on_previous_text=False)
    return PLAIN(" ".join(segment.text for segment in segments)).split()


def errors(said: list[str], heard: list[str]) -> int:
    if not said or not heard:
        return len(said) + len(heard)
    found = jiwer.process_words(" ".join(said), " ".join(heard))
    return found.substitutions + found.deletions + found.insertions


def tally(model: WhisperModel, command: list[str], scene: Any, span: slice) -> Counter[str]:
    """The scene's words, and the errors under each condition that takes it."""
    metrics, score = import_module("metrics"), import_module("score")
    talkers, microphones = len(scene.images), scene.mixture.shape[1]
    power = scene.images[:, span].var(1)
    best = (power / scene.mixture[span].var(0)).argmax(1)
    said = [words(model, image[span, microphone]) for image, microphone in zip(scene.images, best, strict=True)]

    tracks = {"microphones": scene.mixture[span][:, best]}
    for name, options in RUNS.items():
        if talkers <= microphones or name == "default":
            output, _ = score.run([*command, *options], scene.mixture, scene.rate, max(talkers, microphones))
            tracks[name] = output[span][:, metrics.gain(scene, output, span).outputs]
    counts = Counter(words=sum(map(len, said)))
    for name, audio in tracks.items():
        counts[name] = sum(errors(truth, words(model, track)) for truth, track in zip(said, audio.T, strict=True))
    return counts


def show(label: str, counts: Counter[str]) -> None:
    rates = (f"{counts[name] / counts['words']:.0%}" if name in counts else "-" for name in ("microphones", *RUNS))
    print(f"{label:14}{counts['words']:7}", *(f"{rate:>12}" for rate in rates), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("mode", nargs="?", default="stream", choices=["stream", "separate"])
    parser.add_argument("--only", nargs="+", default=["podcast", "table", "crowd"], metavar="FAMILY")
    parser.add_argument("--scenes", type=int, default=4, help="how many of each family")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--each", action="store_true", help="a line per scene")
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[2] / "shared", help="scorer and data")
    args = parser.parse_args()
    sys.path.insert(0, str(args.shared / "eval"))
    draws, model = import_module("draws"), load(args.model)

    print(f"{'':14}{'words':>7}", *(f"{name:>12}" for name in ("microphones", *RUNS)))
    both: Counter[str] = Counter()
    for family in args.only:
        total: Counter[str] = Counter()
        for seed in range(args.first_seed, args.first_seed + args.scenes):
            scene = draws.build(family, seed, args.shared / "data")
            span = slice(scene.settled if args.mode == "stream" else 0, None)
            counts = tally(model, [args.binary, args.mode], scene, span)
            total.update(counts)
            both.update(counts if "--linear" in counts else {})
            if args.each:
                show(f"  {scene.name}", counts)
        show(family, total)
    if both:
        share = both["default"] / max(both["--linear"], 1)
        print(f"the default has {share:.0%} of the errors of --linear")
        sys.exit(share > SHARE_OF_LINEAR)


if __name__ == "__main__":
    main()

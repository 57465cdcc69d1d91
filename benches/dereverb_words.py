#!/usr/bin/env python3
"""Whisper's word error rate with and without `--dereverb`, on the scenes of dereverb.py.

A talker's words are those that Whisper hears in the dry voice. Streams count from 10 s on. Needs the packages of
dereverb.py and of words.py. Exits 1 unless `--dereverb` lowers the errors of both commands on every kind of scene.
"""

import sys
from collections import Counter
from itertools import product

from dereverb import KINDS, SETTLED, build, match
from measured import arguments, show, unbraid
from words import errors, load, words

SPANS = {"separate": slice(None), "stream": SETTLED}


def main() -> None:
    args, model, is_short = arguments(__doc__, ["mono", "two"]), load("openai/whisper-base"), False
    for kind, (command, span) in product(args.only, SPANS.items()):
        (talkers, microphones), counts = KINDS[kind], Counter[str]()
        for seed in args.seeds:
            scene = build(kind, seed, args.seconds)
            said = [words(model, voice[span]) for voice in scene.dry]
            counts["words"] += sum(map(len, said))
            for name, options in ("without", []), ("with", ["--dereverb"]):
                tracks = scene.mixture
                if options or microphones > 1:
                    tracks = unbraid(args.binary, command, tracks, "--sources", str(talkers), *options).tracks
                pairs = zip(said, match(tracks, scene, span)[1], strict=True)
                counts[name] += sum(errors(truth, words(model, tracks[span, track])) for truth, track in pairs)
        rates = {f"% {name}": 100 * counts[name] / counts["words"] for name in ("without", "with")}
        show(f"{kind}, {command}, {counts['words']} words:", rates)
        is_short |= counts["with"] >= counts["without"]
    sys.exit(is_short)


if __name__ == "__main__":
    main()

"""Fuzz what reads users' text, with atheris: python tools/fuzz_inputs.py source|ir|target [libFuzzer's options]

Every input must end in success or a diagnostic. Each other ending is printed once, and its input is saved in the
current folder, as is the corpus. By default a run takes three minutes.
"""

import hashlib
import os
import random
import re
import sys
import traceback
from pathlib import Path

import atheris

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
os.environ["LANECAST_CACHE_DIR"] = os.devnull

with atheris.instrument_imports(include=["lanecast.frontend.opencl", "lanecast.ir.reader", "lanecast.targets"]):
    from support.input_readers import READERS

_WORD = re.compile(rb'\s*(?:"[^"\n]*"|[%@$^]?\w+|<<=?|>>=?|\+\+|--|->|&&|\|\||##|[-+*/<>=!]=|.)', re.DOTALL)
_NUMBERS = [b"0", b"1", b"3", b"-1", b"256", b"65536", b"2147483648", b"18446744073709551615", b"1e999", b"9" * 30]


def main(kind, *options):
    read, seeds = READERS[kind].read, [seed.encode() for seed in READERS[kind].seeds()]
    texts, seen = [_WORD.findall(seed) for seed in seeds], set()

    def mutate(data, most, seed):
        """Changes to whole words get much further than changes to bytes."""
        chance, words = random.Random(seed), _WORD.findall(data)
        if chance.random() < 0.1:
            return atheris.Mutate(data, most)
        for _ in range(chance.choice([1, 1, 1, 2, 4])):
            donor, at = chance.choice([words or [b""], chance.choice(texts)]), chance.randint(0, len(words))
            first = chance.randrange(len(donor))
            if words[at:] and chance.random() < 0.5:
                like = words[at].strip()[:1]
                alike = [w for w in donor if w.strip()[:1] == like or (w.strip()[:1].isalpha() and like.isalpha())]
                words[at] = chance.choice([b" " + n for n in _NUMBERS] if like.isdigit() else alike or donor)
            else:
                words[at : at + chance.choice([0, 0, 1, 1, 3])] = donor[first : first + chance.choice([0, 1, 1, 3, 9])]
        return b"".join(words)[:most]

    def test(data):
        try:
            read(data)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := (frame.filename, frame.lineno)) not in seen:
                seen.add(place)
                path = Path(f"crash-{kind}-{hashlib.sha256(data).hexdigest()[:8]}")
                path.write_bytes(data)
                print(f"FINDING {path}: {error!r:.200} at {frame.filename}:{frame.lineno}", flush=True)

    (corpus := Path(f"corpus-{kind}")).mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    defaults = ["-max_total_time=180", "-max_len=3000", "-timeout=120", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], str(corpus), *defaults, *options], test, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    if sys.argv[1:2] not in ([kind] for kind in READERS):
        sys.exit(__doc__)
    main(*sys.argv[1:])

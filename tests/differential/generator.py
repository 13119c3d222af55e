"""Generates well-typed kernels that end, and have no data race. A seed decides everything.

Each kernel draws a few features, so that most stay on the fast paths that a mixture of everything would leave.
"""

import itertools
import random

from .corners import Corners
from .python_kernels import PythonGenerator
from .shapes import Shapes

FEATURES = {
    **{"floats": 0.3, "vectors": 0.3, "builtins": 0.5, "idioms": 0.5, "casts": 0.25, "fixed point": 0.2, "math": 0.06},
    **{"branches": 0.5, "loops": 0.35, "jumps": 0.4, "helpers": 0.15, "structs": 0.12, "arrays": 0.2},
    **{"addresses": 0.55, "gathers": 0.25, "pointers": 0.15, "in place": 0.33, "reductions": 0.15},
    **{"groups": 0.16, "atomics": 0.1, "faults": 0.2, "half": 0.1, "images": 0.08, "embedded": 0.08},
    **{"python": 0.18, "spellings": 0.2, "shapes": 0.35, "long rows": 0.06, "mazes": 0.16, "plain": 0},
    "claims": 0.1,
}
ON_REQUEST = ["corners"]  # Features that no seed draws by itself.
_NOT_PORTABLE = {"faults", "fixed point", "embedded", "python", "corners"}
_IN_MAZES = {"mazes", "loops", "groups", "helpers", "faults", "in place", "python"}  # Mazes are all control flow.
# For each scale: its share of the kernels, and their least and most words. Time goes with size, and findings do not.
_SCALES = [(50, 20, 34), (31, 28, 50), (14, 40, 80), (4, 65, 150), (1, 120, 350)]
_WORDY = {
    "shapes": 24,
    "long rows": 24,
    "groups": 24,
    "spellings": 40,
    "images": 10,
    "in place": 10,
    "python": 14,
    "mazes": 30,
    "corners": 20,
    "claims": 40,
}
_TRIES_FOR_A_SIZE = 12


def generate(seed, portable=False, stretch=1, features=(), without=()):
    """`stretch` lengthens the rows, for targets with many lanes. `features` and `without` overrule what is drawn."""
    chooser = random.Random(seed)
    rarity = chooser.choice([1, 1, 2, 3])
    drawn = {name for name, share in FEATURES.items() if chooser.random() < share / rarity} | set(features)
    if rarity > 1:
        drawn |= {"plain", "idioms"}
    if "mazes" in drawn:
        drawn = drawn & _IN_MAZES | {"branches", "jumps", *features}
    drawn -= {*without, *(_NOT_PORTABLE if portable else ())}
    (scale,) = chooser.choices(range(len(_SCALES)), [share for share, _, _ in _SCALES])
    _, least, most = _SCALES[scale]
    most += sum(_WORDY.get(name, 0) for name in drawn)
    in_c = Corners if "corners" in drawn else Shapes
    for tries in itertools.count():
        writer = PythonGenerator(chooser, drawn, scale) if "python" in drawn else in_c(chooser, drawn, scale, portable)
        case, slack = writer.case(seed, stretch), 1 + tries // _TRIES_FOR_A_SIZE
        if least // slack <= case.words <= most * slack and any(a.space and not a.written for a in case.arguments):
            return case

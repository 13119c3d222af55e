"""The long test of the rewrite rules: many more expressions, and every pair of 8-bit inputs.

python tools/check_rules.py [SEED]
"""

import random
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support import rule_checker

from lanecast.passes.lifting import LIFTING

rng = random.Random(int(sys.argv[1]) if sys.argv[1:] else 0)
rule_checker.check_corpus(rng, LIFTING, mutants=100, samples=100, exhaustive=1 << 16)
print(f"{len(rule_checker.corpus())} idioms and their near misses keep their values", flush=True)
owners, firings = rule_checker.rule_sets(), 0
for rule, rules in owners.items():
    firings += rule_checker.check_pattern(rng, rule, rules, firings=40, attempts=2000, samples=100, exhaustive=256)
    firings += rule_checker.check_pattern(rng, rule, rules, firings=2, attempts=200, samples=100, exhaustive=1 << 16)
print(f"{len(owners)} patterns fired {firings} times, and kept the values")

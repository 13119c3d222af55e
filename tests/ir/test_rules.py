"""Every rewrite rule keeps the values, and fires. `tools/check_rules.py` tries many more cases."""

import random
from functools import cache

import pytest
from support import rule_checker

from lanecast import ir
from lanecast.passes.lifting import LIFTING
from lanecast.passes.patterns import RuleSet

OWNERS = rule_checker.rule_sets()
ACTIONS = list(dict.fromkeys(rule.action for rule in OWNERS))


@cache
def fired_on_kernels():
    return rule_checker.check_corpus(random.Random(0), LIFTING, mutants=4, samples=40, exhaustive=256)


def test_lifting_keeps_the_values_of_the_idioms_and_their_near_misses():
    assert fired_on_kernels()


@pytest.mark.parametrize("action", ACTIONS, ids=lambda action: action.__name__)
def test_rule(action):
    for rule, rules in OWNERS.items():
        if rule.action is action:
            is_covered = rule in fired_on_kernels()
            rng, attempts = random.Random(rule.pattern), 60 if is_covered else 3000
            firings = rule_checker.check_pattern(rng, rule, rules, 4, attempts, samples=40, exhaustive=256)
            assert firings or is_covered, f"{rule.pattern} never fired: add a kernel for it to code/idioms/"


def test_the_checker_catches_a_wrong_rule():
    rules = RuleSet()
    rules("shr(add(a, b), 1)")(lambda s, _op, a, b: s.binary("average", a, b, ir.Rounding("rtn")))
    with pytest.raises(AssertionError, match="became"):
        rule_checker.check_pattern(random.Random(0), rules.rules[0], rules, 4, 60, samples=40, exhaustive=256)

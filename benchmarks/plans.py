"""How well the prices choose: the chosen plan's time over that of the best plan that could have been forced.

A kernel has hundreds of legal plans, so the chosen one races a sample. That is the cheapest few of those that differ in
more than their tails, and the cheapest of every kind that is still missing. All run on one thread, and no
contest corrects the choice.
"""

import argparse
import statistics
import sys
from itertools import chain
from pathlib import Path

import timing
import trials

import lanecast as lc
from lanecast.vectorise.plan.challengers import LEAST_SHARE
from lanecast.vectorise.plan.plan import Decision, Plan, Tail

MOST_IN_THE_MEAN, MOST_AT_WORST = 1.1, 1.5
KINDS = [field for field in Plan._fields if field not in ("lanes", "tail", "narrower")]


def rivals(decision: Decision, count: int) -> list[Plan]:
    """Return the plans to race against the chosen one."""
    by_body: dict[Plan, Plan] = {}
    for plan, _ in decision.offers:
        by_body.setdefault(plan._replace(tail=Tail.SCALAR, narrower=0), plan)
    plans = list(by_body.values())
    picked = plans[: count + 1]
    for plan in plans:
        is_first_scalar = plan.lanes == 1 and all(other.lanes > 1 for other in picked)
        if is_first_scalar or any(all(getattr(plan, kind) != getattr(x, kind) for x in picked) for kind in KINDS):
            picked.append(plan)
    return [plan for plan in picked if plan != decision.chosen.plan]


def measure(trial: trials.Trial, count: int, seconds: float) -> tuple[float, str]:
    """Return the chosen plan's time over the best one's, and what the best one is."""
    kernel, case = lc.Program(trial.source)[trial.name], trial.case
    decisions = kernel.for_launch(case.grid, *trial.arguments(), local_size=case.local).plans()
    costs = [decision.weight * decision.chosen.price.cycles for decision in decisions]
    launches = {"the chosen one": (chosen := trial.bind(kernel.with_plans(*(x.chosen.plan for x in decisions))))}
    for index, decision in enumerate(decisions):
        # An inner loop has no weight, as the price of the body around it includes its own.
        if not decision.weight or costs[index] >= LEAST_SHARE * sum(costs):
            earlier = [other.chosen.plan for other in decisions[:index]]
            for plan in rivals(decision, count):
                launches[f"line {decision.span.line}: {plan}"] = trial.bind(kernel.with_plans(*earlier, plan))
    times, wrong = trial.race(launches, seconds)
    if wrong:
        sys.exit(f"{trial.name} is wrong with this plan: {wrong[0]}")
    best = min(times, key=times.__getitem__)
    if launches[best] is chosen:
        return 1.0, best
    # The winner among many was partly lucky, so the two race again.
    times = timing.in_turns({"chosen": chosen, "best": launches[best]}, 3 * seconds, trial.prepare)
    return max(times["chosen"] / times["best"], 1.0), best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="kernels (default: the wide set and the workloads)")
    parser.add_argument("--folder", type=Path, help="run a folder that has the form of benchmarks/wide")
    parser.add_argument("--rivals", type=int, default=4, help="how many of the runners-up race")
    parser.add_argument("--seconds", type=float, default=0.02, help="time spent on each plan")
    options = parser.parse_args()
    lc.set_threads(1)
    workloads = () if options.folder else trials.at_size("cache", options.names)
    ratios = {}
    for trial in chain(trials.in_folder(options.folder or trials.WIDE, options.names), workloads):
        ratios[trial.name], best = measure(trial, options.rivals, options.seconds)
        print(f"{trial.name:18}{ratios[trial.name]:5.2f}  {best}", flush=True)
    mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.__getitem__)
    print(f"Chosen over best: geometric mean {mean:.2f}, worst {ratios[worst]:.2f} ({worst})")
    sys.exit(mean > MOST_IN_THE_MEAN or ratios[worst] > MOST_AT_WORST)


if __name__ == "__main__":
    main()

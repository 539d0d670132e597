"""How honest an answer's value is under noise: python benchmarks/confirm.py [OPTIMIZER] [SEARCHES]

Each search has 20 trials and then ``confirm(9)``, on a bowl in 2 to 4 dimensions with noise of 0.02
or 0.1. A bias is in units of that noise, and below 0 it is too hopeful.
"""

import sys

import numpy as np
from scipy.stats import sem

from bolab import Tuner


def one_search(optimizer: str, seed: int) -> dict[str, tuple[float, bool]]:
    """For each kind of value, its error and whether its 95% interval holds the truth."""
    dim, noise = 2 + seed % 3, (0.02, 0.1)[seed % 2]
    centre = np.random.default_rng(seed).uniform(0.2, 0.8, dim)
    space = {f"x{n}": {"type": "float", "low": 0, "high": 1} for n in range(dim)}
    tuner = Tuner(space, seed=seed, optimizer=optimizer, budget=20, noisy=True)

    def truth(params: dict[str, float]) -> float:
        return float(np.sum((np.array(list(params.values())) - centre) ** 2))

    found = {}
    for kind in ("before", "after"):
        while trial := tuner.ask():
            luck = np.random.default_rng(trial.seed(seed)).normal(0, noise)
            tuner.tell(trial, truth(trial.params) + luck)
        answer = tuner.recommended
        true, estimate = truth(answer.params), answer.estimate
        error = answer.value - true
        found[f"value {kind} confirming"] = (
            error / noise,
            abs(error) <= 1.96 * answer.standard_error,
        )
        if kind == "before":
            covers = estimate.low <= true <= estimate.high
            found["the model's estimate"] = (estimate.median - true) / noise, covers
            tuner.confirm(9)
    return found


if __name__ == "__main__":
    optimizer, count = (sys.argv[1:] + ["gp_ei", "200"][len(sys.argv) - 1 :])[:2]
    searches = [one_search(optimizer, seed) for seed in range(int(count))]
    for kind in searches[0]:
        errors, covered = zip(*(search[kind] for search in searches), strict=True)
        bias = f"{np.mean(errors):+.2f} ± {1.96 * sem(errors):.2f}"
        print(f"{kind}: bias {bias}, and the interval covers {np.mean(covered):.1%}")

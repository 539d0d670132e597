"""HEBO for hebo_runs.py, which runs this in HEBO's own environment.

Each line of input is JSON: a ``space`` and a ``seed`` to start a run, or the ``results`` since the
last suggestion. The latter is answered with the next suggestion, as a line of JSON.
"""

import json
import random
import sys
import warnings

import numpy as np
import pandas as pd
import torch
from hebo.design_space.design_space import DesignSpace
from hebo.optimizers.hebo import HEBO
from pymoo.core.mixed import MixedVariableDuplicateElimination


def mark_duplicates(self, population, others, is_duplicate):
    """What pymoo finds by comparing every pair, which is much of HEBO's time, found by hashing.

    Without ``others``, the last of equal members is kept. No suggestion changes.
    """
    seen = set() if others is None else {frozenset(other.X.items()) for other in others}
    for place in reversed(range(len(population))):
        key = frozenset(population[place].X.items())
        is_duplicate[place] = key in seen
        if others is None:
            seen.add(key)
    return is_duplicate


def start(space, seed):
    """Only HEBO's first points take a seed. The rest of it draws from the global generators."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
    return HEBO(DesignSpace().parse(space), scramble_seed=seed)


if __name__ == "__main__":
    MixedVariableDuplicateElimination._do = mark_duplicates
    warnings.simplefilter("ignore")
    answers, sys.stdout = sys.stdout, sys.stderr  # HEBO prints its numerical troubles
    for request in map(json.loads, sys.stdin):
        if "space" in request:
            optimizer = start(**request)
            continue
        for codes, loss in request["results"]:
            optimizer.observe(pd.DataFrame([codes]), np.array([[loss]]))
        (codes,) = optimizer.suggest().to_dict("records")
        print(json.dumps(codes), file=answers, flush=True)

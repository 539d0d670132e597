from pathlib import Path

import pytest
import yaml

from bolab.core.recipe import build
from bolab.core.records import Trial

CONFIGS = Path(__file__).parents[2] / "conf" / "objective"


@pytest.fixture
def built_in(tmp_path):
    """Builds a shipped config. Its data folder is empty unless given, so nothing is downloaded."""

    def make(name, seed=0, **settings):
        recipe = yaml.safe_load((CONFIGS / f"{name}.yaml").read_text())
        folder = {"data_dir": str(tmp_path)} if "data_dir" in recipe else {}
        return build(recipe | folder | settings, seed=seed)

    return make


@pytest.fixture
def trial_of():
    def make(objective, params, fidelity=None, start=None, repeat=0):
        problem = objective.problem
        fidelity = fidelity or problem.full_fidelity
        cost = problem.share(fidelity) - (problem.share(start) if start else 0)
        return Trial(0, params, fidelity, problem.space.key(params), "test", cost, start, repeat)

    return make

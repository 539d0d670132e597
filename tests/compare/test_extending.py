"""The files and commands of docs/extending.md, as they stand on the page."""

import math
import re
import shlex
import sys
from pathlib import Path

import pytest

import bolab

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text("utf-8")
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
MODELS, OWN_MODELS, SEARCHERS = re.findall(
    r"^bolab run (.*)", PAGE.replace("\\\n", ""), re.MULTILINE
)


@pytest.fixture
def run(project, study):
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")

    def results(line):
        assert study(*shlex.split(line), "jobs=1") == 0
        return bolab.load(line.partition("output=")[2])

    yield results
    for name in FILES:
        sys.modules.pop(name.removesuffix(".py"), None)


def test_the_kernel_the_acquisition_and_the_objective(run):
    results = run(MODELS)
    trials = results.trials
    assert list(trials["value"]) == pytest.approx(list((trials["param_x"] - 0.3) ** 2))
    assert set(trials["origin"]) - {"noise_check"} == {"initial", "model"}
    assert results.runs["regret"].max() < 1e-3
    assert trials.groupby(["kernel", "acquisition"])["param_x"].sum().nunique() == 4


def test_the_models_and_the_design(run):
    trials = run(OWN_MODELS).trials
    picks = trials[trials["origin"] == "model"].groupby("model")["param_x"]
    assert picks.count().to_dict() == {"neighbour": 3, "plain": 3} and picks.sum().nunique() == 2
    assert 0.5 not in set(trials["param_x"])  # the default design starts at the centre


def test_the_searcher_the_optimiser_and_the_wrapper(run):
    results = run(SEARCHERS)
    trials = results.trials
    for (_, searcher), origins in trials.groupby(["optimizer", "searcher"])["origin"]:
        assert set(origins) == {searcher, "promoted"}
    gate = trials[trials["optimizer"].str.startswith("gate")]
    assert list(gate["fidelity"][:7]) == [1, 1, 1, 1, 1, 9, 1]
    assert 0.005 < (trials["value"] - (trials["param_x"] - 0.3) ** 2).std() < 0.02
    assert results.runs["optimizer"].nunique() == 5 and results.runs["regret"].median() < 0.02


def test_the_space_gives_what_the_page_says():
    exec(FILES["cube.py"], names := {})
    assert names["point"] == pytest.approx([0.5, 0.25, math.nan], nan_ok=True)
    assert names["points"].shape == (100, 3)
    assert all(("momentum" in each) == (each["solver"] == "sgd") for each in names["settings"])

"""Folders written by the first release. Never regenerate them: every release must open them."""

import math
import shutil
from pathlib import Path

import pytest

import bolab
from bolab.cli.main import main


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")


def test_a_stored_study_gives_its_tables(stored):
    results = bolab.load(stored / "study")
    runs = results.runs.set_index("optimizer")
    assert runs.evaluations.to_dict() == {"random": 2, "successive_halving": 19}
    assert set(runs.status) == {"ok"}
    assert runs.quality["random"] == pytest.approx(4.505274076998136)
    assert runs.regret["random"] == pytest.approx(5 - 4.505274076998136)
    # Two workers, and a minute an evaluation.
    assert runs.eval_seconds["random"] == 120
    assert runs.wall_seconds["random"] == pytest.approx(60, abs=1e-3)
    halving = results.trials.query("optimizer == 'successive_halving'")
    assert halving.fidelity.value_counts().to_dict() == {1: 14, 3: 4, 27: 1}
    last = halving.iloc[-1]
    assert last.value == pytest.approx(5 - 12 * (math.log10(last.param_lr) + 2) ** 2)


def test_a_stored_search_keeps_its_earlier_corrected_and_failed_results(stored):
    trials = bolab.load(stored / "search").trials
    assert trials.origin.tolist() == ["history", "random", "random", "random"]
    assert trials.status.tolist() == ["ok", "ok", "failed", "ok"]
    assert trials.value.dropna().tolist() == [0.5, 0.75, 0.25]
    assert trials.best_value.tolist() == [0.5, 0.75, 0.75, 0.75]
    assert trials.param_depth.dropna().map(str).tolist() == ["3"]


def test_a_stored_search_goes_on(stored, capsys):
    folder = str(stored / "search")
    assert main(["tell", folder, "4", "0.9"]) == main(["ask", folder]) == 0
    assert '"id": 5' in capsys.readouterr().out
    best = bolab.load(folder).trials.iloc[-1]
    assert (best.best_value, best.param_lr) == (0.9, 0.9298911565097139)

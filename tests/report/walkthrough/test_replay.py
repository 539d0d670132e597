import numpy as np
import pytest

from bolab import Tuner
from bolab.cli.main import main
from bolab.report.walkthrough.captions import remarks, result
from bolab.report.walkthrough.frame import result_marks
from bolab.report.walkthrough.output import rounds_table, spread
from tests.report.walkthrough.searches import LINE, MIXED, bowl, replay, search

EPOCHS = {"name": "epochs", "low": 1, "high": 9}


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize("warp", ["none", "log_gap", "yeo_johnson"])
def test_each_slice_is_of_the_model_that_chose(tmp_path, direction, warp):
    def objective(params):
        return 100 + bowl(params)

    tuner = search(tmp_path, MIXED, objective, 8, [f"optimizer/warp={warp}"], direction=direction)
    values, rounds = tuner.trials["value"], replay(tmp_path)
    assert [found.trial.id for found in rounds] == [3, 4, 5, 6, 7]
    for found in rounds:
        trial, reasons = found.trial, found.reasons
        assert reasons.faithful and reasons.rescaled
        assert reasons.to_beat == pytest.approx(values[: trial.id].agg(direction[:3]))
        assert reasons.slices.keys() == trial.params.keys()
        for piece in reasons.slices.values():
            at = np.abs(piece.x - piece.chosen).argmin()
            assert piece.band[0, at] == pytest.approx(trial.prediction.median, rel=1e-9)
            assert piece.improvement.ei[at] == pytest.approx(reasons.improvement.ei[0])
            assert piece.seen_values.tolist() == values[: trial.id].tolist()
            assert piece.scores is None and piece.truth is None
        assert reasons.slices["layers"].x.tolist() == [1, 2, 3, 4]


def test_the_band_pinches_and_ei_vanishes_at_observed_points(tmp_path):
    search(tmp_path, overrides=["optimizer.model={noise: 1e-9}"], trials=4)
    piece = replay(tmp_path)[0].reasons.slices["x"]
    at = np.abs(piece.x[:, None] - piece.seen_x).argmin(axis=0)
    assert piece.on_slice.all()
    assert np.abs(piece.band[:, at] - piece.seen_values).max() < 1e-3 * np.ptp(piece.band, 0).max()
    assert piece.improvement.ei[at].max() < 1e-3 * piece.improvement.ei.max()


@pytest.mark.parametrize(
    ("optimizer", "overrides"),
    [("gp_halving", []), ("asha", ["optimizer/searcher=gp"]), ("gp_ei", [])],
)
def test_any_scheduler_is_replayed(tmp_path, optimizer, overrides):
    options = {"optimizer": optimizer, "fidelity": EPOCHS, "overrides": overrides}
    tuner = search(tmp_path, trials=12, **options)
    predicted = tuner.trials.dropna(subset="predicted")["trial"].tolist()
    rounds = replay(tmp_path)
    assert [found.trial.id for found in rounds if found.reasons] == predicted
    assert predicted and all(found.reasons.faithful for found in rounds if found.reasons)


def test_a_model_that_drops_the_low_fidelities_is_replayed_and_says_so(tmp_path):
    tuner = Tuner(LINE, optimizer="gp_halving", fidelity=EPOCHS, directory=tmp_path)
    for _ in range(20):
        trial = tuner.ask()
        tuner.tell(trial, bowl(trial.params) * (1 if trial.fidelity == 9 else -1))
    first, *_, last = rounds = replay(tmp_path)
    assert all(found.reasons.faithful for found in rounds)
    low = (tuner.trials["fidelity"] < 9).sum()
    assert (first.reasons.left_out, last.reasons.left_out) == (0, low)
    piece = last.reasons.slices["x"]
    assert len(piece.seen_x) == 19 and piece.is_short.sum() == low
    assert (piece.doubted["left out of the model"] == piece.is_short).all()
    assert f"leaves out their {low} results" in " ".join(remarks(last))


def test_a_stopped_trial_has_the_fidelity_that_it_reached(tmp_path):
    fidelity = EPOCHS | {"reports": True}
    tuner = Tuner(LINE, optimizer="gp_halving", fidelity=fidelity, directory=tmp_path, budget=5)
    while trial := tuner.ask():
        epoch = 1
        while tuner.report(trial, epoch, bowl(trial.params) + 1 / epoch):
            epoch += 1
    rounds, problem = replay(tmp_path), tuner._search.problem
    table, trials = rounds_table(rounds, problem.space), tuner.trials.set_index("trial")
    assert table["fidelity"].tolist() == trials["fidelity"][table["trial"]].tolist()
    stopped = next(found for found in rounds if found.outcome.status == "stopped")
    assert f"{stopped.trial.fidelity:g} of 9" in result(stopped, problem)
    assert "value to beat" not in result(stopped, problem)


def test_a_wild_result_is_marked_as_capped_suspected_and_off_the_scale(tmp_path):
    tuner = Tuner(LINE, directory=tmp_path)
    for x in np.linspace(-1, 2, 12).tolist():
        tuner.add({"x": x}, bowl({"x": x}))
    tuner.add({"x": 0.9}, 1e6)
    tuner.ask()
    piece = replay(tmp_path)[0].reasons.slices["x"]
    marks = result_marks(piece, 0, 10)
    wild = {name for name, flags in marks.items() if flags[-1]}
    assert wild == {"capped", "suspected outlier", "above the scale"}
    assert {name for name, flags in marks.items() if flags[5]} == {"observed"}


def test_running_trials_were_part_of_the_model(tmp_path):
    tuner = search(tmp_path, trials=3)
    first, _ = tuner.ask(), tuner.ask()
    tuner.tell(first, 0.5)
    early, late = replay(tmp_path)
    assert (early.reasons.pending, late.reasons.pending) == (0, 1)
    assert late.reasons.faithful and late.outcome is None


def test_a_correction_changes_only_the_rounds_after_it(tmp_path):
    search(tmp_path, trials=4)
    main(["tell", str(tmp_path), "0", "-5"])
    search(tmp_path, trials=1)
    before, after = replay(tmp_path)
    assert before.reasons.to_beat >= 0 and after.reasons.to_beat == pytest.approx(-5)
    assert before.reasons.faithful and after.reasons.faithful


def test_another_acquisition_keeps_its_own_curve(tmp_path):
    search(tmp_path, LINE, trials=4, overrides=["optimizer/acquisition=ucb"])
    piece = replay(tmp_path)[0].reasons.slices["x"]
    found = piece.improvement
    assert piece.scores == pytest.approx(found.mean + 2**0.5 * found.sigma, abs=1e-5)


@pytest.mark.parametrize("frames", [1, 2, 3, 10, 60, 299, 300, 999])
def test_the_drawn_rounds_are_as_many_as_asked_for(frames):
    drawn = spread(300, frames)
    assert len(drawn) == min(frames, 300) and min(drawn) == 1
    assert max(drawn) == 300 or frames == 1

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier

from bolab.core.errors import InputError
from bolab.objectives import datasets, estimator
from bolab.objectives.estimator import EstimatorObjective

STRENGTH = {"C": {"type": "float", "low": 0.01, "high": 100, "log": True}}


def centre(objective):
    return objective.problem.space.decode([0.5] * objective.problem.space.dim)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["mlp_digits", "boosting_diabetes"])
def test_resumed_restarted_and_unbroken_training_agree(built_in, trial_of, name):
    staged = built_in(name)
    params = centre(staged)
    first = staged.evaluate(trial_of(staged, params, 3)).value
    resumed = staged.evaluate(trial_of(staged, params, 9, start=3)).value
    after_a_kill = built_in(name).evaluate(trial_of(staged, params, 9, start=3)).value
    assert (
        first
        > resumed
        == after_a_kill
        == built_in(name).evaluate(trial_of(staged, params, 9)).value
    )
    assert staged.score(params).quality == built_in(name).evaluate(trial_of(staged, params)).value


def test_only_new_epochs_are_trained_and_scoring_trains_none(built_in, trial_of, monkeypatch):
    epochs, step = [], MLPClassifier.partial_fit
    monkeypatch.setattr(MLPClassifier, "partial_fit", lambda *a, **k: epochs.append(step(*a, **k)))
    objective = built_in("mlp_digits")
    params = centre(objective)
    objective.evaluate(trial_of(objective, params, 9))
    value = objective.evaluate(trial_of(objective, params, 27, start=9)).value
    score = objective.score(params)
    assert len(epochs) == 27
    assert value == score.quality != score.test_quality
    assert 0 < score.test_quality < 0.5


def test_kept_models_are_bounded(built_in, trial_of, monkeypatch):
    monkeypatch.setattr(estimator, "_KEPT_BYTES", 1)
    objective = built_in("boosting_diabetes")
    trial = trial_of(objective, centre(objective), 3)
    objective.evaluate(trial)
    assert objective._folds[0][0].reached(trial.key) is None


def test_a_larger_share_learns_more(built_in, trial_of):
    objective, params = built_in("svm_digits"), {"C": 10.0, "gamma": 0.01}
    small, full = (objective.evaluate(trial_of(objective, params, s)).value for s in (0.037, 1.0))
    assert 0.5 < small < 0.9 < full


def test_splits_are_disjoint_in_proportion_and_follow_the_seed():
    digits = datasets.bundled("digits")
    rows = datasets.split_rows(digits, True, 0)
    assert sorted(np.concatenate(rows)) == list(range(1797))
    assert [len(part) / 1797 for part in rows] == pytest.approx([0.6, 0.2, 0.2], abs=0.01)
    assert set(digits.target[rows[0][:10]]) == set(range(10))
    assert set(rows[1]) != set(datasets.split_rows(digits, True, 1)[1])


def test_nothing_is_learnt_from_held_out_rows():
    frame = pd.DataFrame({"x": [0.0, 2.0, np.nan, 1000.0], "kind": ["a", "a", "b", "new"]})
    rows = [np.array([0, 1]), np.array([2]), np.array([3])]
    _, validation, test = datasets.prepare(datasets.Dataset(frame, np.zeros(4)), rows, True)
    assert (validation.x.tolist(), test.x.tolist()) == ([[0, 0]], [[999, 0]])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_users_file_with_text_gaps_and_a_leaking_id(tmp_path, trial_of, suffix):
    rng = np.random.default_rng(0)
    colour = np.repeat(["red", "blue"], 100)
    frame = pd.DataFrame({"id": range(200), "colour": colour, "size": rng.random(200)})
    frame["label"] = np.where(colour == "red", "yes", "no")
    frame.loc[::7, "size"], frame.loc[3, "label"] = np.nan, None
    getattr(frame, f"to_{suffix}")(tmp_path / f"d.{suffix}", index=False)

    def accuracy(**keys):
        objective = EstimatorObjective(
            LogisticRegression(), f"d.{suffix}", STRENGTH, "Label", base=str(tmp_path), **keys
        )
        assert tmp_path / f"d.{suffix}" in objective.problem.sources
        assert "column label: the cell is blank" in objective.notes[-1]
        return objective.evaluate(trial_of(objective, {"C": 1.0})).value

    assert accuracy() == 1
    assert accuracy(ignore=["id", "colour"]) < 0.75
    getattr(frame.drop(columns="colour"), f"to_{suffix}")(tmp_path / f"d.{suffix}", index=False)
    assert accuracy() < 0.75


def test_a_loss_keeps_its_sign(trial_of):
    objective = EstimatorObjective(Ridge(), "diabetes", {"alpha": STRENGTH["C"]})
    assert objective.problem.direction == "minimize"
    assert 45 < objective.evaluate(trial_of(objective, {"alpha": 1.0})).value < 65


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"space": {"c": STRENGTH["C"]}}, "space.c: LogisticRegression has no such setting"),
        ({"scoring": "acuracy"}, "did you mean accuracy"),
        ({"direction": "minimize"}, "accuracy needs maximize"),
        ({"data": "d.csv"}, "target is missing"),
        ({"data": "digit"}, "did you mean digits"),
        ({"data": "diabetes"}, "regressor"),
        ({"fidelity": {"name": "epochs", "low": 1, "high": 9}}, "partial_fit"),
        ({"fidelity": {"name": "max_iter", "low": 1, "high": 9, "resumable": True}}, "continue"),
    ],
)
def test_bad_problems_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        EstimatorObjective(LogisticRegression(), **{"data": "iris", "space": STRENGTH} | keys)


@pytest.fixture
def measured(tmp_path, trial_of):
    """The score and notes for 100 rows, of which those with the 30 largest sizes are one class."""

    def score(classes=("no", "yes"), first="0", estimator=None, **keys):
        rows = [f"r{n},{n / 2 or first},{classes[n > 69]}" for n in range(100)]
        (tmp_path / "d.csv").write_text("\n".join(["id,size,label", *rows]))
        space = {"tol": {"type": "float", "low": 1e-5, "high": 1e-3}}
        objective = EstimatorObjective(
            estimator or LogisticRegression(C=100), str(tmp_path / "d.csv"), space, "label", **keys
        )
        return objective.evaluate(trial_of(objective, {"tol": 1e-4})).value, objective.notes

    return score


def test_one_word_does_not_turn_measurements_into_categories(measured):
    accuracy, notes = measured(first="unknown")
    assert accuracy >= 0.95
    assert "'unknown' in row 2" in notes[-1]


@pytest.mark.parametrize(
    ("classes", "positive"),
    [(("No", "Yes"), "Yes"), (("True", "False"), "True"), (("stays", "leaves"), "leaves")],
)
def test_f1_finds_the_positive_class_among_words(measured, classes, positive):
    f1, notes = measured(classes, scoring="f1")
    assert f1 > 0.9
    assert notes[-1] == f"scoring: the positive class is {positive}"


def test_an_id_that_ignore_lets_in_is_pointed_out(measured):
    assert "column id looks like an id" in measured(ignore=[])[1][0]


def test_a_regressor_is_refused_classes(measured):
    with pytest.raises(InputError, match="classes need a classifier"):
        measured(estimator=Ridge())


def test_a_file_with_only_a_header_is_refused(tmp_path):
    (tmp_path / "d.csv").write_text("size,label\n")
    with pytest.raises(InputError, match="two values in label"):
        EstimatorObjective(LogisticRegression(), str(tmp_path / "d.csv"), STRENGTH, "label")


def test_cross_validation_is_scikit_learns_on_the_rows_that_are_not_held_out(trial_of):
    from sklearn.model_selection import cross_val_score
    from sklearn.neighbors import KNeighborsClassifier

    space = {"n_neighbors": {"type": "int", "low": 1, "high": 9}}
    objective = EstimatorObjective(KNeighborsClassifier(), "wine", space, preprocess=False, cv=4)
    data = datasets.bundled("wine")
    rows = np.concatenate(datasets.split_rows(data, True, 0)[:2])
    model = KNeighborsClassifier(3)
    expected = cross_val_score(model, data.features.iloc[rows], data.target[rows], cv=4).mean()
    assert objective.evaluate(trial_of(objective, {"n_neighbors": 3})).value == pytest.approx(
        expected
    )
    with pytest.raises(InputError, match="cv: "):
        EstimatorObjective(model, "wine", space, cv=1)


def test_constraints_tie_an_estimator_s_settings_together():
    sizes = {"type": "int", "low": 1, "high": 9}
    keys = {"data": "iris", "space": {"max_depth": sizes, "min_samples_leaf": sizes}}
    tree = "sklearn.tree.DecisionTreeClassifier"
    objective = EstimatorObjective(tree, constraints=["max_depth + min_samples_leaf <= 3"], **keys)
    assert len(list(objective.problem.space.settings())) == 3
    with pytest.raises(InputError, match="measures only accuracy"):
        EstimatorObjective(tree, constraints=["size_mb <= 3"], **keys)

import pytest

from bolab.core.problem import declared_problem
from bolab.core.records import SCORING, Outcome, Trial
from bolab.objectives.program.checkpoints import with_checkpoint

FIDELITY = {"name": "n", "low": 1, "high": 9, "resumable": True}
PROBLEM = declared_problem({"x": {"type": "int", "low": 0, "high": 9}}, "minimize", FIDELITY, True)


def found_by(folder, fidelity, start=None, x=0, origin="random", repeat=0, killed=False):
    """The rungs that a trial finds in its folder, before it adds its own."""
    found = []

    def run(work):
        found.extend(sorted(path.name for path in work.iterdir()))
        (work / str(fidelity)).touch()
        if killed:
            raise KeyboardInterrupt
        return Outcome(0.0)

    trial = Trial(0, {"x": x}, fidelity, (str(x),), origin, start=start, repeat=repeat)
    with_checkpoint(PROBLEM, folder, trial, run)
    return found


def test_a_folder_survives_rungs_and_belongs_to_one_setting(tmp_path):
    assert found_by(tmp_path, 1) == []
    assert found_by(tmp_path, 3, x=1) == []
    assert found_by(tmp_path, 3, start=1) == ["1"]
    assert found_by(tmp_path, 9, start=3) == ["1", "3"]


def test_a_rerun_never_sees_what_its_killed_attempt_wrote(tmp_path):
    found_by(tmp_path, 1)
    with pytest.raises(KeyboardInterrupt):
        found_by(tmp_path, 3, start=1, killed=True)
    assert found_by(tmp_path, 3, start=1) == ["1"]
    # Killed after the trial had ended, and before its result was journalled.
    assert found_by(tmp_path, 3, start=1) == ["1"]


def test_scoring_and_repeats_start_afresh_and_disturb_nothing(tmp_path):
    found_by(tmp_path, 3)
    assert found_by(tmp_path, 9, origin=SCORING) == []
    assert found_by(tmp_path, 1, repeat=1) == []
    assert found_by(tmp_path, 9, start=3) == ["3"]

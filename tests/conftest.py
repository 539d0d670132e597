import os
import sys
import textwrap
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

from tests.studies import run_study

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def _state_outside_the_home(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def shared():
    """The folder of public benchmark data beside the checkout; tests that need it may skip."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the public benchmark data is not beside the checkout")
    return folder


BOWL = """
import os
import signal
import time
from pathlib import Path

from bolab.core.problem import Problem
from bolab.core.space import Space


class Bowl:
    '''(x - centre)². The faults are set off by files in the folder that FAULTS names.'''

    def __init__(self, seed, centre=0.3, data=None):
        self.seed = seed
        self.centre = float(Path(data).read_text()) if data else centre
        space = Space({"x": {"type": "float", "low": 0, "high": 1}})
        self.problem = Problem(space, sources=(Path(data),) if data else ())

    def evaluate(self, trial):
        faults = Path(os.environ["FAULTS"])
        with (faults / "calls").open("a") as log:
            print(self.seed, trial.id, os.getpid(), __file__, file=log)
        here = f"{self.seed}-{trial.id}"
        if (faults / f"die-once-{here}").exists():
            (faults / f"die-once-{here}").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        if (faults / f"die-{here}").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        if (faults / f"slow-{here}").exists():
            time.sleep(1.1)
        while (faults / f"hang-{here}").exists():
            (faults / "hanging").touch()
            time.sleep(0.02)
        return (trial.params["x"] - self.centre) ** 2
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's folder, as the working folder, with an objective of their own in bowl.yaml."""
    folder = tmp_path / "project"
    (folder / "faults").mkdir(parents=True)
    (folder / "user_bowl.py").write_text(textwrap.dedent(BOWL))
    (folder / "bowl.yaml").write_text("_target_: user_bowl.Bowl\n")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("FAULTS", str(folder / "faults"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield folder
    for name in [name for name in sys.modules if name.startswith("user_")]:
        del sys.modules[name]


@pytest.fixture
def study():
    """Runs a study up to its last journal, and gives the number of failed runs."""
    return run_study


@pytest.fixture
def same_tables():
    def check(first, second):
        from bolab import load

        ours, theirs = load(first), load(second)
        for name in ("trials", "runs"):
            frames = [getattr(results, name) for results in (ours, theirs)]
            assert len(frames[0])
            kept = [c for c in frames[0] if not c.endswith("_seconds")]
            pd.testing.assert_frame_equal(frames[0][kept], frames[1][kept])

    return check

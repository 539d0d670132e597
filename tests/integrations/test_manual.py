import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "integrations.md").read_text("utf-8")
APP, OPTUNA, SKLEARN = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def test_the_sweep(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    command = shlex.split(re.search(r"^python (app.py .*)", PAGE, re.MULTILINE)[1])
    subprocess.run([sys.executable, *command], cwd=tmp_path, check=True)
    assert "depth: 6" in (tmp_path / "sweep" / "best.yaml").read_text()


def test_the_sampler():
    exec(OPTUNA, names := {})
    assert names["study"].best_params["x"] == pytest.approx(1, abs=0.1)


def test_the_search():
    exec(SKLEARN, names := {})
    assert names["search"].best_score_ > 0.85

import os

import psutil
import pytest

from bolab.core.errors import InputError
from bolab.core.records import Trial
from bolab.runtime.isolated import Isolated

SCRIPT = """
import ctypes, multiprocessing, os, random, signal, subprocess, sys
import numpy as np

AT_IMPORT = np.random.rand()

def square(x):
    return x * x

def f(do):
    print("doing", do)
    if do == "segfault":
        ctypes.string_at(0)
    if do == "oom":
        os.kill(os.getpid(), signal.SIGKILL)
    if do == "exit":
        sys.exit(0)
    if do == "raise":
        raise RuntimeError("diverged")
    if do == "array":
        return np.zeros(2)
    if do == "pool":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return sum(pool.map(square, [1, 2]))
    if do == "hang":
        stubborn = subprocess.Popen("trap '' TERM; sleep 600", shell=True, start_new_session=True)
        open("pids", "w").write(f"{os.getpid()} {stubborn.pid}")
        ctypes.PyDLL(None).sleep(600)  # holding the interpreter lock
    while do == "flood":
        print("x" * 1000)
    if do == "draw":
        return AT_IMPORT + np.random.rand() + random.random()
    if do == "torch":
        import torch
        return torch.rand(())
    return float(os.environ["GPU"])
"""


def isolated(folder, script=SCRIPT, **keys):
    (folder / "train.py").write_text(script)
    recipe = {
        "_target_": "bolab.objectives.program.function.FunctionObjective",
        "function": "train.py:f",
        "space": {"do": {"type": "categorical", "choices": ["fine"]}},
        "env": {"GPU": [7, 8]},
        "base": str(folder),
    }
    return Isolated(recipe | keys, 0, folder)


def trial(do):
    return Trial(0, {"do": do}, None, (do,), "random")


def test_a_failure_costs_that_trial_only(tmp_path):
    causes = {
        "raise": "RuntimeError: diverged",
        "exit": "called exit(0)",
        "array": "must be one number",
        "segfault": "killed by SIGSEGV: File ",
        "oom": "killed by SIGKILL",
    }
    with isolated(tmp_path) as objective:
        for do, cause in causes.items():
            outcome = objective.evaluate(trial(do))
            assert outcome.status == "failed"
            assert cause in outcome.error
            assert (tmp_path / "logs/trial-0.log").read_text() == f"doing {do}\n"
            assert objective.evaluate(trial("fine")).value == 7
        assert objective.evaluate(trial("pool")).value == 5


def test_a_timeout_ends_every_descendant(tmp_path):
    with isolated(tmp_path, timeout="1s") as objective:
        assert objective.evaluate(trial("hang")).status == "timeout"
        pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
        assert os.getpid() not in pids
        assert not any(map(psutil.pid_exists, pids))


def test_endless_output_ends_the_trial(tmp_path, monkeypatch):
    monkeypatch.setattr("bolab.objectives.program.logs.OUTPUT_BYTES", 10_000)
    with isolated(tmp_path) as objective:
        assert "past the limit of 10,000" in objective.evaluate(trial("flood")).error


def test_global_generators_give_the_same_in_any_process_and_order(tmp_path):
    with isolated(tmp_path) as objective:
        first = [objective.evaluate(trial(do)).value for do in ("torch", "draw", "torch")]
    with isolated(tmp_path) as objective:
        assert objective.evaluate(trial("draw")).value == first[1]
    assert first[0] == first[2]
    assert None not in first


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("import no_such_package\ndef f(do): ...", "no_such_package"),
        ("import os\nos._exit(4)\ndef f(do): ...", "exit status 4"),
        ("f = lambda config: 0", "has no argument 'do'"),
    ],
)
def test_a_script_that_cannot_be_used_is_refused_before_any_trial(tmp_path, script, message):
    with pytest.raises(InputError, match=message), isolated(tmp_path, script):
        pass


def test_a_failure_leaves_nothing_behind_for_the_next_trial(tmp_path):
    script = """
calls = []
def f(do):
    calls.append(do)
    return {"fine": len(calls), "nan": float("nan")}[do]
"""
    with isolated(tmp_path, script) as objective:
        todo = ["fine", "fine", "raise", "fine", "nan", "fine"]
        assert [objective.evaluate(trial(do)).value for do in todo] == [1, 2, None, 1, None, 1]


def test_a_function_is_found_on_the_python_path_of_env(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/model.py").write_text("def f(do): return 3")
    with isolated(tmp_path, function="model:f", env={"PYTHONPATH": "lib"}) as objective:
        assert objective.evaluate(trial("fine")).value == 3
        assert objective.problem.sources == (tmp_path / "lib/model.py",)

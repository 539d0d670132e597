"""A random point stands in for numerical trouble alone, and never in silence."""

import math
import zlib

import numpy as np
import pytest
import torch
from botorch.acquisition import AnalyticAcquisitionFunction
from linear_operator.utils.errors import NotPSDError

import bolab
from bolab.cli.main import main
from bolab.config.arguments import BUILT_IN
from bolab.searchers.gp.surrogate import Surrogate

KERNELS = [
    *(f"optimizer/kernel={p.stem}" for p in sorted((BUILT_IN / "optimizer/kernel").glob("*.yaml"))),
    "optimizer.kernel={_target_: gpytorch.kernels.ScaleKernel,"
    " base_kernel: {_target_: gpytorch.kernels.MaternKernel}}",
]
LINE = {"x": {"type": "float", "low": 0, "high": 1}}
EPOCHS = {"name": "epochs", "low": 1, "high": 9}


def random_space(rng):
    space = {}
    for index in range(rng.integers(1, 7)):
        count = int(rng.choice([1, 2, 3, 30, 200, rng.integers(1, 201)]))
        low = int(rng.choice([1, 7, 10**9]))
        high = low + int(rng.choice([0, 1, 5, 40, 10**6, 10**14]))
        spec = [
            {"type": "categorical", "choices": [f"c{i}" for i in range(count)]},
            {"type": "ordinal", "choices": list(range(count))},
            {"type": "int", "low": low, "high": high, "log": bool(rng.integers(2))},
            {"type": "float", "low": 1e-9, "high": 10.0 ** int(rng.integers(-8, 9)), "log": True},
        ][rng.integers(4)]
        parents = [name for name, parent in space.items() if "choices" in parent]
        if parents and rng.random() < 0.4:
            parent = str(rng.choice(parents))
            spec["when"] = {parent: space[parent]["choices"][::2]}
        space[f"p{index}"] = spec
    return space


def origins(tuner, trials, in_flight=1):
    """Of a search on values that are rough, and now and then missing."""
    for _ in range(trials):
        while len(tuner.pending) < in_flight and tuner.ask():
            pass
        for trial in tuner.pending[:1]:
            draw = zlib.crc32(repr(trial.params).encode()) % 97
            tuner.tell(trial, None if draw < 9 else draw + 1 / (trial.fidelity or 1))
    return list(tuner.trials.origin)


@pytest.mark.parametrize("optimizer", ["gp_ei", "gp_halving"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_no_space_makes_a_kernel_fall_back(optimizer, kernel):
    rng, seen = np.random.default_rng(zlib.crc32((optimizer + kernel).encode())), []
    for in_flight in (1, 1, 3):
        space, overrides = random_space(rng), [kernel, "optimizer.initial=3"]
        tuner = bolab.Tuner(space, optimizer=optimizer, overrides=overrides, fidelity=EPOCHS)
        seen += origins(tuner, 9, in_flight)
        assert "fallback" not in seen, space
    assert "model" in seen


def test_a_float_beside_thirty_choices_is_modelled():
    tuner = bolab.Tuner(LINE | {"kind": {"type": "categorical", "choices": list(range(30))}})
    assert origins(tuner, 9)[-3:] == 3 * ["model"]


@pytest.mark.parametrize("optimizer", ["gp_ei", "botorch_stock"])
def test_the_last_settings_of_a_finite_space_are_the_models_too(optimizer):
    few = ["optimizer.search.grid=2"] if optimizer == "gp_ei" else []
    space = {"n": {"type": "int", "low": 1, "high": 8}}
    seen = origins(bolab.Tuner(space, optimizer=optimizer, overrides=few), 9)
    assert seen == 5 * ["initial"] + 3 * ["model"]


class Nearest(AnalyticAcquisitionFunction):
    """Closeness to the best observation, which it reads from the model."""

    def forward(self, X):
        best = self.model.train_inputs[0][self.model.train_targets.argmax()]
        return -torch.linalg.norm(X[:, 0] - best, dim=-1)


def test_an_analytic_acquisition_reads_the_observations():
    overrides = [f"optimizer.acquisition._target_='{__file__}:Nearest'"]
    tuner = bolab.Tuner(LINE, overrides=overrides)
    for x in (0.1, 0.3, 0.5, 0.7, 0.9):
        tuner.add({"x": x}, math.dist([x], [0.72]))
    assert tuner.ask().params["x"] == pytest.approx(0.7, abs=0.01)


def test_numerical_trouble_is_named_with_its_optimiser(monkeypatch, tmp_path, capsys):
    def singular(*args, **more):
        raise NotPSDError("singular")

    monkeypatch.setattr(Surrogate, "update", singular)
    assert origins(bolab.Tuner(LINE), 6)[-1] == "fallback"
    assert "gp_ei: trial 5 is a random stand-in (NotPSDError: singular)" in capsys.readouterr().err
    words = [
        "objective=branin",
        "optimizer=gp_ei",
        "budget=7",
        "seeds=1",
        "jobs=1",
        f"output={tmp_path}",
    ]
    assert main(["run", *words]) == 0
    printed = " ".join("".join(capsys.readouterr()).split())
    assert "stood in for gp_ei in 2 trials (NotPSDError: singular)" in printed


@pytest.mark.parametrize("optimizer", ["gp_ei", "gp_halving"])
def test_any_other_error_fails_the_search(optimizer, monkeypatch):
    monkeypatch.setattr(Surrogate, "update", lambda *args, **more: [][0])
    with pytest.raises(IndexError):
        origins(bolab.Tuner(LINE, optimizer=optimizer, fidelity=EPOCHS), 12)


def test_any_other_error_fails_a_command_with_its_traceback(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(Surrogate, "update", lambda *args, **more: [][0])
    words = ["objective=branin", "optimizer=gp_ei", "budget=7"]
    assert main(["run", *words, "seeds=1", "jobs=1", f"output={tmp_path / 'study'}"]) == 1
    assert "in <lambda>" in capsys.readouterr().err
    assert list(bolab.load(tmp_path / "study").runs.status) == ["failed"]
    with pytest.raises(IndexError):
        main(["tune", *words, f"output={tmp_path / 'search'}"])
    with pytest.raises(IndexError):
        main(["ask", str(tmp_path / "search")])

import doctest
import json
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bolab.core import problem as problem_module
from bolab.core import space as space_module
from bolab.core.errors import InputError
from bolab.core.space import Space

CHOICES = [None, True, 1, 1.5, "1", "None", "NA", "", [1, 2], "a b; c"]
UNIT = st.floats(0, 1) | st.sampled_from([0.0, 1.0])


@st.composite
def specs(draw):
    """Up to five parameters of every kind; later ones may depend on earlier, discrete ones."""
    spec, parents = {}, {}
    for name in "edcba"[: draw(st.integers(1, 5))]:
        kind = draw(st.sampled_from(["float", "int", "ordinal", "categorical"]))
        if kind == "float":
            low = draw(st.floats(1e-9, 1e6))
            high = low * draw(st.sampled_from([1, 1.001, 7, 1e9]))
            entry, values = {"low": low, "high": high, "log": draw(st.booleans())}, None
        elif kind == "int":
            low = draw(st.integers(1, 1000))
            values = list(range(low, low + draw(st.integers(1, 5))))
            entry = {"low": low, "high": values[-1], "log": draw(st.booleans())}
        else:
            values = draw(st.permutations(CHOICES))[: draw(st.integers(1, 4))]
            entry = {"choices": values}
        if parents and draw(st.booleans()):
            parent = draw(st.sampled_from(sorted(parents)))
            entry["when"] = {parent: parents[parent][: draw(st.integers(1, 2))]}
        spec[name] = {"type": kind, **entry}
        parents |= {name: values} if values else {}
    return dict(sorted(spec.items()))  # so children are declared before their parents


def is_valid(spec, params):
    for name, entry in spec.items():
        when = entry.get("when", {}).items()
        active = all(p in params and repr(params[p]) in map(repr, values) for p, values in when)
        if active != (name in params):
            return False
        if active and "choices" in entry and repr(params[name]) not in map(repr, entry["choices"]):
            return False
        if active and "low" in entry:
            typed = type(params[name]).__name__ == entry["type"]
            if not (typed and entry["low"] <= params[name] <= entry["high"]):
                return False
    return True


@given(specs(), st.lists(UNIT, min_size=5, max_size=5))
def test_any_point_of_the_cube_is_a_valid_setting_that_survives_a_journal(spec, units):
    space = Space(spec)
    params = space.decode(units[: space.dim])
    assert is_valid(spec, params)
    stored = Space(json.loads(json.dumps(space.to_dict())))
    assert stored.to_dict() == space.to_dict()
    assert stored.key(stored.check(json.loads(json.dumps(params)))) == space.key(params)


@given(specs(), st.lists(UNIT, min_size=5, max_size=5))
def test_snap_is_encode_after_decode(spec, units):
    space = Space(spec)
    point = np.array(units[: space.dim])
    encoded = space.encode(space.decode(point))
    np.testing.assert_allclose(space.snap(point[None])[0], encoded, atol=1e-9)
    np.testing.assert_allclose(
        space.encode(space.decode(np.nan_to_num(encoded))), encoded, atol=1e-9
    )


@given(specs())
def test_settings_lists_each_setting_of_a_finite_space_once(spec):
    space = Space(spec)
    keys = [space.key(params) for params in space.settings()]
    assert len(set(keys)) == len(keys)
    assert all(is_valid(spec, params) for params in space.settings())
    if space.is_finite:
        drawn = np.random.default_rng(0).random((50, space.dim))
        assert {space.key(space.decode(point)) for point in drawn} <= set(keys)


@pytest.mark.parametrize(
    ("entry", "ends"),
    [
        ({"type": "float", "low": 1e-5, "high": 0.1, "log": True}, "[1e-05, 0.1]"),
        ({"type": "int", "low": 1, "high": 1000, "log": True}, "[1, 1000]"),
        ({"type": "float", "low": 1, "high": 100}, "[1.0, 100.0]"),
    ],
)
def test_both_ends_are_reached_exactly(entry, ends):
    assert repr([Space({"x": entry}).decode([unit])["x"] for unit in (0, 1)]) == ends


def test_each_whole_number_is_equally_likely():
    space = Space({"x": {"type": "int", "low": -1, "high": 2}})
    drawn = Counter(space.decode([(i + 0.5) / 400])["x"] for i in range(400))
    assert drawn == {-1: 100, 0: 100, 1: 100, 2: 100}


def test_null_differs_from_inactive_and_inactive_values_are_dropped():
    space = Space(
        {
            "tree": {"type": "categorical", "choices": [True, False]},
            "depth": {"type": "ordinal", "choices": [None, 3], "when": {"tree": True}},
        }
    )
    assert space.key({"tree": True, "depth": None}) != space.key({"tree": True})
    assert space.check({"tree": False, "depth": 3}) == {"tree": False}
    assert math.isnan(space.encode({"tree": False})[1])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"type": "float", "low": 0, "high": 1, "log": True}, "a log range needs low > 0, got 0"),
        ({"type": "float", "low": 2, "high": 1}, "above high"),
        ({"type": "float", "low": 0, "high": math.inf}, "high: input should be a finite number"),
        ({"type": "float", "low": 0, "hihg": 1}, "unknown key 'hihg'; did you mean high?"),
        ({"type": "flaot", "low": 0, "high": 1}, "did you mean float?"),
        ({"low": 0, "high": 1}, "needs a type"),
        ({"type": "int", "low": 0.5, "high": 3}, "whole bounds"),
        ({"type": "int", "low": 0, "high": 2**63 - 1}, "within 1e15 of zero"),
        ({"type": "categorical", "choices": []}, "choices is empty"),
        ({"type": "categorical"}, "choices is missing"),
        ({"type": "categorical", "choices": "ab"}, "valid list"),
        ({"type": "categorical", "choices": ["a", "a"]}, "listed twice"),
        ({"type": "int", "low": 0, "high": 3, "default": 9}, "outside 0 to 3"),
        ({"type": "int", "low": 0, "high": 3, "when": {"lr": 1}}, "a cycle"),
        ({"type": "int", "low": 0, "high": 3, "when": {"solvr": "sgd"}}, "did you mean solver?"),
        ({"type": "int", "low": 0, "high": 3, "when": {"solver": "sdg"}}, "not one of the choices"),
    ],
)
def test_a_bad_parameter_is_refused_by_name_in_one_line(entry, message):
    with pytest.raises(InputError) as refusal:
        Space({"solver": {"type": "categorical", "choices": ["sgd", "adam"]}, "lr": entry})
    text = str(refusal.value)
    assert text.startswith("space.lr") and message in text and "\n" not in text


def test_too_many_parameters_are_refused():
    with pytest.raises(InputError, match="1,001 parameters is past the limit"):
        Space({f"p{i}": {} for i in range(1001)})


def test_a_setting_from_outside_takes_the_declared_types():
    space = Space(
        {
            "n": {"type": "int", "low": 1, "high": 4},
            "batch": {"type": "ordinal", "choices": np.array([16, 32])},
            "fixed": {"type": "float", "low": 1, "high": 1},
        }
    )
    assert (
        repr(space.check({"n": "3.0", "batch": np.float64(16)}))
        == "{'n': 3, 'batch': 16, 'fixed': 1.0}"
    )
    for n, message in [
        (3.5, "whole number"),
        (99, "outside"),
        ("", "a number"),
        (math.nan, "whole"),
    ]:
        with pytest.raises(InputError, match=f"^n: .*{message}"):
            space.check({"n": n, "batch": 16})
    with pytest.raises(InputError, match="batch: no value given"):
        space.check({"n": 1})


def test_too_few_coordinates_do_not_end_a_loop_in_silence():
    space = Space({name: {"type": "float", "low": 0, "high": 1} for name in "ab"})
    with pytest.raises(InputError, match="expected 2 coordinates, got 1"):
        list(map(space.decode, [[0.5, 0.5], [0.5]]))


@pytest.mark.parametrize("module", [space_module, problem_module])
def test_the_docstrings_examples_hold(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed

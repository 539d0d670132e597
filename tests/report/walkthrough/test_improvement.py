from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import norm

from bolab.report.walkthrough.captions import why
from bolab.report.walkthrough.frame import zoom
from bolab.report.walkthrough.replay import Improvement


def test_the_terms_of_a_point_just_below_the_incumbent():
    found = Improvement.of([0.83], [0.06], 0.85)
    terms = found.exploit[0], found.explore[0], found.ei[0]
    assert terms == pytest.approx((-0.007389, 0.022643, 0.015254), abs=5e-7)


@pytest.mark.filterwarnings("error")
def test_without_doubt_only_a_certain_gain_is_left():
    found = Improvement.of([0.85, 0.5, 1.0], [0, 0, 0], 0.85)
    assert found.ei.tolist() == [0, 0, pytest.approx(0.15)]
    assert found.explore.tolist() == [0, 0, 0]


@pytest.mark.parametrize(("mean", "sigma"), [(0, 1), (-3, 0.7), (4, 2)])
def test_the_sum_is_the_expected_gain(mean, sigma):
    gain = norm(mean, sigma).expect(lambda outcome: outcome - 0.5, lb=0.5)
    assert Improvement.of([mean], [sigma], 0.5).ei[0] == pytest.approx(gain, rel=1e-4)


def test_it_is_never_negative():
    assert Improvement.of(np.linspace(-45, 0, 9001), 1.0, 0.0).ei.min() == 0


@pytest.mark.parametrize(("width", "zoomed"), [(0.002, True), (0.1, False)])
def test_only_a_narrow_peak_is_enlarged(width, zoomed):
    x, panel = np.linspace(0, 1, 2001), Figure().add_subplot()
    found = Improvement.of(np.exp(-(((x - 0.3) / width) ** 2)), 0 * x, 0.0)
    window = zoom(SimpleNamespace(x=x, chosen=0.3, improvement=found), panel)
    assert (window is not None) == zoomed
    assert not zoomed or 0.29 < window[0] < 0.3 - width < 0.3 + width < window[1] < 0.31


@pytest.mark.parametrize(
    ("mean", "word"),
    [
        (2, "exploiting"),
        (0.6, "exploiting"),
        (0.3, "exploring"),
        (-0.1, "exploring"),
        (-2, "exploring"),
    ],
)
def test_the_reason_follows_the_larger_term(mean, word):
    found = Improvement.of([mean], [1], 0.0)
    assert word in why(found, "model") and "local" not in why(found, "model")
    assert "a local step" in why(found, "local")

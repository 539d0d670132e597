"""Copy, the dots of a front and the fields of a study, as a user works them."""

import shutil

import numpy as np
import pytest
import yaml

from bolab.core.problem import declared_problem
from bolab.report.page import report_page
from bolab.report.results import load
from tests.analysis.scripted import Script, race, write_study
from tests.report.firefox import running
from tests.report.layout import overflow

ADD_A_FIELD = "document.body.prepend(document.createElement('textarea'))"
#: More settings than a page could show as a sample.
SETTINGS = [{"x": x} for x in np.random.default_rng(0).random(60).tolist()]


def page_of(folder):
    (folder / "page.html").write_text(report_page(load(folder), [], folder, 0), "utf-8")
    return folder / "page.html"


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    space = {"x": {"type": "float", "low": 0, "high": 1}}
    problem = declared_problem(space, goals={"a": "minimize", "b": "maximize"})
    values = [{"a": params["x"], "b": params["x"] ** 0.5} for params in SETTINGS]
    script = Script("random", values, problem=problem, params=SETTINGS)
    return page_of(write_study(tmp_path_factory.mktemp("front"), [script]))


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if not (program := shutil.which("firefox-esr")):
        pytest.skip("firefox-esr is not on PATH")
    with running(program, tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.mark.parametrize("width", [1440, 390])
def test_each_setting_of_a_front_has_its_dot_and_is_copied_in_full(front, visit, width):
    page, trouble = visit(front, width)
    dots = page.locator("#chart-front [data-mark='the front'] [data-trial]")
    assert dots.count() == page.locator("tr button.copy").count() == len(SETTINGS)
    assert overflow(page) == []
    dots.last.click()
    trial = max(range(len(SETTINGS)), key=lambda number: SETTINGS[number]["x"])
    row = page.locator("tr.lit").first
    assert row.locator("[data-head=trial]").inner_text() == str(trial)
    row.locator("button").click()
    row.get_by_text("Copied").wait_for()
    page.evaluate(ADD_A_FIELD)
    page.press("textarea", "ControlOrMeta+v")
    assert yaml.safe_load(page.input_value("textarea")) == SETTINGS[trial]
    assert not trouble


@pytest.mark.parametrize(
    ("button", "setting"),
    [("#copy", min(SETTINGS, key=lambda p: p["x"])), ("tr[data-trial='7'] button", SETTINGS[7])],
)
def test_firefox_copies_a_setting(front, firefox, button, setting):
    firefox.open(front)
    firefox.click(button)
    firefox.evaluate(ADD_A_FIELD)
    firefox.type("textarea", "\ue009v")  # Ctrl-V
    assert yaml.safe_load(firefox.evaluate("document.querySelector('textarea').value")) == setting


def test_firefox_answers_from_the_fields(tmp_path, firefox):
    path = page_of(write_study(tmp_path, race(60)))
    for time, deadline, winner in (("40min", "10h", "model"), ("10ms", "0.5s", "random")):
        firefox.open(path)
        firefox.type("#eval-time", time)
        firefox.type("#deadline", deadline)
        assert f"{winner} wins" in firefox.evaluate("document.getElementById('reply').innerText")

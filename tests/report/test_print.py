import re
import shutil
import subprocess
from itertools import pairwise

import matplotlib
import pytest
from matplotlib.figure import Figure

from bolab.core.clock import parse_duration
from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.report import tables
from bolab.report.figures import canvas
from bolab.report.page import report_page
from bolab.report.results import load
from tests.analysis.scripted import LINE, Script, race, write_study

NAMES = [
    "gp_ei[kernel=matern52,acquisition=log_ei,model=input_warp]",
    "αβγδεζηθικλμνξοπρςστυφχψω ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ ϵϕάµ",
    "successive_halving",
    r"[*] \input{x} $5 & 50%_#1 ~^<|>",
    "Größe é ñ ą þ č ø 学习率 🙂 x² ≤ 5° “so”",
    "A" * 80,
]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
@pytest.mark.parametrize(
    ("options", "values"),
    [
        ("10pt", -1.234567e-7),
        ("12pt", 0.98765),
        ("10pt", 1e9),
        ("twocolumn", 0.5),
        ("twocolumn", 100),
    ],
)
def test_the_table_compiles_within_the_text_width(tmp_path, options, values):
    problem = Problem(LINE.space, optimum=None if values == 100 else -1.0, metric="λ_max")
    scripts = [
        Script(
            name, [values * (1 + 1e-2 * (place + seed))], seed, objective, problem, overhead=0.0123
        )
        for objective in NAMES[:2]
        for place, name in enumerate(NAMES)
        for seed in range(6)
    ]
    results = load(write_study(tmp_path, scripts))
    (tmp_path / "summary.tex").write_text(tables.latex(results.summary, results.standings), "ascii")
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
        r"\setbox0\hbox{\input{summary}\unskip}\typeout{WIDTH \the\wd0 OF \the\linewidth}"
        r"\input{summary}\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-1500:]
    assert r"Overfull \hbox" not in done.stdout
    width, room = map(float, re.search(r"WIDTH ([\d.]+)ptOF ([\d.]+)pt", done.stdout).groups())
    assert width <= room + 0.01


def test_the_latex_of_ordinary_names_reads_as_typed(results):
    for table in (tables.latex, tables.problems_by_methods):
        text = table(results.summary, results.standings)
        assert "evaluations" in text and r"\penalty" not in text


@pytest.mark.parametrize(
    ("label", "recipe", "title"),
    [
        ("bbob", {"benchmark": "bolab:Bbob", "task": 8, "dim": 1}, "BBOB f8, 1-D"),
        ("bbob[task=8,noise=1]", {"benchmark": "bolab:Bbob", "task": 8}, "BBOB f8 [noise=1]"),
        ("levy[dim=1]", {"benchmark": "bolab:Continuous", "dim": 1}, "levy, 1-D"),
        ("mine", {"task": "of my own"}, "mine"),
    ],
)
def test_a_title_names_its_task(tmp_path, label, recipe, title):
    results = load(write_study(tmp_path, [Script("a", [2, 1], objective=label, recipe=recipe)]))
    assert results.plot(ax=Figure().add_subplot()).get_title() == title


@pytest.mark.parametrize("low", [3e-5, 0.7, 47.0, 5000.0])
@pytest.mark.parametrize("factor", [1.003, 1.5, 9, 30, 900, 1e8])
def test_time_ticks_are_round_and_do_not_overlap(low, factor):
    with canvas.styled():
        figure, (panel,) = canvas.panels(1, {}, (4.3, 2.9))
        panel.plot([low, low * factor], [0, 1])
        canvas.scale(panel, "x", [low, low * factor], seconds=True)
        labels = panel.get_xticklabels()
        boxes = [label.get_window_extent(figure.canvas.get_renderer()) for label in labels]
    assert boxes and all(left.x1 < right.x0 for left, right in pairwise(boxes))
    for label, tick in zip(labels, panel.get_xticks(), strict=True):
        assert parse_duration(label.get_text(), "tick") == pytest.approx(tick)
        assert factor < 1.1 or len(label.get_text().split()[0].replace(".", "").strip("0")) <= 2


def test_the_break_even_stands_with_the_verdict(tmp_path):
    page = report_page(load(write_study(tmp_path, race(60))), [], tmp_path, 0)
    assert "is worth its overhead" in page.partition('id="your-case"')[0]


def test_greek_and_accents_are_spelt_for_latex():
    assert tables.latex_text("λ Ω é") == r"$\lambda$ $\Omega$ \'{e}"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return load(write_study(tmp_path_factory.mktemp("study"), race(60, seeds=3)))


def test_a_plot_is_drawn_on_the_users_axes_in_their_style(results):
    style = {"axes.prop_cycle": matplotlib.cycler(color=["red", "navy"]), "lines.linewidth": 5}
    with matplotlib.rc_context(style | {"font.size": 21}):
        before, ax = dict(matplotlib.rcParams), Figure().add_subplot()
        ax.plot([1, 2], [1, 1], label="$mine$")
        assert results.plot("f", axis="cost", ax=ax) is ax
        assert dict(matplotlib.rcParams) == before
    lines = {line.get_label(): line for line in ax.lines}
    model, random = lines["model"], lines["random"]
    assert (model.get_color(), random.get_color(), model.get_linewidth()) == ("red", "navy", 5)
    assert model.get_linestyle() != random.get_linestyle()
    assert random.get_ydata() == pytest.approx(1 / random.get_xdata().astype(int))
    assert [text.get_text() for text in ax.get_legend().texts] == ["$mine$", "model", "random"]
    assert ax.xaxis.label.get_size() == 21 and "lower is better" in ax.get_ylabel()


def test_a_plot_makes_its_own_axes_and_names_a_mistake(results):
    from matplotlib import pyplot

    assert results.plot().get_xlabel() == "wall-clock time (s)"
    pyplot.close()
    with pytest.raises(InputError, match=r"unknown objective 'ff'.*f"):
        results.plot("ff")
    with pytest.raises(InputError, match=r"unknown axis 'wall'.*wall_seconds"):
        results.plot("f", axis="wall")


def test_a_notebook_shows_the_verdict_and_the_ranking(tmp_path):
    shown = load(write_study(tmp_path, [Script("<b>", [1]), Script("c", [2])]))._repr_html_()
    assert "&lt;b&gt; is ahead" in shown and "<td>&lt;b&gt;</td>" in shown and "<b>" not in shown

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal
from PIL import Image

from bolab.cli.main import main
from bolab.core.problem import Problem
from bolab.core.records import Prediction
from bolab.core.space import Space
from bolab.report import tables
from bolab.report.figures.canvas import looks, panels, styled
from bolab.report.figures.chart import PALETTE
from bolab.report.output import write
from bolab.report.page import report_page
from bolab.report.results import load, rebuild
from bolab.report.sentences import answer
from bolab.report.terminal import print_ranking
from bolab.report.words import shorten
from tests.analysis.scripted import Script, race, write_study
from tests.report.layout import overflow

HOSTILE = r"<script>alert(1)</script> $\x$ [/b] 50%_|"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    scripts = race(60)
    scripts += [
        Script(name, [1, 1], objective=HOSTILE, machine="two") for name in ("model", HOSTILE)
    ]
    scripts += [Script("random", [None], objective="../broken", entry={"error": HOSTILE})]
    folder = write_study(tmp_path_factory.mktemp("study"), scripts, command=f"bolab run {HOSTILE}")
    (folder / "config.yaml").write_text("")
    write(folder)
    return folder


def test_every_table_and_figure_is_written(study):
    assert all(
        (study / f"{t}.{kind}").exists() for t in load(study).written for kind in ("csv", "parquet")
    )
    pictures = {path.stem for path in (study / "plots").glob("*.png")}
    assert pictures == {path.stem for path in (study / "plots").glob("*.pdf")}
    assert {"f.wall_clock", "f.cost", "f.map", "broken.cost", "overhead", "overview"} <= pictures
    assert not any(b"/Type3" in path.read_bytes() for path in (study / "plots").glob("*.pdf"))
    assert b"/FontFile2" in (study / "plots" / "f.cost.pdf").read_bytes()
    pixels = Image.open(study / "plots" / "f.cost.png").convert("RGB").getcolors(10**6)
    drawn = {"#{:02X}{:02X}{:02X}".format(*color) for count, color in pixels if count > 300}
    assert {look.color for look in looks(["model", "random"]).values()} <= drawn


@pytest.mark.parametrize("width", [1280, 800, 390])
def test_the_page_is_offline_inert_and_fits(study, visit, width):
    page, trouble = visit(study / "report.html", width)
    assert page.locator("h2").first.inner_text() == "Verdict"
    assert page.locator(".verdict a").nth(1).inner_text() == HOSTILE
    assert page.locator("pre").last.inner_text() == f"bolab run {HOSTILE}"
    assert "different machines (one; two)" in page.inner_text("main")
    assert "against random when an evaluation takes over 100 ms" in page.inner_text("main")
    assert overflow(page) == []
    links = [link.get_attribute("href") for link in page.locator("a:not([href^='#'])").all()]
    assert {"summary.csv", "summary.tex", "plots/f.cost.pdf", "config.yaml"} <= set(links)
    assert all((study / link).exists() for link in links)
    assert "bolab run study=config.yaml" in page.inner_text("main")
    assert page.locator("img").first.evaluate("i => (i.loading = 'eager', i.decode())") is None
    assert not trouble


def test_a_page_on_other_terms_names_the_command_that_gives_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("one", "two")):
        scripts = [Script(optimizer, [2, 1], seed) for optimizer in "ab"]
        (write_study(Path(name), scripts, command="bolab run") / "config.yaml").write_text("")
    Path("theirs.csv").write_text("objective,optimizer,seed,value\nf,c,0,3\nf,c,0,2\n")
    results = rebuild([Path("one"), Path("two"), Path("theirs.csv")], 2400, 1e-5, "b")
    Path("priced").mkdir()
    page = report_page(results, [], Path("priced"), 0)
    assert "not the recorded ones" in page and "re-priced at 40 min" in page
    *runs, report = re.findall(r"<pre>(bolab \w+ .*)</pre>", page)
    monkeypatch.chdir("priced")
    for line in runs:  # as if each had been run
        *_, config, output = (word.partition("=")[2] for word in line.split())
        shutil.copytree(Path(config).parent, output)
    assert main(shlex.split(report)[1:]) == 0
    assert_frame_equal(load("page").summary, results.summary, check_dtype=False)
    monkeypatch.chdir(tmp_path)
    assert "bolab report" not in report_page(load("one"), [], Path("one"), 0).split("reproduce")[-1]


def test_a_hundred_objectives_can_be_filtered(tmp_path, visit):
    scripts = [Script("a", [1], objective=f"task {n}") for n in range(100)]
    path = tmp_path / "report.html"
    path.write_text(report_page(load(write_study(tmp_path, scripts)), [], tmp_path, 0), "utf-8")
    page, trouble = visit(path, 1280)
    page.fill("#filter", "task 42")
    page.click(".verdict:visible a")
    assert page.locator("details[open] summary").all_inner_texts() == ["task 42"]
    assert page.locator("details:visible").count() == 1
    assert not trouble


def test_a_single_search_shows_its_best_and_stale_figures_go(tmp_path):
    write(write_study(tmp_path, [Script("a", [None], objective="old")]))
    (tmp_path / "plots" / "mine.png").write_bytes(b"")
    problem = Problem(Space({"depth": {"type": "categorical", "choices": [3, None]}}))
    params = [{"depth": 3}, {"depth": None}]
    write(
        write_study(
            tmp_path, [Script("a", [2, 0.125], problem=problem, params=params)], kind="tune"
        )
    )
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "is 0.125 (lower is better)" in page and ">depth: null</pre>" in page
    left = {path.name.partition(".")[0] for path in (tmp_path / "plots").glob("*.png")}
    assert left == {"f", "mine"}


def test_users_text_stays_text_in_the_terminal_and_in_tables(study, capsys):
    results = load(study)
    print_ranking(results)
    assert HOSTILE in capsys.readouterr().out
    assert r"\<script\>alert(1)\</script\> \$\\x\$ [/b] 50%\_\|" in tables.markdown(
        results.summary, results.standings
    )


def test_long_names_stay_on_one_line_of_the_terminal(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    name = "gp_ei[kernel=matern52,acquisition=log_ei]"
    scripts = [Script(name, [1 / (7 + seed)], seed, overhead=0.0123) for seed in range(3)]
    print_ranking(load(write_study(tmp_path, scripts)))
    assert capsys.readouterr().out.splitlines()[2].split()[:3] == ["1", name, "0.125"]


def test_one_optimiser_on_many_objectives_is_shown(tmp_path, capsys):
    print_ranking(load(write_study(tmp_path, [Script("a", [1], objective=c) for c in "bcdefghij"])))
    assert capsys.readouterr().out.count("a reaches 1") == 9


def test_a_lead_on_equal_medians_is_explained(tmp_path):
    finals = {"a": [0, 2, 3], "b": [1, 2, 4]}
    scripts = [Script(n, [v], seed) for n in finals for seed, v in enumerate(finals[n])]
    (standing,) = load(write_study(tmp_path, scripts)).standings
    assert "a is better than b on 2 of 3 seeds, and level on 1" in answer(standing)


def test_an_axis_factor_is_clear_of_the_title():
    with styled():
        figure, (panel,) = panels(1, {})
        panel.plot([1e7, 3e7])
        title = panel.set_title("wide")
        figure.draw_without_rendering()
    factor = panel.yaxis.offsetText
    assert factor.get_text() == "1e7"
    assert 0 < factor.get_window_extent().x1 <= title.get_window_extent().x0 + 1e-6


def test_large_values_that_differ_are_shown_to_differ(tmp_path):
    results = load(write_study(tmp_path, [Script("a", [1e9 + 0.4]), Script("b", [1e9 + 2.5])]))
    assert [row["median"] for row in tables.cells(results.summary)] == [
        "1000000000.4",
        "1000000002.5",
    ]


def test_each_optimiser_has_its_own_stable_look():
    names = [f"gp_ei[kernel={n}]" for n in range(30)] + ["random", "gp_ei"]
    found = looks(names)
    assert len({(look.linestyle, look.marker) for look in found.values()}) == len(names)
    assert found["random"] == looks(["random"])["random"]
    assert found["gp_ei"].color == PALETTE[0]


def test_long_names_of_variants_stay_distinct_in_figures():
    names = [f"gp_ei[kernel={k},acquisition=ucb,model=input_warp]" for k in ("rbf", "matern52")]
    assert [shorten(name, 30) for name in names] == [
        "gp_ei[rbf,ucb,input_warp]",
        "gp_ei[matern52,ucb,input_warp]",
    ]


def test_the_report_of_a_study_needs_no_torch(tmp_path):
    write_study(tmp_path, [Script("a", [5, 3, 4, 1, 2, 6])])
    code = (
        "import sys; from bolab.cli.main import main;"
        "sys.exit(main(['report', sys.argv[1]]) or 'torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path], check=False).returncode == 0
    assert "is 1 (lower is better)" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[1.7e308, 1.7e308, 1e-300], [1.0, -1.7e308]])
def test_extreme_values_are_drawn_and_kept(tmp_path, values):
    script = Script("a", values, predictions=[Prediction(1, 0, 2)] * len(values))
    assert write(write_study(tmp_path, [script])).trials["value"].tolist() == values
    assert (tmp_path / "plots" / "f.predictions.png").exists()

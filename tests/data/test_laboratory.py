import csv
import math

import openpyxl
import pytest

from bolab.cli.main import main
from bolab.store.run import Run, read_run

PROBLEM = """
space:
  temperature: {type: float, low: 20, high: 120, step: 5}
  ratio: {type: float, low: 1, high: 9}
  additive: {type: categorical, choices: ["=1+1", "-OH", "007", "水", null]}
goals: {yield: maximize, cost: minimize}
constraints: [impurity <= 2]
"""
HEADER = ["id", "temperature", "ratio", "additive", "yield", "cost", "impurity", "search"]


@pytest.fixture(autouse=True)
def laboratory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.yaml").write_text(PROBLEM, encoding="utf-8")


def ask(name, *args):
    start = ["objective=./p.yaml", "optimizer=random"]
    start = [] if "--pending" in args else start
    assert main(["ask", "lab", *start, *(args or ["n=4"]), f"sheet={name}"]) == 0
    return load(name)


def load(name):
    if name.endswith("xlsx"):
        return [list(row) for row in openpyxl.load_workbook(name).active.values]
    with open(name, encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        return list(csv.reader(file))


def save(name, rows, delimiter=","):
    if name.endswith("xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
        book.save(name)
        return
    with open(name, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        csv.writer(file, delimiter=delimiter).writerows(rows)


def tell(name, rows=None, delimiter=","):
    if rows:
        save(name, rows, delimiter)
    return main(["tell", "lab", f"sheet={name}"])


@pytest.fixture
def history(tmp_path):
    return lambda: read_run(tmp_path / "lab/journal/search.jsonl").history


@pytest.mark.parametrize("name", ["week1.csv", "week1.xlsx"])
def test_the_round_trip(name, history, tmp_path):
    header, *rows = ask(name)
    asked = dict(history().pending)
    assert header == HEADER
    rows[0][4:], rows[1][4:] = [71, 2, 0.5], [80.5, 1, 3]
    rows[0][1], rows[2][4] = 62, "Failed"
    rows[3][4] = 12
    assert tell(name, [header, *reversed(rows)]) == 0
    results = {result.trial.id: result for result in history().results}
    assert results[0].trial.params == asked[0].params | {"temperature": 62}
    assert results[0].outcome.metrics == {"yield": 71, "cost": 2, "impurity": 0.5}
    assert results[1].trial.params == asked[1].params
    assert (results[2].outcome.status, results[3].outcome.status) == ("failed", "partial")
    assert history().best.trial == 0

    journal = tmp_path / "lab/journal/search.jsonl"
    before = journal.read_bytes()
    assert (tell(name), journal.read_bytes()) == (0, before)
    rows[3][4:], rows[0][4] = [12, 1, 1], 17
    tell(name, [header, *rows])
    assert sorted(r.outcome.value or 0 for r in history().results) == [0, 12, 17, 80.5]


def test_any_way_of_saving_gives_the_same_results(history):
    header, *rows = ask("week1.xlsx")
    asked = [trial.params for trial in history().pending.values()]
    saved = [
        ["x", n, f"{t:g} °C", f"{ratio:.6g}".replace(".", ","), additive, f"{n},5", "1.250,5", "0"]
        for n, t, ratio, additive, *_ in rows
    ]
    units = ["", "", "°C", "", "", "%", "€", "%"]
    table = [["Week 1"], [], ["Notes", *map(str.upper, header)], units, *saved, [], ["done by A"]]
    assert tell("back.csv", table, delimiter=";") == 0
    results = history().results
    assert [result.trial.params for result in results] == asked
    assert [result.outcome.value for result in results] == [0.5, 1.5, 2.5, 3.5]
    assert results[0].outcome.metrics["cost"] == 1250.5


def test_a_setting_outside_its_range_and_an_extra_row_are_kept(history):
    header, *rows = ask("week1.csv", "n=1")
    rows[0][1], rows[0][4:] = 130, [99, 1, 1]
    for _ in range(2):
        assert tell("week1.csv", [header, *rows, ["", 50, 2, 7, 60, 1, 1]]) == 0
    outside, extra = history().results
    assert (outside.trial.params["temperature"], outside.trial.advisory) == (130, True)
    assert extra.trial.params == {"temperature": 50, "ratio": 2, "additive": "007"}
    assert history().best.value == 60


def test_text_like_a_formula_stays_text():
    ask("a.xlsx", "n=30")
    cells = [cell for row in openpyxl.load_workbook("a.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}
    assert {"'=1+1", "'-OH"} <= {row[3] for row in ask("a.csv", "--pending")}


def test_no_file_is_written_over_and_no_trial_is_spent_on_it(history, tmp_path, capsys):
    header, *rows = ask("week1.csv")
    rows[0][4] = 71
    save("week1.csv", [header, *rows])
    before = (tmp_path / "week1.csv").read_bytes()
    assert main(["ask", "lab", "n=4", "sheet=week1.csv"]) == 2
    assert "never written over" in capsys.readouterr().err
    assert ((tmp_path / "week1.csv").read_bytes(), len(history().trials)) == (before, 4)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        (4, "71%", "column yield: it holds '71%'"),
        (4, "about 70", "without a unit"),
        (0, 0, "trial 0 is in row 2 too"),
        (0, 44, "no trial 44"),
        (3, "acetone", "not one of the choices"),
    ],
)
def test_an_unclear_row_is_named_and_nothing_is_recorded(history, capsys, column, cell, message):
    header, *rows = ask("week1.csv", "n=2")
    rows[0][4:] = rows[1][4:] = [1, 1, 1]
    rows[1][column] = cell
    assert tell("week1.csv", [header, *rows]) == 2
    error = capsys.readouterr().err
    assert "row 3" in error and message in error
    assert not history().results


def test_another_search_s_sheet_writes_over_no_result(history):
    header, row = ask("week1.csv", "n=1")
    tell("week1.csv", [header, [*row[:4], 1, 1, 1]])
    assert tell("other.csv", [header, [0, 21, 1.5, "水", 2, 2, 2]]) == 2
    assert history().best.value == 1


def test_named_results_on_the_command_line(history, capsys):
    ask("week1.csv", "n=1")
    assert main(["tell", "lab", "0", "yield=71", "cost=2"]) == 2
    assert "impurity" in capsys.readouterr().err
    assert main(["tell", "lab", "0", "yield=71", "cost=2", "impurity=1", "temperature=62"]) == 0
    best = history().best
    assert (best.params["temperature"], best.metrics) == (
        62,
        {"yield": 71, "cost": 2, "impurity": 1},
    )


def test_a_mixture_saved_with_two_decimals_can_still_be_the_answer(history, tmp_path):
    part = "{type: float, low: 0, high: 1}"
    (tmp_path / "p.yaml").write_text(
        f"space: {{a: {part}, b: {part}, c: {part}}}\nconstraints: [a + b + c == 1]"
    )
    header, *rows = ask("week1.xlsx", "n=20")
    rows = [[row[0], *(round(share, 2) for share in row[1:4]), 1] for row in rows]
    assert any(abs(sum(row[1:4]) - 1) > 0.005 for row in rows)
    rows[0][1] += 0.2
    assert tell("week1.xlsx", [header, *rows]) == 0
    assert [result.trial.id for result in history().results if result.trial.advisory] == [0]


def test_the_report_counts_a_row_outside_the_space_and_offers_no_command_to_rerun(tmp_path):
    header, *rows = ask("week1.csv", "n=2")
    rows[0][4:], rows[1][4:], rows[0][1] = [71, 2, 0.5], [60, 1, 1], 130
    assert tell("week1.csv", [header, *rows]) == 0
    assert main(["report", "lab"]) == 0
    page = (tmp_path / "lab/report.html").read_text(encoding="utf-8")
    assert "1 result of another task or outside the space" in page
    assert "output=again" not in page


def test_a_name_on_the_command_line_may_be_in_any_case_but_not_misspelt(history, capsys):
    ask("week1.csv", "n=1")
    results = ["tell", "lab", "0", "Yield=71", "cost=2", "impurity=1"]
    assert main([*results, "temprature=62"]) == 2
    assert "did you mean temperature?" in capsys.readouterr().err
    assert main([*results, "Temperature=62", "colour=3"]) == 0
    assert "further results: colour" in capsys.readouterr().out
    assert (history().best.params["temperature"], history().best.value) == (62, 71)


def test_a_failed_experiment_of_one_s_own_counts_once(history):
    header, _ = ask("week1.csv", "n=1")
    own = [["", 50, 2, "水", "failed"], ["", 60, 3, "水", 5, 1, 1]]
    for _ in range(2):
        assert tell("week1.csv", [header, *own]) == 0
    assert [result.outcome.value for result in history().results] == [None, 5]


def test_a_workbook_shows_few_digits_and_a_narrow_range_loses_no_change(history, tmp_path):
    (tmp_path / "p.yaml").write_text("space: {kelvin: {type: float, low: 1000, high: 1002}}")
    header, *rows = ask("week1.xlsx", "n=8")
    assert openpyxl.load_workbook("week1.xlsx").active["B3"].number_format == "0.000"
    asked = [row[1] for row in rows]
    for digits in (3, 0):
        assert tell("week1.xlsx", [header, *([n, round(k, digits), 1] for n, k, *_ in rows)]) == 0
        recorded = [result.trial.params["kelvin"] for result in history().results]
        assert recorded == pytest.approx([round(k, digits) for k in asked], abs=0.02)
        assert (recorded == pytest.approx(asked, abs=1e-9)) == (digits == 3)


ONE_GOAL = """
space: {x: {type: float, low: 0, high: 100}, base: {type: categorical, choices: [K, Na]}}
direction: maximize
"""


@pytest.fixture
def week(tmp_path):
    """A filled sheet, told together with a row of the experimenter's own that gave 990."""
    (tmp_path / "p.yaml").write_text(ONE_GOAL)
    header, *rows = ask("week.csv", "n=2")
    rows[0][3], rows[1][3] = 20, 30
    assert tell("week.csv", [header, *rows, ["", 50, "K", 990]]) == 0
    return [header, *rows]


def told(history):
    return [(r.trial.params["x"], r.outcome.value) for r in history().results[2:]]


@pytest.mark.parametrize("name", ["week.csv", "copy.xlsx"])
@pytest.mark.parametrize("edit", [[50, "K", 9.9], [5, "K", 990], [5, "Na", 9.9]])
def test_a_row_without_an_id_is_corrected_by_the_id_that_it_got(week, history, capsys, name, edit):
    assert tell(name, [*week, ["", *edit]]) == 2
    assert "may correct trial 2" in capsys.readouterr().err
    assert told(history) == [(50, 990)]
    for step in ([*edit[:2], 990], edit, edit):
        assert tell(name, [*week, [2, *step]]) == 0
    assert tell(name, [*week, ["", *edit]]) == 0
    assert told(history) == [(edit[0], edit[2])]


def test_a_repeat_in_a_file_of_a_used_name_writes_over_nothing(week, history, capsys):
    assert tell("week.csv", [week[0], ["", 50, "K", 970]]) == 2
    assert "a new id such as A1" in capsys.readouterr().err
    for result in (970, 970, 97):
        assert tell("week.csv", [week[0], ["A1", 50, "K", result]]) == 0
    assert told(history) == [(50, 990), (50, 97)]


def test_rows_beside_the_earlier_one_or_unlike_it_are_new(week, history):
    assert tell("week.csv", [*week, ["", 50, "K", 970], ["", 50, "K", 990]]) == 0
    assert tell("week.csv", [week[0], ["", 60, "Na", 5]]) == 0
    assert tell("week.csv", [*week, ["B1", 50, "K", 970], ["B2", 50, "K", 990]]) == 0
    assert told(history) == [(50, 990), (50, 970), (60, 5)]


@pytest.mark.parametrize(("seed", "columns"), [(0, 8), (1, 8), (1, 7)])
def test_another_search_s_sheet_is_refused(history, capsys, seed, columns):
    ask("ours.csv")
    other = ["objective=./p.yaml", "optimizer=random", f"seed={seed}", "n=4", "sheet=other.csv"]
    assert main(["ask", "second/lab", *other]) == 0
    header, *rows = load("other.csv")
    rows = [[*row[:4], 1, 1, 1, row[7]] for row in rows]
    assert tell("other.csv", [row[:columns] for row in (header, *rows)]) == 2
    assert "another search" in capsys.readouterr().err
    assert not history().results


def test_a_sheet_still_belongs_to_a_folder_that_moved(tmp_path):
    header, row = ask("week1.csv", "n=1")
    save("week1.csv", [header, [*row[:4], 1, 1, 1, row[7]]])
    (tmp_path / "lab").rename(tmp_path / "moved")
    assert main(["tell", "moved", "sheet=week1.csv"]) == 0


def test_a_failure_without_any_number_is_a_failure(history, tmp_path):
    (tmp_path / "p.yaml").write_text("space: {base: {type: categorical, choices: [K, Na, Li]}}")
    header, row = ask("week1.csv", "n=1")
    own = min({"K", "Na"} - {row[1]})
    assert tell("week1.csv", [header, row, ["", own, "failed"]]) == 0
    assert [(r.trial.params["base"], r.outcome.failed) for r in history().results] == [(own, True)]
    assert tell("week1.csv", [header, row, ["", "Li", "about 3"]]) == 2


@pytest.mark.parametrize("absent", [4, 5, 6])
@pytest.mark.parametrize("own", [False, True])
def test_a_row_with_some_results_is_kept_and_is_not_the_answer(history, absent, own):
    header, row = ask("week1.csv", "n=1")
    row[:7] = [*(["", 50, 2, "水"] if own else row[:4]), 71, 2, 1]
    assert tell("week1.csv", [header, [*row[:absent], "", *row[absent + 1 :]]]) == 0
    (result,), problem = history().results, history().problem
    measured = [problem.measured(result.outcome, name) for name in problem.metrics]
    expected = [math.nan if n == absent else row[n] for n in (4, 5, 6)]
    assert measured == pytest.approx(expected, nan_ok=True)
    assert not (result.outcome.failed or history().best or history().leaderboard.front)
    assert len(ask("again.csv", "--pending")) == 2
    rest = row if own else [*row[:4], *(row[n] if n == absent else "" for n in (4, 5, 6))]
    assert tell("later.csv", [header, rest]) == 0
    assert len(history().results) == 1
    assert history().best.metrics == {"yield": 71, "cost": 2, "impurity": 1}


def test_earlier_rows_with_some_results_are_kept_once_and_completed(history, tmp_path):
    rows = [HEADER[1:7], [50, 2, "水", "", 3, 1], [60, 2, "水", 70, 2, 1], [70, 2, "水"]]
    save("old.csv", rows)
    for name in ("week1.csv", "week2.csv"):
        ask(name, "n=1", "history=old.csv")
    assert [r.outcome.status for r in history().results] == ["partial", "ok"]
    rows[1][3] = 80
    save("old.csv", rows)
    ask("week3.csv", "n=1", "history=old.csv")
    assert [r.outcome.value for r in history().results] == [80, 70]


def test_a_row_of_totals_below_rows_of_one_s_own_is_left_out(week, history):
    assert tell("week.csv", [*week, ["", 50, "K", 990], ["Mean", 40, "", 346]]) == 0
    assert told(history) == [(50, 990)]


def test_a_row_keeps_its_id_through_a_correction_on_the_command_line(week, history):
    assert tell("week.csv", [week[0], ["A1", 60, "K", 1]]) == 0
    assert main(["tell", "lab", "3", "2"]) == 0
    assert tell("week.csv", [week[0], ["A1", 60, "K", 3]]) == 0
    assert told(history) == [(50, 990), (60, 3)]


def test_a_mixture_as_weighed_counts_and_a_wrong_sum_is_named(history, tmp_path, capsys):
    part = "{type: float, low: 0, high: 100}"
    (tmp_path / "p.yaml").write_text(
        f"space: {{a: {part}, b: {part}, c: {part}}}\nconstraints: [a + b + c == 100]"
    )
    header, row = ask("week1.csv", "n=1")
    assert tell("week1.csv", [header, [0, 60, 23.1, 17, 2, row[5]], ["", 60, 32, 17, 1]]) == 0
    assert history().best.params == {"a": 60, "b": 23.1, "c": 17}
    assert "has 109 against 100" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("high", "stored", "read"), [(1, 0.1, 0.1), (0.5, 0.004, None), (100, 0.1, None)]
)
def test_a_percentage_is_read_by_the_range_or_asked_about(history, tmp_path, high, stored, read):
    (tmp_path / "p.yaml").write_text(f"space: {{load: {{type: float, low: 0, high: {high}}}}}")
    ask("week1.xlsx", "n=1")
    book = openpyxl.load_workbook("week1.xlsx")
    book.active["B2"], book.active["C2"], book.active["B2"].number_format = stored, 5, "0%"
    book.save("week1.xlsx")
    assert tell("week1.xlsx") == (0 if read else 2)
    assert [result.trial.params["load"] for result in history().results] == [read] * bool(read)


def test_many_corrected_rows_rebuild_the_history_once(history, monkeypatch):
    header, *rows = ask("week1.csv", "n=30")
    tell("week1.csv", [header, *([*row[:4], 1, 1, 1] for row in rows)])
    built, rebuild = [], Run._rebuild
    monkeypatch.setattr(Run, "_rebuild", lambda *args: built.append(1) or rebuild(*args))
    tell("week1.csv", [header, *([*row[:4], 2, 1, 1] for row in rows)])
    assert len(built) == 1
    assert [result.outcome.value for result in history().results] == [2] * 30

"""Results of a method that was run elsewhere."""

import pytest

from bolab.cli.main import main
from bolab.core.errors import InputError
from bolab.core.problem import Problem
from bolab.report.results import load
from tests.analysis.scripted import LINE, Script, race, write_study
from tests.analysis.test_fronts import LIMITED, points

HEAD = "objective,optimizer,seed,value"


def theirs(folder, text, name="theirs.csv"):
    (folder / name).write_text(text)
    return folder / name


def test_results_from_elsewhere_join_by_cost_and_claim_no_clock(tmp_path, capsys):
    study = write_study(tmp_path / "study", race(10))
    values = ["0,5", "", "0,01", *["0,7"] * 7]
    rows = "".join(f"F;new;{seed};{value}\n" for value in values for seed in range(8))
    file = theirs(tmp_path, f"Objective;Optimiser;Seed;Value\n{rows}")
    assert main(["report", str(study), str(file), f"output={tmp_path / 'both'}"]) == 0
    assert "new wins" in capsys.readouterr().out
    both = load(tmp_path / "both")
    new = both.summary.set_index("optimizer").loc["new"]
    assert new[["rank", "quality", "regret", "failures"]].tolist() == [1, 0.01, 0.01, 8]
    assert new.filter(like="_seconds").isna().all()
    assert set(both.curves.query("optimizer == 'new'")["axis"]) == {"cost"}
    assert "new" not in set(both.break_even["baseline"])
    timed = load(tmp_path / "both", eval_time=60)
    assert list(timed.verdicts[0].quality) == ["model", "random"]
    assert timed.trials.query("optimizer == 'new'").filter(like="_seconds").isna().all(axis=None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("objective,optimizer,seed,value\n", "no rows"),
        ("objective,optimizer,value\nf,new,1\n", "no column seed"),
        ("objective,optimizer,seed,value\ng,new,0,1\n", "no objective 'g'"),
        ("objective,optimizer,seed,value\nf,new,0.5,1\n", "row 2, column seed"),
        ("objective,optimizer,seed,value\nf,new,0,1\nf,new,0,good\n", "row 3, column value"),
        (f"{HEAD}\nf,new,0,1\nf,NEW,0,1\n", "one optimiser or two"),
        (f"{HEAD}\nf,new,1e30,1\n", "row 2, column seed"),
        (f"{HEAD}\nf,new,0,91%\n", "row 2, column value"),
        (f"{HEAD},size\nlimited,new,0,1,big\n", "row 2, column size"),
        (f"{HEAD},step\nf,new,0,1,10\nf,new,0,1,20\n", "row 3, column step.*skipped"),
        (f"{HEAD},step\n" + "f,new,0,1,1\nf,new,0,1,2\n" * 2, "row 4, column step.*once"),
        (f"{HEAD},fidelity\nf,new,0,1,3\nf,new,0,1,9\n", "column fidelity: it varies"),
        (f"{HEAD}\nlong,new,0,1\nlong,new,1,1\n", "not only the best"),
        ("objective,optimizer,seed,value\nlimited,new,0,1\n", "needs a column size"),
    ],
)
def test_a_bad_file_from_elsewhere_names_its_fault(tmp_path, text, message):
    limited = Script("a", points((0, 9), first="loss"), objective="limited", problem=LIMITED)
    scripts = [Script("a", [1]), limited, Script("a", [3, 2, 1], objective="long")]
    with pytest.raises(InputError, match=message):
        load(write_study(tmp_path, scripts), theirs(tmp_path, text))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"optimum": 0.0}, "row 2: -0.9 is better than the best possible on f, 0"),
        ({"metric": "accuracy", "direction": "maximize"}, "row 2.*accuracy, which is never neg"),
        ({"metric": "log_loss"}, "row 2.*log_loss, which is never negative"),
    ],
)
def test_flipped_signs_are_refused_past_an_optimum_or_a_range(tmp_path, keys, message):
    study = write_study(tmp_path, [Script("a", [0.8, 0.5], problem=Problem(LINE.space, **keys))])
    with pytest.raises(InputError, match=message):
        load(study, theirs(tmp_path, f"{HEAD}\nf,new,0,-0.9\nf,new,0,-0.4\n"))


def test_other_flipped_signs_are_flagged_in_every_output(tmp_path, capsys):
    study = write_study(tmp_path / "study", [Script("a", [40, -2], problem=Problem(LINE.space))])
    file = theirs(tmp_path, f"{HEAD}\nf,new,0,-30\nf,new,0,1\nf,great,0,30\nf,great,0,-90\n")
    assert main(["report", str(study), str(file), "--json", f"output={tmp_path / 'both'}"]) == 0
    files = ["summary.md", "summary.csv", "summary.tex", "runs.csv", "report.html"]
    for text in [capsys.readouterr().out, *((tmp_path / "both" / f).read_text() for f in files)]:
        assert "new (signs flipped?)" in text.replace(r"\penalty9000{}", "")
        assert "great (signs" not in text
    for name in ("summary.md", "summary.tex"):
        assert "their signs are taken as given" in (tmp_path / "both" / name).read_text()


def test_a_seed_from_elsewhere_does_not_borrow_the_optimum_of_another(tmp_path):
    scripts = [Script("a", [9], s, problem=Problem(LINE.space, optimum=s)) for s in (0, 1)]
    study = write_study(tmp_path, scripts)
    runs = load(study, theirs(tmp_path, f"{HEAD}\nf,new,0,3\nf,new,1,3\n")).runs
    assert runs["regret"].tolist() == [9, 8, 3, 2]
    with pytest.raises(InputError, match="no seed 2"):
        load(study, theirs(tmp_path, f"{HEAD}\nf,new,2,3\n"))


def test_a_name_from_elsewhere_is_never_pooled_with_ours(tmp_path):
    file = theirs(tmp_path, "objective,optimizer,seed,value\nf,a,1,0.5\n")
    runs = load(write_study(tmp_path, [Script("a", [1])]), file).runs
    assert runs["optimizer"].tolist() == ["a", "a (theirs.csv)"]


def test_the_columns_of_an_export_give_the_task_the_order_and_the_failures(tmp_path):
    rows = ["2,1,COMPLETE", "4,0,FAIL", "10,2,COMPLETE", *(f"{n},9,COMPLETE" for n in (3, 5, 6, 7))]
    rows += ["8,#N/A,", "9,0.1,PRUNED", "1,5,COMPLETE"]
    text = "".join(f"rastrigin,new,0,{row}\n" for row in rows)
    file = theirs(tmp_path, f"objective,optimizer,seed,Iteration,value,state\n{text}")
    study = write_study(tmp_path, [Script("a", [1], objective="botorch[task=Rastrigin]")])
    values = load(study, file).trials.query("optimizer == 'new'")["value"]
    assert values.fillna(-1).tolist() == [5, 1, 9, -1, 9, 9, 9, -1, -1, 2]


def test_files_pool_one_optimiser_unless_they_disagree_on_a_run(tmp_path):
    study = write_study(tmp_path / "study", [Script("a", [1])])
    files = [theirs(tmp_path, f"{HEAD}\nf,new,{seed},3\n", f"{seed}.csv") for seed in (0, 1)]
    assert main(["report", str(study), *map(str, files), f"output={tmp_path / 'both'}"]) == 0
    theirs(tmp_path, f"{HEAD}\nf,new,1,2\n", "1.csv")
    runs = load(tmp_path / "both", *files).runs.query("optimizer != 'a'")
    assert runs[["objective", "optimizer", "quality"]].to_numpy().tolist() == [
        ["f", "new", 3],
        ["f", "new", 3],
        ["f", "new (1.csv)", 2],
    ]


def test_a_short_run_is_named_and_the_merged_report_keeps_its_reference(tmp_path):
    study = write_study(tmp_path / "study", [Script(name, [3, 2, 1]) for name in "ab"])
    file = theirs(tmp_path, f"{HEAD}\n" + "f,new,0,4\n" * 3 + "f,new,1,4\n" * 2)
    for reference, typed in ((None, []), ("b", ["reference=b"])):
        assert main(["report", str(study), str(file), *typed, f"output={tmp_path / 'both'}"]) == 0
        both = load(tmp_path / "both", study)
        assert both.reference == reference
    assert any("seed 1 of new has only 2 trials" in line for line in both.warnings)

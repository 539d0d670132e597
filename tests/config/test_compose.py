import re

import pytest

import bolab
from bolab.compare.plan import label
from bolab.config.compose import optimizer_recipe, single
from bolab.config.overrides import parse_override
from bolab.core.errors import InputError
from tests.studies import composed, planned

pytestmark = pytest.mark.usefixtures("project")


def labels(*args):
    settings = composed(*args)
    return [dict(kind) for kind in label(settings.objective, settings.optimizer)]


def test_the_default_study():
    objectives, optimizers = labels()
    assert list(optimizers) == ["gp_ei", "random", "successive_halving"]
    assert list(objectives)[:2] == ["branin", "hartmann6"] and len(objectives) == 4
    assert composed().seeds == list(range(8))


def test_a_nested_axis_multiplies_only_the_choices_that_have_it():
    _, optimizers = labels(
        "-m",
        "objective=branin",
        "optimizer=gp_ei,random",
        "optimizer/kernel=matern52,rbf",
        "optimizer.kernel.nu=0.5,1.5",
    )
    assert optimizers == {
        "gp_ei[kernel=matern52,kernel.nu=0.5]": {"kernel": "matern52", "kernel.nu": 0.5},
        "gp_ei[kernel=matern52,kernel.nu=1.5]": {"kernel": "matern52", "kernel.nu": 1.5},
        "gp_ei[kernel=rbf]": {"kernel": "rbf"},
        "random": {},
    }


def test_a_searcher_brings_its_groups_whatever_the_order_typed():
    recipe = optimizer_recipe("asha", ["optimizer/kernel=rbf", "optimizer/searcher=gp"])
    assert "RBF" in recipe["kernel"]["_target_"]
    assert recipe["searcher"]["_target_"].endswith("GPSearcher")


def test_a_bracketed_list_is_an_axis_and_not_a_merge():
    assert list(labels("objective=branin", "optimizer=[random,sobol]")[1]) == ["random", "sobol"]


def test_a_swept_history_is_named_by_its_file(project):
    (project / "old.csv").write_text("x,value\n0.5,1\n")
    args = ["objective=./bowl.yaml", "optimizer=random", "seeds=1", "history=null,old.csv"]
    assert [(entry.optimizer, entry.settings) for entry in planned(*args).entries] == [
        ("random[history=null]", {"history": None}),
        ("random[history=old.csv]", {"history": "old.csv"}),
    ]


@pytest.mark.parametrize("args", ["seeds=2", {"seeds": 2}, None, [2]])
def test_python_arguments_are_a_list_of_text(args):
    with pytest.raises(InputError, match="expected a list"):
        bolab.run(args)


def test_all_tasks():
    pytest.importorskip("ioh")
    objectives, _ = labels("objective=bbob,branin", "objective.task=all", "optimizer=random")
    assert list(objectives) == [*(f"bbob[task={task}]" for task in range(1, 25)), "branin"]


@pytest.mark.parametrize(
    ("text", "seeds"),
    [("3", [0, 1, 2]), ("[3]", [3]), ("4,7", [4, 7]), ("range(5,6)", [5]), ("[1,1]", [1])],
)
def test_seeds(text, seeds):
    assert single([f"seeds=[{seeds[0]}]"])["seed"] == seeds[0]
    assert composed("objective=branin", "optimizer=random", f"seeds={text}").seeds == seeds


@pytest.mark.parametrize("path", ["a b/c", "lr=0.1/é", "007", "a,b", "runs (old)"])
def test_an_output_path_is_taken_as_typed(path):
    assert single([f"output={path}"])["output"] == path


def test_an_exponent_is_a_float():
    assert single(["objective=branin", "objective.noise=1e-4"])["objective"]["noise"] == 0.0001


def test_a_study_file_and_the_command_line_over_it(project):
    (project / "mine.yaml").write_text("""
objective: [./bowl.yaml]
optimizer:
  - {name: random, budget: 9}
  - {name: random, label: other, overrides: [optimizer.stream=1], seeds: 1}
seeds: 2
budget: 3
""")

    def runs(*args):
        entries = planned("study=./mine.yaml", *args).entries
        return [(entry.optimizer, entry.seed, entry.budget) for entry in entries]

    assert runs() == [("random", 0, 9), ("random", 1, 9), ("other", 0, 3)]
    assert runs("budget=4", "seeds=[5,6]") == [("random", 5, 4), ("random", 6, 4), ("other", 5, 4)]
    assert runs("optimizer=other", "budgets.other=7") == [("other", 0, 7)]
    assert runs("budgets.random=7", "seeds=1") == [("random", 0, 7), ("other", 0, 3)]
    assert runs("optimizer=random", "max_seeds.random=1", "workers=1,4") == [
        ("random[workers=1]", 0, 9),
        ("random[workers=4]", 0, 9),
    ]


def test_a_gp_that_may_stop_sooner_can_have_any_budget():
    args = ["objective=./bowl.yaml", "optimizer=gp_ei", "budget=1e6", "max_time=1s", "seeds=1"]
    assert planned(*args).entries[0].budget == 1e6


def test_users_configs_add_and_replace(project):
    folder = project / "my conf" / "optimizer"
    folder.mkdir(parents=True)
    (folder / "random.yaml").write_text("_target_: mine.Random\n")
    (folder / "wide.yaml").write_text("defaults: [gp_ei, _self_]\ninitial: 12\n")
    assert optimizer_recipe("random", ["--config-dir", "my conf"]) == {"_target_": "mine.Random"}
    assert optimizer_recipe("wide", ["--config-dir", "my conf"])["initial"] == 12
    assert optimizer_recipe("random")["_target_"].startswith("bolab.")


def test_composing_works_inside_a_hydra_application(project):
    from hydra import initialize_config_dir

    with initialize_config_dir(str(project), version_base="1.3"):
        assert (
            optimizer_recipe("random", ["--config-dir", ".", "optimizer.stream=2"])["stream"] == 2
        )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("optimizer=gp_ie", "did you mean gp_ei"),
        ("budgte=3", "did you mean budget"),
        ("study=defualt", "did you mean default"),
        ("optimizer=gp_ei optimizer/kernel=rfb", "did you mean rbf"),
        ("optimizer=gp_ei optimizer/kernal=rbf", "did you mean optimizer/kernel"),
        ("optimizer=gp_ei optimizer.kernel=rbf", "write optimizer/kernel=rbf"),
        ("optimizer/kernel=rbf", "not a setting of random"),
        ("optimizer.straem=1", "did you mean optimizer.stream"),
        ("optimizer.budget=300", "budgets.random=300"),
        ("budgets.randm=3", "did you mean random"),
        ("optimizer=asha optimizer.eta=abc", "expected a number"),
        ("objective=branin optimizer=asha optimizer.eta=1", "eta"),
        ("+objective.colour=red", "no setting 'colour'"),
        ("seeds=-1", "seeds"),
        ("seeds=1000000000000", "past the limit"),
        ("seeds=1000 budget=range(1,1000)", "past the limit"),
        ("workers=1025", "1024"),
        ("budget=0", "budget"),
        ("budget=null", "needs an end"),
        ("workers=true", "workers"),
        ("jobs=1,2", "one value"),
        ("max_time=soon", "expected a time"),
        ("objective=./missing.yaml", "cannot read"),
        ("history=missing.csv", "missing.csv"),
        ("kernel=rbf", "did you mean optimizer/kernel"),
        ("engine.address=tcp://127.0.0.1:8786", "add engine=dask"),
        ("optimizer=gp_ei budget=20001", "20,001 results for one GP is past the limit"),
        ("output=bowl.yaml/below", "bowl.yaml is a file"),
        ("branin", "key=value"),
        ("--config-dir nowhere", "not a folder"),
        ("--fast", "--fast"),
    ],
)
def test_bad_input_is_named(args, message):
    with pytest.raises(InputError, match=message):
        planned("objective=./bowl.yaml", "optimizer=random", *args.split())


@pytest.mark.parametrize(
    "text", ["1.5,null,'null',[a,'b c'],{k:null}", "choice(1.5,null)", "null,true"]
)
def test_each_value_of_a_sweep_is_what_it_would_be_alone(text):
    alone = re.findall(r"\[.*?]|[^,()]+", text.removeprefix("choice"))
    swept = parse_override(f"objective.noise={text}").values
    assert swept == tuple(parse_override(f"objective.noise={one}").values[0] for one in alone)
    assert None in swept


def test_a_number_may_be_swept_with_null():
    assert optimizer_recipe("top_k", ["optimizer.k=null"])["k"] is None
    with pytest.raises(InputError, match="expected a number, got 'null'"):
        optimizer_recipe("top_k", ["optimizer.k=2,'null'"])

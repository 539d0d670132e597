import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bolab.core.errors import InputError, StorageError
from bolab.core.problem import Fidelity, Problem
from bolab.core.records import Outcome, Prediction, Result, Score, Trial
from bolab.core.space import Space
from bolab.store.journal import DamagedError, seal
from bolab.store.manifest import Entry, Manifest
from bolab.store.run import Ending, Header, Machine, Scored, read_run, to_record

SPACE = Space({"depth": {"type": "ordinal", "choices": [None, 3, 8.0, "NA"]}})
HEADER = Header(
    Problem(SPACE, "maximize", Fidelity(name="epochs", low=1, high=9)), {"_target_": "a.b"}, 7
)


def trial(number):
    params = {"depth": [None, 3, 8.0, "NA"][number]}
    return Trial(
        number,
        params,
        9,
        SPACE.key(params),
        "model",
        1.0,
        3,
        0,
        0.25,
        {"s": [1.5]},
        Prediction(1, 0, 2),
    )


def result(number, value):
    return Result(trial(number), Outcome(value, seconds=2.0), "v1")


#: Two workers; trial 0 is slow.
EVENTS = [
    *[Machine("cpu"), trial(0), trial(1), result(1, 1.0), trial(2), result(0, 5.0)],
    *[Scored(0, Score(4.5, 4.0)), trial(3), result(2, None), result(3, 2.0), Ending("budget", 4)],
]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "run.jsonl"

    def store(events, header=HEADER):
        records = [e if isinstance(e, dict) else to_record(e) for e in [header, *events]]
        path.write_bytes(b"".join(map(seal, records)))
        return read_run(path)

    return store


def test_a_run_comes_back_as_it_was(stored):
    run = stored(EVENTS)
    assert repr(run.history.events) == repr([e for e in EVENTS if isinstance(e, Trial | Result)])
    assert run.header.problem.to_dict() == HEADER.problem.to_dict()
    assert (run.machines, run.scores, run.ending) == (
        ["cpu"],
        {trial(0).key: Score(4.5, 4.0)},
        EVENTS[-1],
    )


def test_a_correction_takes_the_place_of_the_first_value(stored):
    history = stored([*EVENTS, result(0, 0.5)]).history
    assert [r.outcome.value for r in history.results] == [1.0, 0.5, None, 2.0]
    assert [incumbent.value for incumbent in history.incumbents] == [1.0, 1.0, 1.0, 2.0]


def test_a_deleted_ask_loses_no_result(stored):
    run = stored([event for event in EVENTS if event != trial(0)])
    assert (run.history.best.params, run.history.spent) == ({"depth": None}, 4)
    assert run.ending


def test_a_deleted_result_opens_the_run_again(stored):
    run = stored([event for event in EVENTS if event != result(3, 2.0)])
    assert (list(run.history.pending), run.ending) == ([3], None)


def test_a_cut_keeps_the_results_of_trials_that_were_in_flight(stored):
    run = stored(EVENTS)
    run.cut(2)
    assert [r.outcome.value for r in run.history.results] == [1.0, 5.0]
    assert (run.history.spent, run.ending) == (2, Ending("budget", 2))


@given(st.data())
def test_a_record_out_of_place_or_shape_is_named_or_harmless(stored, data):
    records = [json.loads(json.dumps(to_record(event))) for event in [HEADER, *EVENTS]]
    victim = data.draw(st.sampled_from(records))
    key = data.draw(st.sampled_from(sorted(victim)))
    if data.draw(st.booleans()):
        del victim[key]
    else:
        victim[key] = data.draw(st.sampled_from([None, "text", -1, [], {}]))
    try:
        run = stored(records[1:], records[0])
    except InputError as error:
        assert "run.jsonl" in str(error) and "\n" not in str(error)
    else:
        assert [r.outcome.value for r in run.history.results] == [1.0, 5.0, None, 2.0]


def test_a_doubled_ask_is_damage(stored):
    with pytest.raises(DamagedError, match=r"line 3: .*asked for twice"):
        stored([trial(0), trial(0)])


def test_a_newer_format_is_refused_by_name(stored, tmp_path):
    message = "is in format 4, and this bolab reads up to format 3; upgrade bolab"
    with pytest.raises(InputError, match=message):
        stored([], {"event": "run", "format": 4})
    (tmp_path / "manifest.json").write_text('{"format": 4, "runs": "a new shape"}')
    with pytest.raises(InputError, match=message):
        Manifest.read(tmp_path)


def test_a_manifest_is_whole_or_absent(tmp_path):
    with pytest.raises(InputError, match="is not a bolab folder"):
        Manifest.read(tmp_path)
    entry = Entry(journal="journal/a.jsonl", objective="é", optimizer="b", seed=0, budget=None)
    Manifest(runs=[entry]).write(tmp_path)
    assert Manifest.read(tmp_path).runs == [entry]
    (tmp_path / "manifest.json").write_text('{"format": 1, "ru')
    with pytest.raises(InputError, match="is damaged"):
        Manifest.read(tmp_path)


def test_a_manifest_that_cannot_be_written_leaves_no_draft(tmp_path):
    (tmp_path / "manifest.json").mkdir()
    with pytest.raises(StorageError, match=r"cannot write .*manifest"):
        Manifest().write(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]

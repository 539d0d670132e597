import sys
from contextlib import suppress

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bolab.config.yaml_files import dump_yaml, read_problem, read_yaml
from bolab.core.errors import InputError

SAMPLE = b"""command: python train.py --lr {lr} --to ${HOME}/x
noisy: no
space:
  lr: {type: float, low: 1e-4, high: 1, log: true}
  mode: {type: categorical, choices: [on, no, 010, 1:30, null, 2020-01-01, 1_000]}
"""
reuses_file = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path / "problem.yaml"


@pytest.mark.parametrize("saved", [SAMPLE, b"\xef\xbb\xbf" + SAMPLE.replace(b"\n", b"\r\n")])
def test_values_are_what_a_person_means(file, saved):
    file.write_bytes(saved)
    recipe = read_problem(file)
    assert recipe["command"].endswith("${HOME}/x")
    assert recipe["noisy"] is False
    assert recipe["space"]["lr"]["low"] == 0.0001
    assert recipe["space"]["mode"]["choices"] == [
        "on",
        "no",
        "010",
        "1:30",
        None,
        "2020-01-01",
        1000,
    ]
    assert recipe["_target_"].endswith("CommandObjective")
    assert recipe["base"] == str(file.parent)


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "key: value"),
        ("- a", "key: value"),
        ("space: {a: 1}\nspace: {b: 1}", "line 2: the key 'space' is given twice"),
        ("space:\n\tlr: 1", "line 2"),
        ("noisy: true\ncommand:\u00a0b\nspace: {}", "line 2, character 9: an invisible no-break"),
        ("space:\n\u00a0\u00a0lr: 1", "line 2, character 1: an invisible no-break space"),
        ("space: {a: {low:\u202f1}}", "line 1, character 17: an invisible narrow no-break"),
        ("direction: maximize\u200b\r\n", "line 1, character 20: an invisible zero width space"),
        ("noisy: true\r\n# a \0 note", "line 2, character 5: an invisible NUL"),
        ("function: a.py:f\ncommand: b", "both function and command"),
        ("fucntion: a.py:f", "did you mean function"),
        ("function: a.py:f\ntimout: 3", "problem.yaml: unknown key 'timout'; did you mean timeout"),
        ("function: a.py:f\nbudget: 3", "on the command line, as budget=3"),
        ("function: a.py:f\nseed: 3", "seed is not a key"),
        ("function: a.py:f\n_args_: [1]", "_args_ is not a key"),
        ("function: a.py:f\nsources:", "sources: input should be a valid list"),
        ("function: a.py:f\nsources: [0]", "sources: input should be a valid string"),
        ("table: t.csv\nspace: 3", "space: input should be a valid dictionary"),
        ("_target_: 3", "_target_"),
        ("space: !!python/object/apply:os.getcwd []", "not supported"),
        ("space: !!bool maybe", "maybe"),
        ("space: !!int ''", "problem.yaml"),
        ("space: &a [*a]", "past the limit"),
        pytest.param("space: " + "[" * 600, "problem.yaml", id="deep"),
        pytest.param(BOMB, "past the limit", id="aliases"),
    ],
)
def test_a_bad_file_is_refused(file, text, message):
    file.write_bytes(text.encode())
    with pytest.raises(InputError, match=message):
        read_problem(file)


def test_a_no_break_space_may_stand_in_a_comment_in_quotes_or_within_a_word(file):
    file.write_bytes('# a:\u00a0b\nv: [10\u00a0mL, "a:\u00a0"]'.encode())
    assert read_yaml(file) == {"v": ["10\u00a0mL", "a:\u00a0"]}


PIECES = st.sampled_from([b"{", b"]", b": ", b"\n", b"&a ", b"*a", b"<<: ", b"? ", b"!!int ", b"'"])


@reuses_file
@given(st.lists(st.tuples(st.integers(0, len(SAMPLE)), PIECES | st.binary(max_size=3)), max_size=4))
def test_a_mangled_file_is_read_or_refused(file, edits):
    text = SAMPLE
    for at, piece in edits:
        text = text[:at] + piece + text[at + 1 :]
    file.write_bytes(text)
    with suppress(InputError):
        assert "_target_" in read_problem(file)


TRICKY = st.sampled_from(
    ["1e-4", "no", "010", "1:30", "${HOME}", "null", "<<", "1_000", "1.", "\x85"]
)


@reuses_file
@given(st.lists(TRICKY | st.text() | st.floats(allow_nan=False) | st.integers() | st.booleans()))
def test_saved_values_come_back_under_either_version_of_yaml(file, values):
    file.write_text(dump_yaml({"values": values}), encoding="utf-8")
    for loaded in (read_yaml(file), yaml.safe_load(file.read_bytes())):
        assert repr(loaded["values"]) == repr(values)

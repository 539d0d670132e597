import sys

import pytest

from bolab.core.errors import InputError
from bolab.core.recipe import build, locate, takes

PARTS = """
def inner(seed, budget=None, width=1):
    return seed, budget, width

def outer(part, label=""):
    return part, label
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "recipe_parts.py").write_text(PARTS)
    yield tmp_path / "recipe_parts.py"
    sys.modules.pop("recipe_parts", None)


def test_a_constructor_gets_what_it_names_and_keys_are_handed_down(file):
    recipe = {"_target_": f"{file}:outer", "part": {"_target_": f"{file}:inner"}}
    built = build(recipe | {"width": 5, "label": "${HOME}"}, seed=3, budget=9, problem=None)
    assert built == ((3, 9, 5), "${HOME}")
    assert takes(recipe, "budget") and not takes(recipe, "problem")
    with pytest.raises(InputError, match="no setting 'widht'; did you mean width"):
        build(recipe | {"widht": 5}, seed=3)


def test_a_file_that_failed_to_import_is_read_again(file):
    file.write_text("early = 1\nraise RuntimeError('typo')")
    for _ in range(2):
        with pytest.raises(RuntimeError, match="typo"):
            locate(f"{file}:early")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("math.sqr", "did you mean sqrt"),
        ("no_such_module.f", "cannot import"),
        ("absent.py:f", "no such file"),
    ],
)
def test_a_wrong_target_is_explained(target, message):
    with pytest.raises(InputError, match=message):
        locate(target)

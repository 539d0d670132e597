PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: study test lint

# The default study; make study ARGS="seeds=20" passes overrides on.
study: .venv/.core
	$(BIN)/bolab run $(ARGS)

# Tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE each would compile bolab anew.
test: .venv/.dev
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest --numprocesses 2 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

# torch goes first and alone, so that pip settles on this build before anything asks for it.
.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) $(TORCH_ARGS) torch==2.13.0
	$(INSTALL) --editable .
	touch $@

# DEHB declares numpy<2, yet runs on NumPy 2.
.venv/.dev: .venv/.core
	$(INSTALL) --editable ".[dev]"
	$(INSTALL) --no-deps dehb==0.1.2
	touch $@

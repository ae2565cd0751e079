# Each target does its own set-up, in a virtual environment under $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable

.PHONY: demo serve test lint bench lock

demo: $(VENV)/.base
	$(BIN)/scd demo

serve: $(VENV)/.base
	$(BIN)/scd serve

test: $(VENV)/.dev
	$(BIN)/scd compile
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)

lock: $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command "make lock" \
		--extra dev --extra bench --output-file requirements.lock pyproject.toml

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing SCD into $(VENV)"
	$(INSTALL) .
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing SCD with its $* extra into $(VENV)"
	$(INSTALL) ".[$*]"
	@touch $@

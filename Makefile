# Each target does its own set-up, in a virtual environment under $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
VERSIONS ?= requirements.lock
INSTALL := $(BIN)/python -m pip install --quiet --constraint $(VERSIONS) --editable

.PHONY: demo serve test lint docs bench lock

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

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

bench: $(VENV)/.bench $(if $(filter sb3,$(or $(ONLY),sb3)),$(VENV)/.sb3) $(if $(filter robots,$(or $(ONLY),robots)),$(VENV)/.robots)
	$(BIN)/python -m benchmarks $(ONLY)

lock: $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command "make lock" \
		--extra dev --extra bench --extra docs --output-file requirements.lock pyproject.toml

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing SCD into $(VENV)"
	$(INSTALL) .
	@touch $@

# Kept out of the lock, as PyTorch is large and lags behind the newest Python.
$(VENV)/.sb3: $(VENV)/.dev
	$(INSTALL) ".[sb3]" torch==2.13.0 stable-baselines3==2.9.2
	$(BIN)/python -c "import scd_client.sb3"
	@touch $@

$(VENV)/.robots: $(VENV)/.sb3
	$(BIN)/python -m pip install --quiet "gymnasium[mujoco]"
	@touch $@

$(VENV)/.dev $(VENV)/.bench $(VENV)/.docs: $(VENV)/.%: pyproject.toml requirements.lock | $(BIN)/python
	@echo "Installing SCD with its $* extra into $(VENV)"
	$(INSTALL) ".[$*]"
	@touch $@

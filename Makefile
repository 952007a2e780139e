PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test benchmark experiments corpus

demo: $(VENV)/.installed
	$(BIN)/rddl-transfer demo -o out/demo

test: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest --numprocesses 2 --dist worksteal

benchmark: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/speed.py

experiments: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/experiments.py

corpus: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/public_instances.py
	$(BIN)/python benchmarks/public_problems.py

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(INSTALL) --editable '.[dev]'
	touch $@

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test properties benchmark competition experiments corpus

demo: $(VENV)/.installed
	$(BIN)/rddl-transfer demo -o out/demo

test: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest --numprocesses 2 --dist worksteal

properties: $(VENV)/.installed-dev
	$(BIN)/python tests/differential.py 5000

benchmark: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/exact.py

competition: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/competition.py
	$(BIN)/python benchmarks/ruts.py
	$(BIN)/python benchmarks/real_actions.py
	$(BIN)/python benchmarks/sweep_cost.py

experiments: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/experiments.py
	$(BIN)/python benchmarks/adaptation.py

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

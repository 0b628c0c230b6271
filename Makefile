PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint benchmark docs constraints

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[airflow,java,dev]'
	touch $@

demo: install
	$(BIN)/flakypipe demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/pytest --capture=no --override-ini=addopts=--import-mode=importlib tests/benchmarks

docs: install
	$(BIN)/python -m tests.support.reference_docs

constraints:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

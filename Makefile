PYTHON ?= python3
BIN := .venv/bin
PIP ?= $(BIN)/python -m pip
export PATH := $(PATH):$(CURDIR)/.tools/bin
export NODE_PATH ?= $(CURDIR)/.tools/js/node_modules

.PHONY: install tools demo test test-slow lint benchmark stack docs constraints

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) install --quiet --no-compile --constraint constraints.txt --editable '.[airflow,java,dev]'
# Unlike pip, this uses every core. Some packages hold files that are not meant to compile.
	$(BIN)/python -m compileall -qq -j 0 flakypipe .venv/lib > /dev/null 2>&1 || true
	touch $@

tools: .tools/js/node_modules

.tools/js/node_modules: | .tools/bin/actionlint
	npm install --silent --no-package-lock --prefix .tools/js jest@29.7.0 jest-junit@16.0.0 vitest@3.2.4 vite@6.3.5

.tools/bin/actionlint:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools --channel conda-forge \
		seaweedfs=4.18 docker-compose go-nocgo=1.26 cargo-nextest=0.9 nodejs=22 actionlint

demo: install
	$(BIN)/flakypipe demo

test: install
	$(BIN)/pytest -m 'not slow' --numprocesses 2 --dist loadgroup --no-loadscope-reorder

test-slow: install
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadgroup --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One file of them: make benchmark ONLY=test_speed.py
benchmark: install
	$(BIN)/pytest --capture=no --override-ini=addopts=--import-mode=importlib tests/benchmarks/$(ONLY)

stack: install
	command -v weed > /dev/null || $(MAKE) tools
	$(BIN)/python -m infra.stack

docs: install
	$(BIN)/python -m tests.support.reference_docs

constraints:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

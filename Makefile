PYTHON ?= python3
BIN := .venv/bin
# The release of torch that the tests are run with. Any from 2.11 on works: make test TORCH=torch
TORCH ?= torch==2.13.0

.PHONY: demo test lint

demo: .venv/.installed
	$(BIN)/paretosweep run jobs/digits.yaml

test: .venv/.installed-dev
	$(BIN)/pytest $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)' --editable .
	touch $@

.venv/.installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[dev]'
	touch .venv/.installed $@

PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Any release of torch from 2.11 on works: make test TORCH=torch==2.13.0
TORCH ?= torch

LOWEST ?= .venv/lowest

.PHONY: demo test test-lowest lint

demo: .venv/.installed
	$(BIN)/paretosweep run jobs/digits.yaml

test: .venv/.installed-dev
	$(BIN)/pytest $(ARGS)

# The tests again, with Ray and torch at the lower bounds that pyproject.toml gives them.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest $(ARGS)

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

$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	sed -nE 's/^    "(ray|torch)(\[.*\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/bounds.txt --editable '.[dev]'
	touch $@

PYTHON ?= python3
BIN := .venv/bin
# The release of torch that the tests are run with. Any from 2.11 on works: make test TORCH=torch
TORCH ?= torch==2.13.0

LOWEST ?= .venv/lowest

.PHONY: demo test test-lowest lint

demo: .venv/.installed
	$(BIN)/paretosweep run jobs/digits.yaml

test: .venv/.installed-dev
	$(BIN)/pytest $(ARGS)

# The tests again, with each library but torch at the lower bound that pyproject.toml gives it.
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
	sed -nE '/"torch/d; s/^    "([a-z-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml > $(LOWEST)/bounds.txt
	echo 'sqlalchemy<2.1' >> $(LOWEST)/bounds.txt # MLflow 3.8 needs it, but does not say so
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/bounds.txt '$(TORCH)' --editable '.[dev]'
	touch $@

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed

.PHONY: demo test lint format constraints

demo: $(INSTALLED)
	$(BIN)/squid-bot demo

test: $(INSTALLED)
	$(BIN)/pytest -q -n auto --ignore=tests/real

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Pins the newest versions that the oldest supported Python can use: make constraints PYTHON=python3.10
constraints:
	dir=$$(mktemp -d) && $(PYTHON) -m venv $$dir && $$dir/bin/pip install -q -e '.[dev]' \
	&& $$dir/bin/pip freeze --exclude-editable > constraints.txt; rm -rf $$dir

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

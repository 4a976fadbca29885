PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed

# Each script installs some outside programs into the folder .tools/<its name>, which it is given.
TOOLS := $(patsubst tests/real/install/%.sh,.tools/%/installed,$(wildcard tests/real/install/*.sh))
BENCH ?= $(patsubst benchmarks/bench_%.py,%,$(wildcard benchmarks/bench_*.py))

# One worker more than there are cores, since many tests wait for other processes.
PYTEST := $(BIN)/pytest -q -n $(shell expr $$(nproc) + 1) --dist worksteal

.PHONY: demo test test-real test-on soak bench lint format constraints

demo: $(INSTALLED)
	$(BIN)/squid-bot demo

test: $(INSTALLED)
	$(PYTEST) --ignore=tests/real

test-real: $(INSTALLED) $(TOOLS)
	$(PYTEST) tests/real

# The tests on another Python, from conda-forge: make test-on VERSION=3.10
test-on:
	test -x .tools/python-$(VERSION)/bin/python \
	|| micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/python-$(VERSION)" --channel conda-forge python=$(VERSION)
	$(MAKE) test PYTHON=.tools/python-$(VERSION)/bin/python VENV=.tools/venv-$(VERSION)

soak: $(INSTALLED)
	$(BIN)/python -m tests.soak

# All of them, or some: make bench BENCH=host
bench: $(INSTALLED) $(TOOLS)
	@status=0; for name in $(BENCH); do $(BIN)/python -m benchmarks.bench_$$name || status=1; done; exit $$status

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Pins the newest versions that the oldest supported Python can use: make constraints PYTHON=python3.10
# What needs a newer Python is pinned in the file's last line, which is kept. Some compiled libraries' old versions
# have no builds for the newest Pythons, so those get the latest.
constraints:
	dir=$$(mktemp -d) && $(PYTHON) -m venv $$dir && $$dir/bin/pip install -q -e '.[dev]' \
	&& { $$dir/bin/pip freeze --exclude-editable \
	| sed -E '/^(contourpy|matplotlib|numpy|rpds-py)==/s/$$/; python_version < "3.14"/'; tail -n 1 constraints.txt; } > $$dir/pins && cp $$dir/pins constraints.txt; rm -rf $$dir

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --prefer-binary -c constraints.txt -e '.[dev]'
	touch $@

.tools/%/installed: tests/real/install/%.sh
	rm -rf $(@D) && mkdir -p $(@D)
	bash $< "$(CURDIR)/$(@D)"
	touch $@

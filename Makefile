# Each target sets up what it needs, in .venv. Python 3.11 or later is the only requirement.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PYTEST_ARGS ?= -n 2 --dist worksteal
MARKS ?= not slow

.PHONY: help demo test test-slow sql lint benchmark benchmark-short clean

help:
	@echo "make demo              cluster the iris flowers on an embedded PostgreSQL"
	@echo "make test              run the tests (PYTEST_ARGS='-k files' picks some)"
	@echo "make test-slow         run those that take many or large fits"
	@echo "make test-versions     run them on PostgreSQL 14 to 18"
	@echo "make lint              run ruff and mypy"
	@echo "make sql               rebuild sql/pgfcm--*.sql from its sources"
	@echo "make install           copy the extension to the server of pg_config, for CREATE EXTENSION"
	@echo "make benchmark         run the benchmarks (benchmark-short: a quick round)"

demo: $(VENV)/.has-plot
	@$(BIN)/pgfcm demo

# The workers and their servers fill the cores, so NumPy's own threads would only wait for one.
test: $(VENV)/.has-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -m "$(MARKS)" $(PYTEST_ARGS)

test-slow:
	$(MAKE) test MARKS=slow

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

sql:
	$(PYTHON) sql/build.py

benchmark: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks

benchmark-short: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks --short

clean:
	rm -rf $(VENV) build dist .mypy_cache .pytest_cache .ruff_cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The project with one of its extras.
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@

include sql/ops.mk

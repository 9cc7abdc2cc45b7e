# Each target makes the virtual environment that it needs. ARGS is passed on:
#   make test ARGS="-k links"        make bench SUITE=tpcds        make bench SUITE=all ARGS="--quick"
# `--peers hyper` needs the extra `bench`: .venv/bin/pip install --editable ".[bench]"
PYTHON ?= python3
VENV ?= .venv
DEMO_VENV ?= .venv-demo
PARALLEL ?= --numprocesses auto --maxprocesses 8 --dist loadfile
SUITE ?= tpch

.PHONY: demo test test-slow bench lint

demo: $(DEMO_VENV)/.installed
	$(DEMO_VENV)/bin/oncedb demo $(ARGS)

test: $(VENV)/.installed
	$(VENV)/bin/python -m pytest $(PARALLEL) $(ARGS)

test-slow: $(VENV)/.installed
	$(VENV)/bin/python -m pytest $(PARALLEL) -m slow $(ARGS)

bench: $(VENV)/.installed
	$(VENV)/bin/python -m benchmarks --suite $(SUITE) $(ARGS)

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/.installed: pyproject.toml
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

# The demo has an environment of its own, without the extras.
$(DEMO_VENV)/.installed: pyproject.toml
	test -x $(DEMO_VENV)/bin/python || $(PYTHON) -m venv $(DEMO_VENV)
	$(DEMO_VENV)/bin/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

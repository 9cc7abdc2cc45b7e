# Each target makes the virtual environment that it needs. ARGS is passed on:
#   make test ARGS="-k links"        make bench SUITE=tpcds        make bench SUITE=all ARGS="--quick"
# `--peers hyper` needs the extra `bench`: .venv/bin/pip install --editable ".[bench]"
PYTHON ?= python3
VENV ?= .venv
DEMO_VENV ?= .venv-demo
TOOLS_VENV ?= .venv-tools
CASES ?= sample
PARALLEL ?= --numprocesses auto --maxprocesses 8 --dist loadfile
SUITE ?= tpch

.PHONY: demo test test-slow test-tools bench lint

demo: $(DEMO_VENV)/.installed
	$(DEMO_VENV)/bin/oncedb demo $(ARGS)

# The tests start hundreds of processes, which would otherwise each compile what they import.
test: $(VENV)/.installed
	PYTHONDONTWRITEBYTECODE= $(VENV)/bin/python -m pytest $(PARALLEL) $(ARGS)

test-slow: $(VENV)/.installed
	PYTHONDONTWRITEBYTECODE= $(VENV)/bin/python -m pytest $(PARALLEL) -m slow $(ARGS)

# SQLAlchemy, dbt and Ibis: each one's own suite, and our tests. Two run at a time.
test-tools: $(TOOLS_VENV)/.installed
	$(MAKE) --jobs 2 --keep-going suite-dbt suite-sqlalchemy suite-ibis suite-own

# Only what is imported gets compiled, and only once.
TOOLS_PYTEST = CASES=$(CASES) PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX=$(abspath $(TOOLS_VENV))/compiled \
	PYTHONHASHSEED=0 ONCEDB_CODE_CACHE=$(abspath $(TOOLS_VENV))/code $(TOOLS_VENV)/bin/python -m pytest --quiet -p no:cacheprovider $(ARGS)

suite-dbt suite-sqlalchemy: suite-%: $(TOOLS_VENV)/.installed
	$(TOOLS_PYTEST) tests/adapters/for_$*

suite-ibis: $(TOOLS_VENV)/.installed
	$(TOOLS_PYTEST) -c tests/adapters/for_ibis/pytest.ini --pyargs ibis.backends.tests

suite-own: $(TOOLS_VENV)/.installed
	$(TOOLS_PYTEST) tests/adapters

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

# So do the tools, which pin packages of their own. DuckDB is not in it.
$(TOOLS_VENV)/.installed: pyproject.toml tests/adapters/requirements.txt
	test -x $(TOOLS_VENV)/bin/python || $(PYTHON) -m venv $(TOOLS_VENV)
	$(TOOLS_VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
		--editable ".[dbt,ibis,sqlalchemy]" --requirement tests/adapters/requirements.txt
	touch $@

# Each target sets up what it needs in a virtual environment inside this folder.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-long test-slow lint benchmarks docs docs-outputs

demo: $(VENV)/.core
	$(BIN)/bayesdecide demo --out demo

# One small fit first, so that the sampler is compiled once instead of in every worker.
test: $(VENV)/.test
	$(BIN)/pytest -q tests/models/test_fit.py -k test_the_default_fit
	$(BIN)/pytest -q -n auto --maxprocesses 4

test-long: $(VENV)/.test
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m long

test-slow: $(VENV)/.test
	$(BIN)/pytest -q -n auto -m slow

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks $(ONLY)

# The reference is generated afresh, so that no page outlives its name.
docs: $(VENV)/.docs
	rm -rf docs/api build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/docs
	cp build/docs/README.html build/docs/index.html

# Rewrites the outputs of the manual's examples, and its table of combinations.
docs-outputs: $(VENV)/.test
	WRITE_DOCS=1 $(BIN)/pytest -q -m "not slow" -k "examples_print or manuals_table" \
		tests/test_docs.py tests/decision/test_combinations.py

$(BIN)/uv:
	@command -v $(PYTHON) >/dev/null || { echo "$(PYTHON) is needed. To name another, add PYTHON=its/path."; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.core: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[$*]'
	touch $@

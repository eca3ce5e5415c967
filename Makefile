PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-long test-cuda lint docs bench bench-cuda

demo: .venv/has-base
	$(BIN)/python examples/demo.py

test: .venv/has-dev
	$(BIN)/python -m pytest -n 2

test-long: .venv/has-dev
	HYPOTHESIS_PROFILE=long $(BIN)/python -m pytest -m hypothesis

test-cuda: .venv/has-dev
	$(BIN)/python -m pytest -m cuda

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy toys

docs: .venv/has-dev
	$(BIN)/sphinx-build -W -q -b html docs docs/_build/html

bench: .venv/has-bench
	$(BIN)/python -m benchmarks --save

bench-cuda: .venv/has-bench
	$(BIN)/python -m benchmarks cuda --save

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: setup.cfg | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-%: setup.cfg | $(BIN)/python
	$(BIN)/pip install -q -e ".[$*]"
	touch $@ .venv/has-base

PYTHON ?= python3
BIN := .venv/bin
# Only this environment is pinned; the package itself accepts a range.
# The tests need torchvision, which works only beside the very build of torch that it was made for.
TORCH := torch==2.13.0
TORCH_AND_VISION := torch==2.14.1 torchvision==0.29.1

.PHONY: demo test test-long test-cuda lint docs bench bench-cuda

demo: .venv/has-base
	$(BIN)/python examples/demo.py

test: .venv/has-dev
	$(BIN)/python -m pytest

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
	$(BIN)/pip install -q $(TORCH) -e .
	touch $@

.venv/has-%: setup.cfg | $(BIN)/python
	$(BIN)/pip install -q $(TORCH_AND_VISION) -e ".[$*]"
	touch $@ .venv/has-base

# Needs Python 3.11 or later and a C compiler. Each target sets up .venv for itself.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n auto --dist loadfile
KERNELS := $(shell find flightsw -name '*_kernel.py')

.PHONY: demo test test-slow lint

demo: .venv/ground
	$(BIN)/flightsw-ground replay --out demo

test: .venv/dev
	$(PYTEST) -m "not slow" --ignore tests/train

# The tests that need torch, root, downloads or the system packages that .ci/run installs.
test-slow: .venv/dev .venv/train
	$(PYTEST) -m slow

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installing compiles the kernels, so it is done again when one changes. For the demo, pip shows its progress.
QUIET := --quiet
.venv/ground: QUIET :=
.venv/ground .venv/dev .venv/train: .venv/%: pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	@echo "Installing the libraries and compiling $(words $(KERNELS)) kernels, which takes a few minutes."
	$(BIN)/python -m pip install $(QUIET) --editable ".[$*]"
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

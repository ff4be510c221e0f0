PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: setup demo test test-slow lint fuzz

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	$(BIN)/python -c "open('$@', 'w')"

demo: setup
	$(BIN)/tuyere demo

test: setup
	$(BIN)/pytest -n 4 -m "not slow"

test-slow: setup
	$(BIN)/pytest -n 4 -m slow

fuzz: setup
	$(BIN)/python -m pip install --quiet --editable ".[fuzz]"
	$(BIN)/python -m fuzz

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

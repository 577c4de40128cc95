PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint bench
install: .venv/installed

# The tests run on this torch release; trimtab itself takes any from 2.11 on.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/trimtab fit openai-community/openai-gpt sentiment --scorer vader -o out/demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m bench

# Each target sets up all it needs. Only Python 3.11+ and make are required.
PYTHON ?= python3
UV := .tools/uv/bin/uv
BIN := .venv/bin

.PHONY: setup demo test lint

setup: $(UV)
	$(UV) sync --quiet --locked --all-extras --python $(PYTHON)

demo: $(UV)
	$(UV) sync --quiet --locked --no-dev --inexact --python $(PYTHON)
	$(BIN)/seatrial demo

test: setup
	$(BIN)/pytest -n auto

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==0.14.0

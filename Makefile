# Each target sets up all it needs. Only Python 3.11+ and make are required.
PYTHON ?= python3
UV := .tools/uv/bin/uv
BIN := .venv/bin

LOWEST := .tools/lowest
FRAMEWORKS := .tools/frameworks
# More arguments for pytest: make test ARGS=tests/gateway
ARGS ?=

.PHONY: setup demo test test-lowest test-frameworks lint

setup: $(UV)
	$(UV) sync --quiet --locked --all-extras --no-extra embeddings --python $(PYTHON)

demo: $(UV)
	$(UV) sync --quiet --locked --no-dev --inexact --python $(PYTHON)
	$(BIN)/seatrial demo

# uv does not compile an editable install, and with PYTHONDONTWRITEBYTECODE each command of a test would.
test: setup
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n auto $(ARGS)

# Each direct dependency at the lowest version that pyproject.toml allows, so use the oldest Python.
# Not opentelemetry-proto: the tests' exporter pins it to the SDK's version, which FastAPI keeps recent.
# The rest stay as locked where they can, because `uv pip compile` prefers the versions in its output file.
test-lowest: $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(LOWEST)
	$(UV) pip compile --quiet --python $(LOWEST) pyproject.toml --all-extras --no-deps \
		--resolution lowest-direct --no-emit-package opentelemetry-proto --upgrade -o $(LOWEST)/bounds.txt
	$(UV) export --quiet --locked --python $(LOWEST) --all-extras --no-hashes --no-emit-project -o $(LOWEST)/all.txt
	$(UV) pip compile --quiet --python $(LOWEST) pyproject.toml --all-extras --group dev \
		-c $(LOWEST)/bounds.txt -o $(LOWEST)/all.txt
	$(UV) pip install --quiet --python $(LOWEST) --exact -r $(LOWEST)/all.txt -e .
	$(LOWEST)/bin/python -m compileall -q src
	$(LOWEST)/bin/pytest -n auto $(ARGS)

# Third-party frameworks at their newest versions, in an environment of their own.
test-frameworks: $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(FRAMEWORKS)
	$(UV) pip install --quiet --python $(FRAMEWORKS) --group dev -r tests/frameworks/requirements.txt -e ".[bedrock,server,vertex]"
	$(FRAMEWORKS)/bin/pytest -n auto tests/frameworks $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==0.14.0

PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
INSTALLED := .venv/installed
DEV_INSTALLED := .venv/dev-installed
JS_INSTALLED := tests/js/node_modules/.package-lock.json

# pip compiles nothing, so the few modules that are used must keep their bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint base

demo: $(INSTALLED)
	$(BIN)/nextmove demo

# For use between commits.
quick: $(DEV_INSTALLED)
	$(PYTEST) -m "not slow"

# Without npm, the JavaScript client's test skips.
test: $(DEV_INSTALLED) $(if $(shell command -v npm),$(JS_INSTALLED))
	$(PYTEST)

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Rebuilds the shipped base models. docs/reference/base-model.md says what DATA holds.
base: $(INSTALLED)
	$(BIN)/python -m nextmove.base $(DATA)
	$(BIN)/python -m nextmove.base $(DATA) --multilingual

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

$(DEV_INSTALLED): $(INSTALLED)
	$(INSTALL) '.[dev]'
	touch $@

$(JS_INSTALLED): tests/js/package.json tests/js/package-lock.json
	cd tests/js && npm ci --ignore-scripts --no-audit --no-fund

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test pytest lint pins clean

demo: .venv/installed
	$(BIN)/linkage-bench demo

# mypy keeps only one core busy, so the lint runs beside the tests.
test: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml .ci/constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint .ci/constraints.txt --editable '.[dev]'
	touch $@ .venv/installed

# The tests install pinned versions, so that no new release can fail them. This moves every pin to the newest.
pins: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --upgrade --quiet --no-annotate \
		--custom-compile-command 'make pins' --output-file .ci/constraints.txt

clean:
	rm -rf .venv .hypothesis .mypy_cache .pytest_cache .ruff_cache

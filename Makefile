PYTHON ?= python3
BIN := .venv/bin
FLOORS := .venv-floors

.PHONY: demo test test-cluster test-floors lint

demo: .venv/demo-ready
	$(BIN)/delm-rlm tally examples/tickets.csv --model local --by created:month \
	  --label "billing=charges, refunds, invoices, payments and subscription prices" \
	  --label "bug=the app or editor crashes, freezes, shows an error or does not work" \
	  --label "delivery=a parcel is late, lost or damaged; shipping, tracking and couriers" \
	  --label "account=login, password, profile, access to or deleting an account" \
	  --label "feedback=praise, thanks, opinions and suggestions for new features"

test: .venv/dev-ready
	$(BIN)/pytest -q -n auto --maxprocesses 4 --ignore tests/cluster

test-cluster: .venv/dev-ready
	$(BIN)/pytest -q -n auto --maxprocesses 2 tests/cluster

test-floors: $(FLOORS)/ready
	$(FLOORS)/bin/pytest -q -n auto --maxprocesses 4 tests/test_versions.py tests/board tests/inputs \
	  tests/tally tests/released tests/gate/test_accepts.py tests/sandbox/test_calls.py tests/sandbox/test_cells.py \
	  tests/semantic/test_local.py

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[local]"
	touch $@

.venv/dev-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[local,documents,ray,test,lint]"
	touch $@

$(FLOORS)/ready: pyproject.toml .ci/floors.txt
	$(PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/python -m pip install --quiet --no-compile --constraint .ci/floors.txt --editable ".[local,documents,test]"
	touch $@

PYTHON ?= python3
BIN := .venv/bin
PAN24_MODEL ?= default
USPPPM_MODEL ?= default

.PHONY: demo test lint containers notebook floors gpu

.venv/.ready: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@

.venv/.dev: .venv/.ready requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

demo: .venv/.ready
	$(BIN)/pan24 -i examples/pan24 --split validation -o demo/pan24
	$(BIN)/evaluate -p demo/pan24 -t examples/pan24 --split validation --html demo/pan24.html
	$(BIN)/pan24 detect examples/essay.md --html demo/essay.html
	$(BIN)/uspppm predict -i examples/uspppm -o demo/uspppm
	$(BIN)/evaluate -p demo/uspppm -t examples/uspppm/test-truth.csv --html demo/uspppm.html

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu: .venv/.dev
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks.results rerun agreement-gpu --record
	$(PYTHON) -m venv runs/peers
	runs/peers/bin/pip install --quiet $$(grep '^torch==' requirements.txt) -r benchmarks/speed/requirements.txt
	$(BIN)/python -m benchmarks.results rerun speed-gpu --record
	$(BIN)/python -m benchmarks.results docs

floors: .venv/.ready
	$(BIN)/python -m rehearsals.floors

containers: .venv/.ready
	$(BIN)/python -m rehearsals.containers --pan24-model $(PAN24_MODEL) --uspppm-model $(USPPPM_MODEL)

notebook: .venv/.ready
	$(BIN)/python -m rehearsals.notebook -m $(USPPPM_MODEL)

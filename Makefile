PYTHON ?= python3
VENV ?= .venv
# One more than two cores, since the tests often wait for a server or a browser.
WORKERS ?= 3
BIN := $(VENV)/bin

.PHONY: run test lint

run: $(VENV)/.installed
	$(BIN)/gradsafe-board serve $(ARGS)

# Without a browser the browser tests skip, so a failed download of one does not stop the rest.
# Tests start many processes, which need not each compile the source. Each worker gets one thread, or they would fight.
test: $(VENV)/.installed-dev
	@command -v chromium || command -v chromium-browser || command -v google-chrome || $(BIN)/playwright install chromium || true
	@$(BIN)/python -m compileall -q evaluators submissions leaderboard
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -n $(WORKERS) $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e .
	touch $@

$(VENV)/.installed-dev: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e '.[dev]'
	touch $@ $(VENV)/.installed

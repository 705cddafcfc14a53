PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test quick lint bench browser

run: .venv/.installed
	$(BIN)/fuzzlens $(ARGS)

# One thread for each test process: small models gain little from more, and threads that share a core wait on each other.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

test: browser
	@# The tests start many processes, and each would compile the engine anew where PYTHONDONTWRITEBYTECODE is set.
	$(BIN)/python -m compileall -q engine pages benchmarks
	$(PYTEST) $(ARGS)

quick: .venv/.installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: browser
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.sharing
	$(BIN)/python -m pip install --no-deps torchattacks
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m pip install imagecorruptions-imaug
	$(BIN)/python -m benchmarks.conditions speed
	$(BIN)/python -m benchmarks.scorecard
	$(BIN)/python -m benchmarks.camera
	$(BIN)/python -m benchmarks.colour
	$(BIN)/python -m benchmarks.findings
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.survey
	$(BIN)/python -m benchmarks.main_weaknesses
	$(BIN)/python -m benchmarks.network culprits
	$(BIN)/python -m benchmarks.referees learnt
	$(BIN)/python -m benchmarks.diff
	$(BIN)/python -m benchmarks.attacks
	$(BIN)/python -m benchmarks.fuzzgan
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.dashboard
	$(BIN)/python -m benchmarks.watching

browser: .venv/.installed-dev
	@command -v chromium || command -v chromium-browser || $(BIN)/playwright install chromium \
		|| echo "No Chromium on PATH, and Playwright could not download one. Install Chromium to run the browser tests."

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -r requirements.txt
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.[dev]'
	@touch .venv/.installed $@

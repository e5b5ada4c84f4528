PYTHON ?= python3
BIN := .venv/bin
FOR_RUNNING := .venv/for-running
FOR_TESTING := .venv/for-testing

.PHONY: demo install test lint chaos fuzz benchmark try-install lock

demo: $(FOR_RUNNING)
	@exec $(BIN)/topstream demo

install: $(FOR_RUNNING)

# Most tests wait for a broker, so there are more processes than cores.
test: lint
	$(BIN)/python -m topstream.app.precompile
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: $(FOR_TESTING)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

chaos: $(FOR_TESTING)
	TOPSTREAM_FAULTS=100 $(BIN)/pytest --capture=no tests/end_to_end/test_chaos.py

fuzz: $(FOR_TESTING)
	$(BIN)/python -m tests.fuzz json text avro protobuf sketch --seconds 600

benchmark: $(FOR_TESTING)
	$(BIN)/python -m benchmarks.pipeline

try-install: $(FOR_TESTING)
	scripts/try-install python3.11 python3.13

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --all-extras \
		pyproject.toml --output-file requirements-dev.lock
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra avro --extra protobuf \
		--constraint requirements-dev.lock pyproject.toml --output-file requirements.lock

$(FOR_RUNNING): pyproject.toml requirements.lock
	@echo "Setting up .venv and compiling the kernels. This takes a minute or two, once."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	$(BIN)/python -m topstream.app.precompile
	@touch $@

$(FOR_TESTING): $(FOR_RUNNING) requirements-dev.lock
	$(BIN)/pip install --quiet --no-deps --requirement requirements-dev.lock
	@touch $@

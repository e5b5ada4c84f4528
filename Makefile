PYTHON ?= python3
BIN := .venv/bin
FOR_RUNNING := .venv/for-running
FOR_TESTING := .venv/for-testing
CHECKED := TOPSTREAM_CHECKED=1
# The tests that drive kernels and need no broker.
KERNEL_TESTS := tests/sketches tests/agents/decode tests/agents/extract tests/agents/offline tests/agents/count \
	tests/agents/wire tests/agents/kafka/test_batches.py tests/test_fuzz.py

.PHONY: demo install test test-normal test-checked compile-checked lint chaos fuzz benchmark try-install lock

demo: $(FOR_RUNNING)
	@exec $(BIN)/topstream demo

install: $(FOR_RUNNING)

# The checked kernels are compiled while the other tests wait for their brokers.
test: lint
	$(MAKE) --jobs 2 test-normal compile-checked
	$(MAKE) test-checked

# Most tests wait for a broker, so there are more processes than cores.
test-normal: $(FOR_TESTING)
	$(BIN)/python -m topstream.app.precompile
	$(BIN)/pytest --numprocesses 3 --dist loadfile

# Every address and index is validated: see docs/kernels.md.
test-checked: compile-checked
	$(CHECKED) $(BIN)/pytest --numprocesses 2 --dist loadfile $(KERNEL_TESTS)

compile-checked: $(FOR_TESTING)
	$(CHECKED) nice $(BIN)/python -m topstream.app.precompile

lint: $(FOR_TESTING)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

chaos: $(FOR_TESTING)
	TOPSTREAM_FAULTS=100 $(BIN)/pytest --capture=no tests/end_to_end/test_chaos.py

fuzz: compile-checked
	$(CHECKED) $(BIN)/python -m tests.fuzz --seconds 600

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

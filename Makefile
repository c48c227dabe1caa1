PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
TOOLS := PATH="$(CURDIR)/.cache/tools/bin:$$PATH"
APART := --ignore tests/system --ignore tests/cluster
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)

.PHONY: demo test test-quick test-system test-cluster lint kafka chaos bench docs manifests wheel image

demo: $(INSTALLED)
	$(BIN)/ksharp demo $(FILE)

# Most of the time goes to waiting for Kafka, so there are more processes than cores.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(APART) $(ARGS)

test-quick: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist worksteal --quick $(APART) $(ARGS)

test-system: $(INSTALLED)
	$(TOOLS) $(BIN)/pytest --numprocesses 3 --dist loadfile tests/system $(ARGS)

test-cluster: $(INSTALLED)
	$(TOOLS) $(BIN)/pytest --verbose --exitfirst tests/cluster $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: $(INSTALLED)
	$(BIN)/python -m tests.support.kafka $(ARGS)

chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos $(ARGS)

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint requirements.txt --requirement benchmarks/requirements.txt
	$(BIN)/python -m benchmarks $(if $(DATA),--data $(DATA)) $(ARGS)

docs: $(INSTALLED)
	$(BIN)/python -m tests.support.references

manifests: $(INSTALLED)
	$(TOOLS) $(BIN)/python -m deploy

# For Linux on this CPU. auditwheel refuses a wheel that lacks the compiled kernels.
wheel: $(INSTALLED)
	rm -rf build/lib.* build/wheel dist/ksharp-*.whl
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir build/wheel .
	PATH="$(CURDIR)/$(BIN):$$PATH" auditwheel repair --strip --wheel-dir dist build/wheel/*.whl

image:
	docker build --tag ksharp:$(VERSION) .

$(INSTALLED): requirements.txt pyproject.toml setup.py $(wildcard consumer/ksharp/core/kernels/native/*)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

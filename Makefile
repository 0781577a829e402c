# Needs git, make and Python 3.11 or later. Everything else is installed inside the checkout.
PYTHON ?= python3
export PATH := $(PATH):$(CURDIR)/.tools/bin

BIN := .venv/bin
VENV := .venv/.synced
UV := $(if $(shell command -v uv),,.tools/bin/uv)
NPM_TOOLS := $(patsubst %/package.json,%/node_modules/.installed,$(wildcard tests/tools/*/package.json))
PYTEST = $(BIN)/pytest -n 2 $(PYTEST_FLAGS)

.PHONY: demo test test-all lint benchmark docs pictures install tools

demo: $(VENV)
	@$(BIN)/demur demo

test: $(VENV)
	$(PYTEST) -m "not slow"

test-all: $(VENV) tools
	$(PYTEST) -m slow

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)
	$(BIN)/python benchmarks/peers.py

docs: $(VENV)
	$(BIN)/python docs/generate.py

pictures: $(VENV)
	$(BIN)/python docs/pictures/make.py

install: $(VENV)

tools: $(NPM_TOOLS)

$(VENV): pyproject.toml uv.lock | $(UV)
	$(or $(UV),uv) sync --quiet --frozen --inexact
	@touch $@

# Some systems ship Python with pip and no venv, and others the reverse.
.tools/bin/uv:
	$(PYTHON) -m pip install --quiet --target .tools uv || { $(PYTHON) -m venv .tools && .tools/bin/pip install --quiet uv; }

%/node_modules/.installed: %/package.json
	cd $* && npm $(if $(wildcard $*/package-lock.json),ci,install) --no-audit --no-fund
	@touch $@

PYTHON ?= python3
BIN := .venv/bin
EXTRAS := ag-ui,console,embeddings,langchain,mcp,otel,postgres,temporal
PYTEST_ARGS ?= -n auto

.PHONY: demo assistant coding incident support research console docs test lint smoke soak mutate bench bench-adapters bench-authority bench-backtest bench-chat bench-children bench-guards bench-learning bench-load bench-loops bench-recall bench-review bench-search bench-storage bench-temporal bench-tenants

demo: .venv/.examples
	@$(BIN)/python -m examples.code_review.demo

incident research: .venv/.examples
	@$(BIN)/python -m examples.$@.demo

assistant coding: .venv/.examples
	@$(BIN)/python -m examples.$@.demo $(if $(MODEL),--model '$(MODEL)')

support: .venv/.console
	@$(BIN)/python -m examples.support.app

console: .venv/.console
	@$(BIN)/python -m examples.code_review.console

test: .venv/.dev
	@$(BIN)/python -m compileall -q blackboard benchmarks examples
	$(BIN)/pytest -q $(PYTEST_ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/mkdocs build

smoke: .venv/.examples
	$(BIN)/python -m tests.smoke $(MODEL)

soak: .venv/.examples
	$(BIN)/python -m benchmarks.soak
	$(BIN)/python -m benchmarks.chat_soak
	$(BIN)/python -m benchmarks.histories

mutate: .venv/.dev .venv/.mutate
	$(BIN)/mutmut run
	$(BIN)/mutmut results

bench: .venv/.bench
	$(BIN)/python -m benchmarks.planning
	$(BIN)/python -m benchmarks.overhead

bench-adapters bench-chat bench-load: .venv/.bench
	$(BIN)/python -m benchmarks.$(@:bench-%=%)

bench-authority: .venv/.examples
	$(BIN)/python -m benchmarks.authority
	$(BIN)/python -m benchmarks.asks

bench-backtest bench-children bench-guards bench-learning bench-review bench-storage: .venv/.examples
	$(BIN)/python -m benchmarks.$(@:bench-%=%)

bench-loops bench-recall bench-search bench-temporal bench-tenants: .venv/.dev
	$(BIN)/python -m benchmarks.$(@:bench-%=%)

.venv/.pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q --upgrade 'pip>=25.1'
	@touch $@

.venv/.examples .venv/.bench .venv/.docs .venv/.mutate: .venv/.%: pyproject.toml .venv/.pip
	$(BIN)/pip install -q -e . --group $*
	@touch $@

.venv/.console: .venv/.examples
	$(BIN)/pip install -q -e '.[console]'
	@touch $@

.venv/.dev: pyproject.toml .venv/.pip
	$(BIN)/pip install -q -e '.[$(EXTRAS)]' --group dev
	@touch $@

BIN := .venv/bin
WITH_DOCKER := $(BIN)/python scripts/with_docker.py

.PHONY: install demo demo-findings test test-kubernetes lint bench local-judge stop-engine

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@sh scripts/venv.sh

demo: install
	@$(WITH_DOCKER) $(BIN)/python examples/demo/run_demo.py

demo-findings: install
	@$(WITH_DOCKER) $(BIN)/python examples/demo/find_faults.py

# Most tests wait on containers, so more workers than cores pay off.
test: install
	$(WITH_DOCKER) $(BIN)/pytest -n 5 --dist worksteal $(ARGS)

test-kubernetes: install
	$(WITH_DOCKER) scripts/cluster.sh with $(BIN)/pytest --kubernetes -n 4 --dist worksteal -m "not alone" $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: install
	$(WITH_DOCKER) $(BIN)/python benchmarks/overhead.py
	$(WITH_DOCKER) $(BIN)/python benchmarks/memory.py
	$(WITH_DOCKER) $(BIN)/python benchmarks/monitor.py
	$(WITH_DOCKER) $(BIN)/python benchmarks/gateway.py
	$(BIN)/python benchmarks/reports.py
	$(WITH_DOCKER) $(BIN)/python benchmarks/server.py
	$(BIN)/python benchmarks/suites.py

local-judge: install
	@$(BIN)/python scripts/local_judge.py $(ARGS)

stop-engine: install
	@$(WITH_DOCKER) --stop

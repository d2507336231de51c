BIN := .venv/bin
WITH_DOCKER := $(BIN)/python scripts/with_docker.py
ON_CLUSTER := $(BIN)/pytest --kubernetes

.PHONY: install demo demo-findings test test-kubernetes lint bench bench-kubernetes soak fuzz local-judge stop-engine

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
	$(WITH_DOCKER) scripts/cluster.sh with sh -c '$(ON_CLUSTER) -n 4 -m "not alone" $(ARGS) && $(ON_CLUSTER) -m alone' 

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The last fails if a target is missed, which must not hide the other figures.
bench: install
	$(WITH_DOCKER) $(BIN)/python benchmarks/memory.py
	$(WITH_DOCKER) $(BIN)/python benchmarks/monitor.py
	$(WITH_DOCKER) $(BIN)/python benchmarks/gateway.py
	$(BIN)/python benchmarks/reports.py
	$(WITH_DOCKER) $(BIN)/python benchmarks/server.py
	$(WITH_DOCKER) $(BIN)/python benchmarks/surfaces.py
	$(BIN)/python benchmarks/suites.py
	$(WITH_DOCKER) $(BIN)/python benchmarks/overhead.py

bench-kubernetes: install
	$(WITH_DOCKER) scripts/cluster.sh with $(BIN)/python benchmarks/pods.py
	$(WITH_DOCKER) $(BIN)/python benchmarks/many_pods.py

soak: install
	$(WITH_DOCKER) $(BIN)/python benchmarks/soak.py $(ARGS)

fuzz: install
	$(BIN)/python scripts/fuzz.py --seconds 600 $(ARGS)

local-judge: install
	@$(BIN)/python scripts/local_judge.py $(ARGS)

stop-engine: install
	@$(WITH_DOCKER) --stop

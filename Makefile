PYTHON ?= python3
DEVICE ?= auto
LOWEST ?= .venv-lowest
BIN := .venv/bin
INSTALLED := .venv/installed
TABLES := $(basename $(notdir $(wildcard conf/table/*.yaml)))

.DEFAULT_GOAL := help
.PHONY: help install test test-gpu test-slow test-lowest lint benchmark dashboard report $(TABLES)

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | while IFS=: read -r name text; do \
		printf '  %-14s%s\n' "$$name" "$$text"; done
	@printf '\nTables. Each runs only what results/ lacks, and resumes where it stopped:\n'
	@for name in $(TABLES); do \
		printf '  %-14s%s\n' $$name "$$(sed -n 's/^help: *"\{0,1\}\([^"]*\).*/\1/p' conf/table/$$name.yaml)"; done
	@printf '\nA table takes:\n'
	@printf '  %-26s%s\n' \
		'PARTS=main' 'only these parts' \
		'DATASETS=mutag,dd' 'only these data sets' \
		'ONLY="gnn=gin policy=ego"' 'only the jobs with these overrides' \
		'SEEDS=0,1,2' 'these seeds instead of its own' \
		'QUICK=1' 'a short pass, labelled as such and kept out of results/' \
		'COST=1' 'print what the empty cells would cost, and run nothing' \
		'RETRAIN=1' 'also run the cells that results/ already holds' \
		'JOBS=4' 'this many runs at a time' \
		'LAUNCHER=slurm' 'run on a cluster' \
		'ARGS="device=cuda"' 'further overrides for every job'

install: $(INSTALLED) ## Build .venv, which every other target also does when needed

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev]'
	touch $@

test: $(INSTALLED) ## Run the tests; those on real data too if NGNN_DATA_DIR is set
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile $(ARGS)

test-gpu: $(INSTALLED) ## Run the tests that need a CUDA device
	$(BIN)/python -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch finds no CUDA device")'
	$(BIN)/python -m pytest -m gpu $(ARGS)

test-slow: $(INSTALLED) ## Run the long end-to-end checks
	$(BIN)/python -m pytest -m slow $(ARGS)

test-lowest: export NUMBA_CACHE_DIR = $(abspath $(LOWEST))/numba
test-lowest: ## Run the quick demo and the tests with the lowest declared versions; needs Python 3.11
	test -x $(LOWEST)/bin/python || $(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python scripts/lowest.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/python -m pip install $(PIP_FLAGS) --constraint $(LOWEST)/constraints.txt --editable '.[dev]'
	$(LOWEST)/bin/python train.py task=table table=demo table.quick=true output_dir=$$(mktemp -d)
	OMP_NUM_THREADS=1 $(LOWEST)/bin/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile $(ARGS)

lint: $(INSTALLED) ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: $(INSTALLED) ## Time training against plain PyG, and all else that takes long; takes DEVICE=cpu or cuda
	$(BIN)/python -m scripts.benchmark --device $(DEVICE) $(ARGS)
	$(BIN)/python -m scripts.benchmark_links
	$(BIN)/python -m scripts.benchmark_waits

dashboard: $(INSTALLED) ## Build the W&B workspace
	$(BIN)/python scripts/dashboard.py $(ARGS)

report: $(INSTALLED) ## Rebuild every table from the records in results/, without training
	@$(BIN)/python train.py task=table table.run=false --multirun 'table=glob(*)'

comma := ,
space := $() $()
list = [$(subst $(space),$(comma),$(strip $(subst $(comma),$(space),$(1))))]
LAUNCHER ?= $(if $(JOBS),joblib)
AT_A_TIME = $(if $(filter %slurm,$(LAUNCHER)),array_parallelism,n_jobs)

# glibc's cache of small blocks can keep large holes in the heap from merging.
$(TABLES): export GLIBC_TUNABLES ?= glibc.malloc.tcache_count=0
$(TABLES): $(INSTALLED)
	@$(BIN)/python train.py task=table table=$@ \
		$(if $(PARTS),'table.only_parts=$(call list,$(PARTS))') \
		$(if $(DATASETS),'table.datasets=$(call list,$(DATASETS))') \
		$(if $(SEEDS),'table.seeds=$(call list,$(SEEDS))') \
		$(if $(ONLY),'table.only="$(ONLY)"') \
		$(if $(filter-out 0,$(QUICK)),table.quick=true) \
		$(if $(filter-out 0,$(COST)),table.cost_only=true) \
		$(if $(filter-out 0,$(RETRAIN)),table.retrain=true) \
		$(if $(LAUNCHER),hydra/launcher=$(LAUNCHER)) \
		$(if $(JOBS),hydra.launcher.$(AT_A_TIME)=$(JOBS)) \
		$(ARGS)

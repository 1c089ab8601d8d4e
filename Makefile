# Short targets over the `rankingcnn` command. docs/commands.md explains the variables.
PYTHON ?= $(or $(shell command -v python$(shell cat .python-version 2>/dev/null)),python3)
BIN := .venv/bin
# Lets a run add the torch engine to .venv when it needs it.
export RANKINGCNN_MAY_INSTALL := 1

# A value goes to the shell in quotes, so that it stays text. Only variables given to make count:
# names such as DATA and BASE often mean something else in the environment.
quote = '$(subst ','\'',$(value $(1)))'
given = $(and $(filter command file,$(firstword $(origin $(1)))),$(value $(1)))
option = $(if $(call given,$(1)),$(2) $(call quote,$(1)))

DATA_OPTIONS = $(call option,RUN,--run) $(call option,RECIPE,--recipe) $(call option,AGES,--ages) \
	$(call option,PRETRAIN_DATA,--pretrain-data) $(call option,SEED,--seed) $(call option,K,-k) \
	$(call option,SPLIT,--split) $(call option,FOLD,--fold)
OPTIONS = $(DATA_OPTIONS) $(call option,DATA,--data) $(call option,BASE,--base) $(call option,ENGINE,--engine) \
	$(call option,GPU,--gpu) $(call option,CLUSTER,--cluster) $(call option,PARTITION,--partition) \
	$(call option,TIME,--time) $(call option,GRES,--gres) $(if $(filter-out 0 no false,$(YES)),--yes)

.PHONY: help demo inspect prepare pretrain finetune evaluate compare borderline crossval status bench setup doctor install test lint
.NOTPARALLEL:

help:
	@echo "make demo        the whole job on drawn faces, in a few minutes"
	@echo "make pretrain    the base net; give DATA=<folder or table>, and RECIPE=cpu without a GPU"
	@echo "make finetune    the rankers; K=50"
	@echo "make evaluate    predictions, metrics and the report"
	@echo "make compare     the first paper's baselines, tables and claims"
	@echo "make borderline  the second paper's study of who is under 18"
	@echo "Also: inspect, prepare, crossval, status, bench, setup, doctor, install, test, lint. See docs/commands.md."

demo pretrain finetune evaluate crossval compare borderline: .venv/has-base
	@$(BIN)/rankingcnn $@ $(OPTIONS) $(ARGS)

prepare: .venv/has-base
	@$(BIN)/rankingcnn prepare $(call option,DATA,) $(DATA_OPTIONS) $(ARGS)

inspect: .venv/has-base
	@$(BIN)/rankingcnn inspect $(call option,DATA,) $(ARGS)

status: .venv/has-base
	@$(BIN)/rankingcnn status $(call option,RUN,--run) $(ARGS)

setup doctor: .venv/has-base
	@$(BIN)/rankingcnn $@ $(ARGS)

bench: .venv/has-bench
	@$(BIN)/rankingcnn bench $(call option,GPU,--gpu) $(call option,DATA,--photos) $(ARGS)

install: .venv/has-bench .venv/has-dev

test: .venv/has-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/has-base: pyproject.toml
	@$(or $(wildcard $(BIN)/python),$(PYTHON)) -c 'import sys; sys.version_info < (3, 14) and sys.exit("Python 3.14 or later is needed. Delete any .venv, and run: make PYTHON=python3.14 ...")'
	@echo "Setting up .venv" >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/has-torch: .venv/has-base
	@$(BIN)/rankingcnn setup --torch
	@touch $@

.venv/has-bench .venv/has-dev: .venv/has-%: .venv/has-torch
	@$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

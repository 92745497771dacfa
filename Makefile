# `make help` lists the targets. For your own data: make train TRAIN=mine.csv LABEL=y

PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALLED = $(VENV)/.installed
DEV_INSTALLED = $(VENV)/.dev-installed

CENSUS := data/census
TRAIN ?= $(CENSUS)/train.csv.gz
is_census = $(filter $(CENSUS)/train.csv.gz,$(TRAIN))
TEST ?= $(if $(is_census),$(CENSUS)/test.csv.gz)
CONFIG ?= $(if $(LABEL)$(LABELS),,$(if $(is_census),$(CENSUS)/census.toml))
MODEL_NAME ?= $(if $(is_census),census,model)
OUT ?= out/$(MODEL_NAME)
MODEL_DIR ?= $(OUT)/model
EXPORT_DIR ?= $(OUT)/export
# Not `?=`: some shells and compilers export HOST and GROUP, which mean something else there.
HOST = 127.0.0.1
GROUP =
PORT ?= 8500
REST_PORT ?= 8501

# $(call flag,name,value) is empty if the value is.
flag = $(if $(2),--$(1) "$(2)")
# What the next make command must repeat to find this model.
same_model = $(if $(filter census,$(MODEL_NAME)),, MODEL_NAME=$(MODEL_NAME))$(if \
	$(filter out/$(MODEL_NAME)/export,$(EXPORT_DIR)),, EXPORT_DIR="$(EXPORT_DIR)")

.PHONY: help install train test test-fast test-system test-sklearn lint format docs

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-15s%s\n", $$1, $$2}' $(MAKEFILE_LIST)
	@echo
	@echo 'For your own data: make train TRAIN=mine.csv LABEL=y [TEST=test.csv] [MODEL_NAME=mine]'
	@echo 'For ranking: make train TRAIN=log.csv LABELS="clicked bought" GROUP=request'
	@echo 'Also: CONFIG, EVAL, WARM_START, MODEL_DIR, EXPORT_DIR, PORT, and ARGS for more flags.'

install: $(INSTALLED) ## Make the virtual environment

train: $(INSTALLED) ## Convert, train, export and print the test metrics
	$(strip MODEL_NAME="$(MODEL_NAME)" $(BIN)/widedeep train --train "$(TRAIN)" $(call flag,label,$(LABEL)) \
		$(foreach name,$(LABELS),$(call flag,label,$(name))) $(call flag,group,$(GROUP)) \
		$(call flag,config,$(CONFIG)) $(call flag,eval,$(EVAL)) $(call flag,test,$(TEST)) \
		$(call flag,warm_start,$(WARM_START)) \
		--model_dir "$(MODEL_DIR)" --export_dir "$(EXPORT_DIR)" $(ARGS))
	@echo 'Or, with make: make serve$(same_model)'

include serving/serving.mk evaluation/evaluation.mk serving/clients/clients.mk
include benchmarks/benchmarks.mk

pytest = $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

test: $(DEV_INSTALLED) ## Run the tests that are not marked system
	$(pytest) -m "not system and not sklearn_checks" $(ARGS)

test-fast: $(DEV_INSTALLED) ## Run the tests that are not marked slow
	$(pytest) -m "not slow and not system and not sklearn_checks" $(ARGS)

test-system: $(DEV_INSTALLED) ## Run the tests of Spark, the compiled clients, pip, clusters and killed processes
	$(pytest) -m system $(ARGS)

test-sklearn: $(DEV_INSTALLED) ## Run all of scikit-learn's estimator checks, which train many models
	SCIPY_ARRAY_API=1 $(BIN)/pytest -m "" tests/api/test_estimators*.py $(ARGS)

test-docker: $(DEV_INSTALLED)

# mypy and the import checker find the packages through a link that is named as they are imported.
lint: $(DEV_INSTALLED) lint-clients ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p $(VENV)/source && ln -sfn "$(CURDIR)" $(VENV)/source/widedeep
	cd $(VENV)/source && MYPYPATH=. ../bin/mypy --config-file "$(CURDIR)/pyproject.toml" \
		$(foreach layer,core config data metrics model serving trainer export importer evaluation api cli,-p widedeep.$(layer))
	cd $(VENV)/source && MYPYPATH=. ../bin/mypy --config-file "$(CURDIR)/pyproject.toml" "$(CURDIR)"/docs/site/*.py
	cd $(VENV)/source && ../bin/lint-imports --config "$(CURDIR)/pyproject.toml" --no-cache

format: $(DEV_INSTALLED) ## Format the Python code
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# The reference imports every public name, and two of those need PySpark.
docs: $(DEV_INSTALLED) ## Build the manual and the reference as a site, in build/site
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict
	@echo 'Open build/site/index.html in a browser.'

$(INSTALLED): setup.py constraints.txt VERSION
	@$(PYTHON) -c 'import sys; sys.exit("widedeep needs Python 3.11 or later. Set PYTHON." \
		if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	@echo 'Installing TensorFlow and the rest. This takes a few minutes, once.'
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(DEV_INSTALLED): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,docs,s3,spark]'
	@touch $@

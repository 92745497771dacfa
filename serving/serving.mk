# Serving, with Docker or without. The Makefile includes this file.

DOCKER ?= docker
# Any value turns on request batching, as set in serving/config/batching.config.
BATCHING ?=
# More of TensorFlow Serving's flags, for either server, each as --flag=value.
SERVE_FLAGS ?=
# Holds monitoring.config and batching.config. Not `?=`: other programs export this name.
CONFIG_DIR = serving/config
SERVING_IMAGE ?= widedeep-$(MODEL_NAME)
TRAINER_IMAGE ?= widedeep-trainer
# The program that `make test-server` tests. Not `?=`: other programs export this name.
SERVER = tensorflow_model_server

quote = '$(subst ','\'',$(1))'
absolute = "$$(CDPATH= cd $(call quote,$(1)) && pwd)"
# TensorFlow Serving ignores `--flag value`, so that becomes `--flag=value`.
serve_flags = $(shell printf '%s' $(call quote,$(SERVE_FLAGS)) \
	| sed -E 's/(--[a-z_]+) +([^- ]|-[0-9])/\1=\2/g')
# $(call batching_flags,the folder of the configs as the server sees it)
batching_flags = $(if $(BATCHING),--enable_batching --batching_parameters_file=$(1)/batching.config)
# The container runs as the caller, who can read the export whatever the umask, but never as root.
serve_user = $(if $(filter 0,$(shell id -u)),65534:65534,$(shell id -u):$(shell id -g))
# Compose takes an IP address, not a name.
compose_env = SERVE_HOST='$(patsubst localhost,127.0.0.1,$(HOST))' \
	PORT=$(PORT) REST_PORT=$(REST_PORT) SERVE_USER=$(serve_user)
compose = $(DOCKER) compose --file serving/compose.yaml
latest_version = $(shell ls '$(EXPORT_DIR)' 2>/dev/null | grep -E '^[0-9]+$$' | sort -n | tail -n 1)
require_export = $(if $(latest_version),,\
	$(error $(EXPORT_DIR) holds no export. Run `make train` first, or set EXPORT_DIR))
conformance = $(CURDIR)/out/conformance
conformance_tests = $(wildcard tests/serving/server/test_conformance*.py)

.PHONY: serve serve-docker serve-local test-docker test-server image-serving image-trainer

serve: ## Serve the export: with TensorFlow Serving if Docker can run it, else the embedded server
	@if ! command -v $(firstword $(DOCKER)) >/dev/null; then why="Docker is not installed"; \
	elif ! $(DOCKER) compose version >/dev/null 2>&1; then why="Docker has no Compose plugin"; \
	elif ! arch=$$($(DOCKER) version --format '{{.Server.Arch}}' 2>/dev/null); then \
		why="No Docker engine answers"; \
	elif [ "$$arch" != amd64 ]; then why="TensorFlow Serving needs amd64, and Docker runs on $$arch"; \
	else exec $(MAKE) --no-print-directory serve-docker; fi; \
	echo "$$why, so the embedded server takes its place." >&2; \
	exec $(MAKE) --no-print-directory serve-local

serve-docker: ## Serve the export with TensorFlow Serving, in Docker
	$(require_export)
	$(compose_env) MODEL_NAME='$(MODEL_NAME)' EXPORT_DIR=$(call absolute,$(EXPORT_DIR)) \
		SERVE_CONFIG_DIR=$(call absolute,$(CONFIG_DIR)) \
		SERVE_FLAGS=$(call quote,$(call batching_flags,/config) $(serve_flags)) \
		$(compose) up --exit-code-from serving

serve-local: $(INSTALLED) ## Serve the export with the embedded server
	$(require_export)
	$(BIN)/widedeep serve --model_name='$(MODEL_NAME)' --model_base_path='$(EXPORT_DIR)' \
		--host='$(HOST)' --port=$(PORT) --rest_api_port=$(REST_PORT) \
		--model_config_file_poll_wait_seconds=5 --allow_version_labels_for_unavailable_models=true \
		--monitoring_config_file=$(call quote,$(CONFIG_DIR))/monitoring.config \
		$(call batching_flags,$(call quote,$(CONFIG_DIR))) $(serve_flags)

test-docker: $(INSTALLED) ## Run the protocol tests against TensorFlow Serving, in Docker
	rm -rf '$(conformance)'
	$(BIN)/python tests/serving/server/half_plus.py '$(conformance)' /config
	export $(compose_env) SERVE_HOST=127.0.0.1 COMPOSE_PROJECT_NAME=widedeep-test MODEL_NAME=two \
		EXPORT_DIR='$(conformance)/two' SERVE_CONFIG_DIR='$(conformance)' \
		SERVE_FLAGS='--model_config_file=/config/models.config --model_config_file_poll_wait_seconds=1 $(call batching_flags,/config)' \
		WIDEDEEP_TEST_TARGET=127.0.0.1:$(PORT) WIDEDEEP_TEST_REST=http://127.0.0.1:$(REST_PORT) \
		WIDEDEEP_TEST_FOLDER='$(conformance)' WIDEDEEP_TEST_BATCHING='$(BATCHING)'; \
	trap '$(compose) down' EXIT; \
	$(compose) up --detach --wait && $(BIN)/pytest $(conformance_tests) \
		|| { $(compose) logs; exit 1; }

test-server: $(DEV_INSTALLED) ## Run them against the program SERVER, with batching and without
	@command -v $(call quote,$(SERVER)) >/dev/null \
		|| { echo 'Set SERVER to the path of tensorflow_model_server.' >&2; exit 1; }
	WIDEDEEP_TEST_SERVER="$$(realpath "$$(command -v $(call quote,$(SERVER)))")" \
		$(BIN)/pytest $(conformance_tests) tests/serving/server/test_kubernetes.py $(ARGS)

image-serving: ## Build a TensorFlow Serving image that holds the latest version of the export
	$(require_export)
	$(DOCKER) build --platform linux/amd64 --file docker/serving.Dockerfile \
		--build-context model='$(EXPORT_DIR)/$(latest_version)' \
		--build-arg MODEL_NAME='$(MODEL_NAME)' --build-arg VERSION=$(latest_version) \
		--tag $(SERVING_IMAGE):$(latest_version) .

image-trainer: ## Build an image of the widedeep command
	$(DOCKER) build --file docker/trainer.Dockerfile --tag $(TRAINER_IMAGE) .

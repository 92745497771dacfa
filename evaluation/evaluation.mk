# Offline evaluation and release. Included by the Makefile at the root.

SERVING_DIR ?= $(OUT)/serving
REPORT ?= $(OUT)/report.html
PREDICTIONS ?= $(OUT)/predictions.csv
# Columns to slice by and to keep, separated by commas.
census_slices = sex,race
SLICE ?= $(if $(filter $(CENSUS)/%,$(TEST)),$(census_slices))
KEEP ?=
# Not `?=`: build systems export VERSION, and it would pick what a rollback restores.
VERSION =

test_data = --data "$(or $(TEST),$(error Name the rows to score: make $@ TEST=test.csv))"
evaluation = --model "$(EXPORT_DIR)" $(test_data) $(call flag,slice,$(SLICE))

.PHONY: evaluate report drift promote rollback versions predict

evaluate: $(INSTALLED) ## Score the newest export on TEST
	$(BIN)/widedeep evaluate $(evaluation) $(ARGS)

report: $(INSTALLED) ## The same, with feature importance and an HTML report
	$(BIN)/widedeep evaluate $(evaluation) --importance --report "$(REPORT)" $(ARGS)

drift: $(INSTALLED) ## Compare TEST, which needs no labels, with the newest export's training rows
	$(BIN)/widedeep drift --model "$(EXPORT_DIR)" $(test_data) $(ARGS)

# With --keep_versions in ARGS, the labels of the config that `make serve` mounts keep their versions.
promote: $(INSTALLED) ## Publish the newest export in SERVING_DIR if it passes the gate
	$(BIN)/widedeep promote $(evaluation) --to "$(SERVING_DIR)" \
		$(call flag,model_config_file,$(wildcard $(CONFIG_DIR)/models.config)) $(ARGS)

rollback: $(INSTALLED) ## Undo the last promotion, or restore VERSION
	$(BIN)/widedeep rollback --to "$(SERVING_DIR)" $(call flag,version,$(VERSION))

versions: $(INSTALLED) ## List the versions of SERVING_DIR, with their lineage
	$(BIN)/widedeep versions "$(SERVING_DIR)" $(ARGS)

predict: $(INSTALLED) ## Score TEST on the running server, and show the first rows
	$(BIN)/widedeep predict --target "$(HOST):$(PORT)" --model_name "$(MODEL_NAME)" $(test_data) \
		--output "$(PREDICTIONS)" $(call flag,keep,$(KEEP)) $(ARGS) \
		|| { echo 'If no server answers, run `make serve$(same_model)` in another terminal.' >&2; exit 2; }
	@$(if $(filter %.csv %.jsonl,$(PREDICTIONS)),head -n 6 "$(PREDICTIONS)")

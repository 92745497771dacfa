# Offline evaluation and release. Included by the Makefile at the root.

SERVING_DIR ?= $(OUT)/serving
REPORT ?= $(OUT)/report.html
PREDICTIONS ?= $(OUT)/predictions.csv
# Columns to slice by and to keep, separated by commas. The defaults suit census only.
SLICE ?= $(if $(filter data/census/%,$(TEST)),sex$(comma)race)
KEEP ?=
comma := ,

EVALUATION = --model "$(EXPORT_DIR)" --data "$(TEST)" $(if $(SLICE),--slice "$(SLICE)")

.PHONY: evaluate report promote rollback predict

evaluate: $(INSTALLED) ## Score the newest export on TEST
	$(BIN)/widedeep evaluate $(EVALUATION) $(ARGS)

report: $(INSTALLED) ## The same, with feature importance and an HTML report
	$(BIN)/widedeep evaluate $(EVALUATION) --importance --report "$(REPORT)" $(ARGS)

promote: $(INSTALLED) ## Publish the newest export in SERVING_DIR if it passes the gate
	$(BIN)/widedeep promote $(EVALUATION) --to "$(SERVING_DIR)" $(ARGS)

rollback: $(INSTALLED) ## Undo the last promotion, or restore VERSION
	$(BIN)/widedeep rollback --to "$(SERVING_DIR)" $(if $(VERSION),--version $(VERSION))

predict: $(INSTALLED) ## Score TEST on the running server, and show the first rows
	$(BIN)/widedeep predict --target "$(HOST):$(PORT)" --model_name "$(MODEL_NAME)" \
		--data "$(TEST)" --output "$(PREDICTIONS)" $(if $(KEEP),--keep "$(KEEP)") $(ARGS) \
		|| { echo 'If no server answers, run `make serve` in another terminal first.' >&2; exit 2; }
	@head -n 6 "$(PREDICTIONS)"

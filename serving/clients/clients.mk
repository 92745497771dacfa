# The Go, Java and C++ clients. The top-level Makefile includes this file.

CLIENTS := serving/clients
CPP_SOURCES := $(wildcard $(addprefix $(CLIENTS)/cpp/,include/widedeep/* src/* example/* test/*))

# $(call with_tool,TOOL,COMMAND) runs COMMAND, or says that it was skipped for want of TOOL.
with_tool = @if command -v $(1) >/dev/null; then $(2); \
	elif [ "$(WIDEDEEP_REQUIRE_TOOLS)" = 1 ]; then echo "$@: $(1) is not installed" >&2; exit 1; \
	else echo "$@: skipped what needs $(1), which is not installed"; fi

.PHONY: clients client-go client-java client-cpp lint-clients format-clients proto

clients: client-go client-java client-cpp ## Build the Go, Java and C++ clients

client-go:
	cd $(CLIENTS)/go && go build -o build/ ./...

client-java:
	cd $(CLIENTS)/java && mvn -B -q package

client-cpp:
	cmake -S $(CLIENTS)/cpp -B $(CLIENTS)/cpp/build/release -DCMAKE_BUILD_TYPE=Release
	cmake --build $(CLIENTS)/cpp/build/release

lint-clients: ## Check the Go, Java and C++ sources
	$(call with_tool,go,cd $(CLIENTS)/go && ! gofmt -d . | grep . && go vet ./...)
	$(call with_tool,mvn,cd $(CLIENTS)/java && mvn -B -q spotless:check)
	$(call with_tool,clang-format,clang-format --dry-run --Werror $(CPP_SOURCES))

format-clients: ## Format the Go, Java and C++ sources
	$(call with_tool,go,gofmt -w $(CLIENTS)/go)
	$(call with_tool,mvn,cd $(CLIENTS)/java && mvn -B -q spotless:apply)
	$(call with_tool,clang-format,clang-format -i $(CPP_SOURCES))

# Java and C++ generate their code as they build.
proto: ## Regenerate what Python and Go keep of serving/proto
	cd serving/proto && protoc -o widedeep_serving.binpb widedeep_serving.proto
	cd $(CLIENTS)/go && go build -o build/ google.golang.org/protobuf/cmd/protoc-gen-go && \
		protoc -I ../../proto --plugin build/protoc-gen-go --go_out internal/wire \
			--go_opt paths=source_relative widedeep_serving.proto

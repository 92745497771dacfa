# The Go, Java and C++ clients, and the Python client's wheel. The top-level Makefile includes this file.

CLIENTS := serving/clients
CPP_SOURCES := $(wildcard $(addprefix $(CLIENTS)/cpp/,include/widedeep/* src/* example/* test/*))

# The modules of data/ are what the client uses of Arrow, if its user has that.
# So they may import nothing of widedeep but core/ and each other.
WHEEL_SOURCES := $(wildcard core/*.py $(CLIENTS)/python/*.py $(CLIENTS)/python/*/*.py) \
	$(addprefix data/,__init__.py arrays.py cells.py encoding.py) $(CLIENTS)/__init__.py \
	$(addprefix serving/,__init__.py proto/widedeep_serving.binpb py.typed) core/py.typed
DIST ?= dist

# $(call with_tool,TOOL,COMMAND) runs COMMAND, or says that it was skipped for want of TOOL.
with_tool = @if command -v $(1) >/dev/null; then $(2); \
	elif [ "$(WIDEDEEP_REQUIRE_TOOLS)" = 1 ]; then echo "$@: $(1) is not installed" >&2; exit 1; \
	else echo "$@: skipped what needs $(1), which is not installed"; fi

.PHONY: clients client-go client-java client-cpp client-cpp-test client-python client-versions
.PHONY: lint-clients format-clients proto

clients: client-go client-java client-cpp ## Build the Go, Java and C++ clients

client-go:
	cd $(CLIENTS)/go && go build -o build/ ./...

client-java:
	cd $(CLIENTS)/java && mvn -B -q package

client-cpp:
	cmake -S $(CLIENTS)/cpp -B $(CLIENTS)/cpp/build/release -DCMAKE_BUILD_TYPE=Release
	cmake --build $(CLIENTS)/cpp/build/release

# What the tests run. It is not optimized, and so builds sooner.
client-cpp-test:
	cmake -S $(CLIENTS)/cpp -B $(CLIENTS)/cpp/build/test
	cmake --build $(CLIENTS)/cpp/build/test --target driver census

# The sources are laid out as they are imported, in a temporary folder.
client-python: ## Build the Python client's wheel, which needs no TensorFlow
	@set -e; stage=$$(mktemp -d); trap 'rm -r "$$stage"' EXIT; mkdir "$$stage/widedeep"; \
	tar -cf - $(WHEEL_SOURCES) | tar -xf - -C "$$stage/widedeep"; \
	cp $(CLIENTS)/python/wheel.toml "$$stage/pyproject.toml"; cp LICENSE VERSION "$$stage"; \
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir "$(DIST)" "$$stage"; \
	echo "Built $(DIST)/widedeep_client-$$(cat VERSION)-py3-none-any.whl"

# Go cannot embed a file from outside its module, and Maven needs the version before it reads files.
client-versions: ## Copy the file VERSION into the Go and Java clients, after you change it
	@set -e; copy() { sed "$$1" "$$2" > "$$2.new"; mv "$$2.new" "$$2"; }; version=$$(cat VERSION); \
	copy "s|^const Version = .*|const Version = \"$$version\"|" $(CLIENTS)/go/version.go; \
	copy "s|^  <version>.*|  <version>$$version</version>|" $(CLIENTS)/java/pom.xml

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

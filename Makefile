# Needs Go, git and make (3.81, as on macOS, is enough). Start at `make help`.

SHELL := bash

LINT_VERSION := v2.12.2
# Only v2 has `fmt`. Some packaged builds do not know their own version.
LINT := $(shell golangci-lint fmt --help 2>/dev/null | grep -q 'golangci-lint fmt' && command -v golangci-lint || echo bin/golangci-lint)

# $(call version,MODULE) is the version of MODULE that the sandbox requires.
version = $(shell awk '$$1 == "$(1)" { print $$2 }' sandbox/go.mod)

# Unstamped, Kubernetes calls itself v0.0.0, and charts with a kubeVersion are refused.
KUBE := $(call version,k8s.io/kubernetes)
KUBE_PARTS := $(subst ., ,$(KUBE:v%=%))
KUBE_STAMP := $(foreach pkg,k8s.io/component-base/version k8s.io/client-go/pkg/version,\
	-X $(pkg).gitVersion=$(KUBE) -X $(pkg).gitMajor=$(word 1,$(KUBE_PARTS)) -X $(pkg).gitMinor=$(word 2,$(KUBE_PARTS)))
helm_stamp = -X $(1)/internal/version.version=$(call version,$(1))

SANDBOX_MODULE := sandbox/go.mod sandbox/go.sum
CLUSTER := bin/controlplane bin/kubectl bin/helm bin/sandbox
COMPILE := sandbox/compile.sh
E2E := HOLDFAST_SANDBOX= ../bin/e2e.test -test.timeout=30m -test.v
SERIAL := ^Test(Alone|Migration|GettingStarted|Image)$$
BRIEF := grep --line-buffered -Ev '^=== (RUN|PAUSE|CONT)'
PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
ARCHES := amd64 arm64

.PHONY: build sandbox test lint bench soak dist image demo generate clean help FORCE
# Each build uses every core, and compiles packages that the next one needs.
.NOTPARALLEL:

build: bin/holdfast ## Build bin/holdfast

sandbox: $(CLUSTER) bin/helm3 ## Build the local cluster, kubectl and helm into bin/

test: sandbox build ## Run every test, scenarios included
	go test $$(go list ./... | grep -v '/e2e$$')
	cd sandbox && go test ./internal/...
	go test -c -o bin/e2e.test ./e2e
	@# Two halves, each with a sandbox of its own, since either alone leaves a core idle.
	cd e2e; $(E2E) -test.run='$(SERIAL)' >../bin/e2e.log 2>&1 & serial=$$!; trap 'kill $$serial' INT; \
		$(E2E) -test.skip='$(SERIAL)' 2>&1 | $(BRIEF); rest=$${PIPESTATUS[0]}; \
		wait $$serial; serial=$$?; $(BRIEF) ../bin/e2e.log; exit $$((serial | rest))

lint: $(LINT) ## Run go vet and golangci-lint on both modules
	go vet ./...
	cd sandbox && go vet ./...
	"$(abspath $(LINT))" run
	cd sandbox && "$(abspath $(LINT))" run

bench: $(CLUSTER) build ## Measure Holdfast; ARGS='-flux DIR' measures Flux beside it (Linux only)
	cd bench && go run ./fleet $(ARGS)

soak: sandbox build ## Run random faults for SOAK (10m), and check that memory and goroutines stay flat
	go test -count=1 -timeout=0 -v ./e2e -run '^TestSoak$$' -soak=$(or $(SOAK),10m)

dist: $(PLATFORMS:%=dist/%/holdfast) ## Build static archives and their checksums into dist/
	go run ./tools/release dist dist

image: $(ARCHES:%=dist/linux-%/holdfast) ## Build dist/holdfast-image.tar, or push to IMAGE=REGISTRY/NAME:TAG
	go run ./tools/release image -push='$(IMAGE)' -authorities='$(AUTHORITIES)' dist $(ARCHES)

demo: $(CLUSTER) build ## Start a local cluster, break it, and watch Holdfast repair it
	@exec bin/sandbox demo --repository examples

generate: ## Regenerate generated files
	go generate ./...

clean: ## Remove bin/ and dist/
	rm -rf bin dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-9s %s\n", $$1, $$2 }' Makefile

# Go knows best whether this is stale, and does not link it again if it is not.
bin/holdfast: FORCE
	@$(COMPILE) $@ . ./cmd/holdfast

dist/%/holdfast: FORCE
	@CGO_ENABLED=0 GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) GOFLAGS="$$(go env GOFLAGS) -trimpath" $(COMPILE) $@ . ./cmd/holdfast -s -w

bin/sandbox: $(SANDBOX_MODULE) $(shell find sandbox/cmd/sandbox sandbox/internal -type f)
	@$(COMPILE) $@ sandbox ./cmd/sandbox -s -w

bin/controlplane: $(SANDBOX_MODULE) $(wildcard sandbox/cmd/controlplane/*.go)
	@echo "Building Kubernetes $(KUBE) from source. The first time takes minutes (about ten on two cores)."
	@$(COMPILE) $@ sandbox ./cmd/controlplane -s -w $(KUBE_STAMP)

bin/kubectl: $(SANDBOX_MODULE)
	@$(COMPILE) $@ sandbox k8s.io/kubernetes/cmd/kubectl -s -w $(KUBE_STAMP)

bin/helm: $(SANDBOX_MODULE)
	@$(COMPILE) $@ sandbox helm.sh/helm/v4/cmd/helm -s -w $(call helm_stamp,helm.sh/helm/v4)

bin/helm3: $(SANDBOX_MODULE)
	@$(COMPILE) $@ sandbox helm.sh/helm/v3/cmd/helm -s -w $(call helm_stamp,helm.sh/helm/v3)

bin/golangci-lint:
	@echo "Building golangci-lint $(LINT_VERSION), since PATH has no v2. This takes a few minutes, once."
	GOBIN="$(CURDIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

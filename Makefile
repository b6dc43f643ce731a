TOOLS := .tools/.built
export CGO_ENABLED = 0

.PHONY: build dist stubs demo test race test-deps test-live chaos cluster fuzz bench bench-peers lint generate check-generated breaking clean

build:
	@go build -o bin/agentstep ./cmd/agentstep

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
dist:
	deploy/dist.sh $(PLATFORMS)

stubs:
	$(MAKE) -C examples/clients

demo:
	@go run ./examples/invoice/demo

test:
	test/with-postgres.sh go test -count=1 -timeout 20m -parallel 4 ./...

# Needs a C compiler. The detector slows the binary tenfold, so tests that repeat for each topology get only one,
# and those that mostly start commands or drive a browser are left out.
race:
	CGO_ENABLED=1 test/with-postgres.sh go test -count=1 -timeout 20m -race -short -skip 'TestConsole|Import|OwnExample|DocsExamples' ./...

# Real MCP servers and PostgreSQL with pgvector. Their tests skip without them, as the console's do
# without chromium on the PATH.
test-deps: .tools/postgres .tools/nginx
	npm install --prefix test/mcp --no-package-lock --no-audit --no-fund --ignore-scripts --silent

.tools/postgres:
	micromamba create --yes --quiet --prefix "$$PWD/.tools/postgres" --override-channels --channel conda-forge postgresql pgvector

.tools/nginx:
	micromamba create --yes --quiet --prefix "$$PWD/.tools/nginx" --override-channels --channel conda-forge nginx

test-live:
	test/live/with-model.sh go test -count=1 -timeout 60m -v ./test/live

RUNS ?= 2000
KILLS ?= 200
SEED ?= 1
chaos:
	test/with-postgres.sh go test -count=1 -timeout 30m -v ./test/e2e -run TestChaos -chaos.runs $(RUNS) -chaos.kills $(KILLS) -chaos.seed $(SEED)

# Its PostgreSQL is thrown away at the end.
cluster: build .tools/postgres
	test/with-postgres.sh sh -c 'exec deploy/cluster.sh "$$AGENTSTEP_TEST_POSTGRES" "$$@"' - $(FLAGS)

FUZZTIME ?= 20s
fuzz:
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s "$$(dirname "$$file")" || exit 1; \
	done

BENCH ?= .
bench: build
	go test -timeout 30m -benchtime 1x -bench '$(BENCH)' ./bench $(FLAGS)

bench-peers: .tools/peers/installed
	$(MAKE) bench BENCH=Peers FLAGS="-python '$(CURDIR)/.tools/peers/bin/python'"

.tools/peers/installed: bench/requirements.txt
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

lint: $(TOOLS)
	.tools/golangci-lint run
	.tools/buf lint
	.tools/buf format --diff --exit-code proto

generate: $(TOOLS)
	rm -rf gen/agentstep
	.tools/buf format --write proto
	.tools/buf generate
	go run ./internal/apijson/fixopenapi
	.tools/buf build proto --as-file-descriptor-set --output - | go run ./internal/apijson/describe

check-generated: generate
	@test -z "$$(git status --porcelain gen proto)" || { git status --short gen proto; echo "gen/ is stale: commit what 'make generate' writes"; exit 1; }

AGAINST ?= HEAD
breaking: $(TOOLS)
	.tools/buf breaking --against '.git#ref=$(AGAINST)'

$(TOOLS): tools/go.mod tools/go.sum
	go -C tools build -o ../.tools/ tool
	@touch $@

clean:
	rm -rf bin dist .tools

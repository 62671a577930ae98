# `make build` and `make demo` need only Rust. The other targets install their own pinned tools
# into .tools/ and node_modules/, for which they need Python 3.11 or later and Node 20 or later.
# `make lint` also needs micromamba.

PYTHON ?= python3
STACK ?= ecs-delta
PARAMETERS ?=
SAM_FLAGS ?= --resolve-s3
REGISTRY_RUNTIME ?= provided.al2023
SEEDS ?= 100000
FROM ?= 0
MUTANTS ?= 150
MUTANTS_DIR ?= target/mutants

FIRST_RELEASE := 31852b7
CHECK := .tools/check/bin
CARGO_MUTANTS := .tools/mutants-27.1.0/bin/cargo-mutants
CDK_SOURCES := $(wildcard cdk/src/*.ts cdk/src/*/*.ts cdk/tsconfig*.json cdk/package.json)

.PHONY: build demo test test-rust test-cdk test-external test-upgrade test-live simulate replay mutants bench \
	lint package release deploy lock
.DELETE_ON_ERROR:

build:
	cargo build --release --workspace --locked

demo:
	cargo build --workspace --bins --locked
	target/debug/demo

test: test-rust test-cdk test-external

test-rust:
	cargo test --workspace --locked

test-cdk: cdk/node_modules/.installed
	cd cdk && npm test

test-external: package $(foreach it,check sam aws cdk-floor cdk-pinned,.tools/$(it)/installed) \
		examples/cdk/node_modules/.installed target/test-release/.cdk
	cargo build --workspace --bins --locked
	$(PYTHON) tools/release.py --profile unoptimized target/test-release
	$(CHECK)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(PYTEST_FLAGS)

target/test-release/.cdk: dist/handler.zip cdk/node_modules/.installed $(CDK_SOURCES) $(wildcard cdk/scripts/*)
	cd cdk && npm run package -- $(abspath $(@D))
	touch $@

# Its time moves only with its content.
dist/handler.zip: package ;

# Upgrades an installation of the first release, built from git's history, under a running service.
test-upgrade: package .tools/check/installed .tools/sam/installed
	mkdir -p target/first/.tools && git archive $(FIRST_RELEASE) | tar -x -C target/first
	ln -sfn $(abspath .tools/package) target/first/.tools/package
	$(MAKE) -C target/first --assume-old=.tools/package/installed package
	cargo build --workspace --bins --locked
	ECS_DELTA_EARLIER=target/first/dist $(CHECK)/pytest -k first_releases

# Creates billed resources in the current AWS account, once you confirm: see docs/live-tests.md.
test-live: package .tools/check/installed .tools/sam/installed
	PYTHONPATH=tests exec $(CHECK)/python -m live $(LIVE_FLAGS)

# The long deterministic simulation: see docs/guarantees.md.
simulate: build
	target/release/simulate --from $(FROM) --seeds $(SEEDS) $(if $(LISTENERS),--listeners)

replay:
	cargo build --workspace --bins --locked
	target/debug/simulate --replay $(SEED) $(if $(LISTENERS),--listeners)

# Breaks the machines in a random sample of ways, in a copy of the source, and fails unless the core's own
# tests catch 90% of the mutants that compile. A timeout counts as a miss. SEED=N draws a sample again.
mutants: export CARGO_TARGET_DIR := $(abspath $(MUTANTS_DIR))/target
mutants: export CARGO_PROFILE_DEV_DEBUG := false
mutants: export CARGO_INCREMENTAL := 1
mutants: export RUST_BACKTRACE := 0
mutants: MUTATE := $(abspath $(CARGO_MUTANTS)) mutants --package ecs-delta-core --file 'core/src/machine/**' \
	--exclude 'core/src/machine/tests/**' --colors never
mutants: $(CARGO_MUTANTS)
	rm -rf $(MUTANTS_DIR)/tree && mkdir -p $(MUTANTS_DIR)/tree
	git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - \
		| tar -xm -C $(MUTANTS_DIR)/tree
	cd $(MUTANTS_DIR)/tree && $(MUTATE) --list >all.txt && mkdir mutants.out
	@# The rest are put on the list that --iterate skips: --re cannot leave out a struct field's deletion.
	@cd $(MUTANTS_DIR)/tree && seed=$(or $(SEED),$$(date +%s)) && echo "Seed $$seed" && \
		$(PYTHON) -c 'import random, sys; names = sorted(sys.stdin); random.Random(sys.argv[1]).shuffle(names); \
			sys.stdout.writelines(names[$(MUTANTS):])' $$seed <all.txt >mutants.out/previously_caught.txt
	cd $(MUTANTS_DIR)/tree && $(MUTATE) --iterate --in-place --cap-lints true --timeout 60 --cargo-arg=--lib; \
		case $$? in 0|2|3) ;; *) exit 1 ;; esac
	@cd $(MUTANTS_DIR)/tree/mutants.out && caught=$$(wc -l <caught.txt) && \
		missed=$$(cat missed.txt timeout.txt | wc -l) && echo "$$((caught)) caught, $$((missed)) missed" && \
		test $$caught -gt 0 && test $$((10 * caught)) -ge $$((9 * (caught + missed)))

bench: build package tests/peer/node_modules/.installed
	target/release/bench
	cargo bench --workspace --locked --bench plan

lint: $(foreach it,check zizmor actionlint,.tools/$(it)/installed) examples/cdk/node_modules/.installed
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(CHECK)/ruff format --check
	$(CHECK)/ruff check
	$(CHECK)/mypy
	cd cdk && npm run lint
	cdk/node_modules/.bin/prettier --config cdk/.prettierrc.json --check npm/*.mjs
	cdk/node_modules/.bin/eslint --max-warnings 0 --config cdk/eslint.config.mjs npm
	cdk/node_modules/.bin/tsc -p npm
	.tools/actionlint/bin/actionlint -shellcheck .tools/actionlint/bin/shellcheck
	.tools/actionlint/bin/actionlint -shellcheck .tools/actionlint/bin/shellcheck examples/github/release.yml
	.tools/zizmor/bin/zizmor -qq --offline --pedantic --strict-collection action.yml .github/workflows

package: .tools/package/installed
	tools/build-lambda
	$(PYTHON) tools/package.py --registry-runtime $(REGISTRY_RUNTIME) target/package/bootstrap/bootstrap dist

# What a release publishes: see docs/releasing.md.
release: package cdk/node_modules/.installed
	cd cdk && npm run package -- $(abspath dist)
	$(PYTHON) tools/release.py dist

# Installs or upgrades ecs-delta in the current AWS account and Region: see docs/install.md.
deploy: package .tools/sam/installed
	.tools/sam/bin/sam deploy --template-file template.yaml --stack-name $(STACK) \
		--capabilities CAPABILITY_IAM --no-fail-on-empty-changeset $(SAM_FLAGS) \
		$(if $(PARAMETERS),--parameter-overrides '$(PARAMETERS)')

# Rewrites the pins after an edit to tools/requirements/*.in.
lock: .tools/lock/installed
	cd tools/requirements && for wanted in *.in; do \
		../../.tools/lock/bin/uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
			--custom-compile-command 'make lock' $$wanted --output-file $${wanted%.in}.txt || exit; \
	done

.tools/%/installed: tools/requirements/%.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-deps --requirement $<
	touch $@

.tools/actionlint/installed: tools/requirements/actionlint.yml
	@command -v micromamba >/dev/null || { echo "make lint needs micromamba, to install actionlint" >&2; exit 1; }
	rm -rf $(@D)
	micromamba create --quiet --yes --no-rc --prefix $(abspath $(@D)) --file $<
	touch $@

.tools/mutants-%/bin/cargo-mutants:
	cargo install --locked --root .tools/mutants-$* cargo-mutants@$*

cdk/node_modules/.installed tests/peer/node_modules/.installed: %/node_modules/.installed: %/package-lock.json
	cd $* && npm ci --no-audit --no-fund
	touch $@

# The example installs a copy of the built aspect, so it goes stale with the aspect's source.
examples/cdk/node_modules/.installed: examples/cdk/package-lock.json cdk/node_modules/.installed $(CDK_SOURCES)
	cd cdk && npm run build
	cd examples/cdk && npm ci --no-audit --no-fund
	touch $@

# `make test` installs what it lacks into .tools, and runs everything. See docs/architecture.md.
TOOLS := $(CURDIR)/.tools
BIN := $(CURDIR)/target/debug
GUESTS := target/guests
RUST_GUESTS := guest-examples/rust/target
ARCH := $(shell uname -m)
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
export PATH := $(BIN):$(TOOLS)/bin:$(TOOLS)/python/bin:$(CURDIR)/tests/tools/node_modules/.bin:$(PATH)
# Go compiles faster with no debug information. Its cache goes by the flags, so every call gets the same.
export GOFLAGS += -gcflags=all=-dwarf=false
# The sandbox's tests run again with Landlock capped at each of these, as on older kernels.
OLDER_ABIS := 1 2 3 4 6
# Picks the tests marked `#[ignore = "needs root: ..."]`. The only other ignored test is that of `test-peer`.
ROOT_TESTS := --ignored --skip live_peer
PLATFORM := $(shell uname -s | tr A-Z a-z)-$(subst aarch64,arm64,$(ARCH:x86_64=amd64))
NATIVE := $(shell rustc --print host-tuple)
# For `dist` and its tests. `PROFILE=dev` reuses what `make test` has built, and so is not static.
PROFILE := shipped
TARGET := $(if $(filter dev,$(PROFILE)),$(NATIVE),$(NATIVE:-gnu=-musl))
FOR_TARGET := $(if $(filter $(NATIVE),$(TARGET)),,--target $(TARGET))
BUILT := target/$(if $(FOR_TARGET),$(TARGET)/)$(PROFILE:dev=debug)
FUZZ_TARGETS := paths wire plans grants proxy dns yaml
FUZZ_SECONDS := 60

EXAMPLES := rust-semver rust-team rust-guard rust-migrations rust-sql-schema c-semver go-semver go-volume python-semver \
	python-migrations typescript-semver typescript-certificate typescript-compose
TEST_TOOLS := pulumi servers sandboxed gitea gcs rust c go python typescript
TEST_GUESTS := puppet stranger foreign-import jco
# `plugin build` writes these only where they are missing.
BINDINGS := wit src/wasmcmd.rs wasmcmd.py wasmcmd.ts wasmcmd.go wasmcmd.[ch] wasmcmd_* context.d.ts tsconfig.json
language = $(firstword $(subst -, ,$(1)))
folder = guest-examples/$(call language,$(1))/$(patsubst $(call language,$(1))-%,%,$(1))
# Starts a folder for cargo with the dependencies that are built already. Our own crates are left out, since cargo could
# take them for another checkout's.
start_from_built = mkdir -p $(1) target/debug && \
	tar -C target --exclude incremental --exclude '*wasmcmd*' -cf - debug | tar -C $(1) -xf -

.PHONY: build demo guests test test-dist test-install test-peer test-helpers test-inputs lint check-macos fuzz bench helpers \
	programs dist generated other-inputs
.SECONDEXPANSION:
.NOTPARALLEL:

build:
	cargo build --locked --workspace --bins

demo: $(GUESTS)/rust-team.wasm
	guest-examples/demo.sh

guests: $(EXAMPLES:%=$(GUESTS)/%.wasm)

$(EXAMPLES:%=$(GUESTS)/%.wasm): $(GUESTS)/%.wasm: wit/plugin.wit $$(shell find host/templates/$$(call language,$$*) -type f) \
		$$(filter-out %/wasmcmd.rs,$$(wildcard $$(call folder,$$*)/plugin.[cgpt]* $$(call folder,$$*)/src/*.rs)) | build $(TOOLS)/$$(call language,$$*).ready
	cd $(call folder,$*) && rm -rf $(BINDINGS)
	wasmcmd plugin build $(call folder,$*) --output $@

# All Rust guests are built in one folder, so that wit-bindgen is compiled once.
$(GUESTS)/test/%.wasm: $(wildcard tests/guests/*/src/lib.rs) | $(TOOLS)/rust.ready
	mkdir -p $(@D)
	cd tests/guests && cargo build --locked --release --target wasm32-wasip2 --target-dir ../../$(RUST_GUESTS) \
		$(if $(filter foreign-import,$*),-p stranger --features $*,-p $*)
	cp $(RUST_GUESTS)/wasm32-wasip2/release/$(subst foreign-import,stranger,$*).wasm $@

$(GUESTS)/test/jco.wasm: tests/guests/jco/plugin.js | $(TOOLS)/typescript.ready
	mkdir -p $(@D)
	jco componentize $< --wit wit -o $@

$(TOOLS)/%.ready: tests/tools/install.sh
	tests/tools/install.sh $*
	touch $@

$(TOOLS)/typescript.ready: tests/tools/package-lock.json
$(TOOLS)/python.ready: tests/tools/requirements.txt
$(TOOLS)/pulumi.ready: $(wildcard tests/tools/pulumi/*/*.go)

HELPER_SOURCES := $(shell find host/sandbox -type f) Cargo.toml Cargo.lock

# Static, so that they run on any Linux host. rust-lld links both, with no cross compiler.
target/helpers/wasmcmd-helper-%: $(HELPER_SOURCES)
	rustup target add $*-unknown-linux-musl
	RUSTFLAGS="-C linker=rust-lld" cargo build --locked -p wasmcmd-sandbox --profile helper --target $*-unknown-linux-musl
	mkdir -p $(@D)
	cp target/$*-unknown-linux-musl/helper/wasmcmd-helper $@

helpers: target/helpers/wasmcmd-helper-x86_64 target/helpers/wasmcmd-helper-aarch64

target/helpers/portable/wasmcmd-helper: $(HELPER_SOURCES)
	cargo build --locked -p wasmcmd-sandbox --features portable --target-dir target/portable
	mkdir -p $(@D)
	cp target/portable/debug/wasmcmd-helper $@

# The tests' harness asks for these too, so that a test run by hand has current ones.
test-helpers: target/helpers/wasmcmd-helper-$(ARCH) target/helpers/portable/wasmcmd-helper

# All that is made without `wasmcmd`. Much of it waits for the network or uses one core, so it goes on beside the build.
other-inputs: $(TEST_TOOLS:%=$(TOOLS)/%.ready) $(TEST_GUESTS:%=$(GUESTS)/test/%.wasm) test-helpers

test-inputs:
	$(MAKE) other-inputs & $(MAKE) build; built=$$?; wait $$! && exit $$built
	$(MAKE) guests

test: test-inputs
	cargo test --locked --workspace
	for abi in $(OLDER_ABIS); do WASMCMD_MAX_LANDLOCK_ABI=$$abi cargo test --locked --workspace --test e2e sandbox:: || exit; done
ifeq ($(shell id -u),0)
	cargo test --locked --workspace --test e2e -- $(ROOT_TESTS)
	cargo test --locked --workspace --test e2e --config 'target."cfg(unix)".runner = "$(CURDIR)/tests/tools/as-user.sh"' \
		-- sandbox:: --skip version_manager
else
	@echo "These tests need root, and were left out:"
	@cargo test --quiet --locked --workspace --test e2e -- $(ROOT_TESTS) --list
endif

INSTALL_TOOLS := $(TOOLS)/rust.ready $(TOOLS)/python.ready $(TOOLS)/pulumi.ready

test-dist: dist $(INSTALL_TOOLS) $(if $(findstring musl,$(TARGET)),$(TOOLS)/servers.ready)
	VERSION=$(VERSION) PLATFORM=$(PLATFORM) TARGET=$(TARGET) tests/install/release.sh

INSTALL_FROM := VERSION=$(VERSION) NATIVE=$(NATIVE) PROFILE=$(PROFILE:shipped=release) tests/install/source.sh

# Each way keeps one core busy, so the one from git goes on beside the others, in a folder of its own.
test-install: $(INSTALL_TOOLS)
	rm -rf target/from-git
	$(call start_from_built,target/from-git)
	$(INSTALL_FROM) git >target/from-git.log 2>&1 & $(MAKE) test-dist && $(INSTALL_FROM) path; \
		others=$$?; wait $$!; git=$$?; cat target/from-git.log; [ $$others$$git = 00 ]

test-peer: test-inputs
	PEER=$(abspath $(or $(PEER),$(error Set PEER=path/to/pulumi-resource-command))) \
		cargo test --locked --workspace --test e2e -- --ignored live_peer

# Clippy has a folder of its own, since cargo locks one, and the tests may be running.
target/clippy:
	$(call start_from_built,$@)

lint: test-inputs $(TOOLS)/actionlint.ready | target/clippy
	tests/tools/lint.sh

# Linking would take Apple's SDK, so this only compiles. Zig stands in for the C compiler.
check-macos: $(TOOLS)/macos.ready | target/clippy
	CC_aarch64_apple_darwin="$(CURDIR)/tests/tools/zig.sh cc" AR_aarch64_apple_darwin="$(CURDIR)/tests/tools/zig.sh ar" \
		cargo clippy --locked --target-dir target/clippy --target aarch64-apple-darwin -- -D warnings

fuzz:
	RUSTC_WORKSPACE_WRAPPER=$(CURDIR)/tests/fuzz/instrument.sh cargo build --locked --workspace --features fuzz --bin fuzz
	for target in $(FUZZ_TARGETS); do mkdir -p target/corpus/$$target && \
		FUZZ_TARGET=$$target $(BIN)/fuzz -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_funcs=0 \
			-print_final_stats=1 -artifact_prefix=target/corpus/$$target- target/corpus/$$target || exit; done

# The benchmark measures the programs that lie beside it, which are those of a release.
bench: PACKAGES := --workspace
bench: programs $(GUESTS)/rust-semver.wasm $(GUESTS)/python-semver.wasm $(TOOLS)/pulumi.ready $(TOOLS)/servers.ready \
		$(TOOLS)/python.ready
	$(BUILT)/bench $(abspath $(or $(PEER),$(error Set PEER=path/to/pulumi-resource-command))) $(ONLY)

# The reference page and the JSON Schemas. A test fails when they are stale.
generated: build
	wasmcmd schema reference >docs/reference.md
	wasmcmd schema file >docs/schemas/wasmcmd.schema.json
	wasmcmd schema policy >docs/schemas/policy.schema.json
	wasmcmd schema package >docs/schemas/package.schema.json

# For mimalloc, in a static build: a block of over 1 MiB goes back to the system as soon as it is freed. Otherwise each
# size that a growing list has passed through stays in memory.
programs: export CFLAGS_$(ARCH)_unknown_linux_musl := -DMI_DEFAULT_ARENA_MAX_OBJECT_SIZE=1024
# Packed relocations are less to read at each start, and to keep in memory.
programs: export CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_RUSTFLAGS := -C link-arg=-Wl,-z,pack-relative-relocs
programs: helpers $(if $(findstring musl,$(TARGET)),$(TOOLS)/musl.ready)
	WASMCMD_BUILD_IN_HELPERS=$(CURDIR)/target/helpers cargo build --locked --profile $(PROFILE) $(FOR_TARGET) $(PACKAGES)

# One tarball, under the names that Pulumi's plugin installer and `cargo binstall` look for.
TARBALL := target/dist/pulumi-resource-wasmcmd-v$(VERSION)-$(PLATFORM).tar.gz
# The examples in Rust go with it, built, and so do the packages, with the plugins that they need.
SHIPPED_PLUGINS := $(filter rust-%,$(EXAMPLES))
dist: programs $(TOOLS)/rust.ready
	rm -rf target/dist
	mkdir -p target/dist/files/completions
	$(foreach name,$(SHIPPED_PLUGINS),$(BUILT)/wasmcmd plugin build $(call folder,$(name)) \
		--output target/dist/files/plugins/$(name:rust-%=%).wasm &&) true
	cp -R guest-examples/packages target/dist/files
	cp target/dist/files/plugins/migrations.wasm target/dist/files/packages/postgres/plugin.wasm
	cp target/dist/files/plugins/sql-schema.wasm target/dist/files/packages/postgres
	cp $(BUILT)/wasmcmd $(BUILT)/pulumi-resource-wasmcmd target/helpers/wasmcmd-helper-* LICENSE target/dist/files
	for shell in bash zsh fish; do $(BUILT)/wasmcmd completions $$shell >target/dist/files/completions/wasmcmd.$$shell; done
	COPYFILE_DISABLE=1 tar -C target/dist/files -czf $(TARBALL) .
	ln $(TARBALL) target/dist/wasmcmd-$(TARGET)-v$(VERSION).tgz
	cd target/dist && rm -r files && shasum -a 256 *gz >SHA256SUMS

# make setup-build    the packages that gpuc needs to build and run
# make setup          those, the tools of test, lint, bench and pack, and a Python environment

VENV ?= build/venv

BUILD_PACKAGES := build-essential pkg-config libzmq3-dev libprotobuf-c-dev protobuf-c-compiler \
    libsodium-dev libjansson-dev libinih-dev libxxhash-dev uthash-dev libopenblas-dev \
    libclblast-dev ocl-icd-opencl-dev pocl-opencl-icd patchelf python3-dev libsystemd-dev \
    python3-venv lowdown
# Ubuntu 22.04 has no libclang-rt-dev: its clang comes with the sanitizers and libFuzzer.
CLANG_RUNTIME = $(if $(shell grep -s '^UBUNTU_CODENAME=jammy' /etc/os-release),,libclang-rt-dev)
TOOL_PACKAGES := check clang $(CLANG_RUNTIME) clang-format clang-tidy libomp-dev oclgrind \
    systemd

.PHONY: setup setup-build setup-tools setup-deb
setup: $(VENV)/installed | setup-tools

setup-build:
	@scripts/install-packages $(BUILD_PACKAGES)

setup-tools: setup-build
	@scripts/install-packages $(TOOL_PACKAGES)

setup-deb: setup-build
	@scripts/install-packages debhelper

$(VENV)/installed: scripts/requirements.txt | setup-tools
	@echo "Installing the Python packages of $< into $(VENV)"
	@python3 -m venv $(VENV)
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

NEED_SETUP := setup test test-asan test-python test-service test-gpuctl test-threads test-fuzz fuzz \
    $(FUZZ_TARGETS:%=fuzz-%) lint bench wheel

# Every object waits for the wire code, so this holds back all compiling, also under -j.
wanted = $(filter $(1),$(MAKECMDGOALS))
$(WIRE_HEADER) $(WIRE_HEADER:.h=.c): | $(if $(call wanted,$(NEED_SETUP)),setup) \
    $(if $(call wanted,pack),setup-tools) $(if $(call wanted,demo install man),setup-build)

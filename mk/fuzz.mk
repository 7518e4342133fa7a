# make fuzz           each libFuzzer target of tests/fuzz for FUZZ_SECONDS; with -j, side by side
# make fuzz-graph     one of them
# make test-fuzz      a few seconds of each, from fixed seeds
#
# They are built with clang, in $(FUZZ). Inputs worth keeping stay in its corpus/, and one that
# fails goes to its findings/. Give that file to the target's program to run it again.

FUZZ_SECONDS ?= 1200
FUZZ_TARGETS := $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*.c))
FUZZ := $(BUILD)/fuzz
FUZZED = BUILD=$(FUZZ) $(BY_CLANG) SANITIZE=address,undefined,fuzzer-no-link CPPFLAGS=-DFUZZING

# The longest input, and how many of them the short form tries.
FUZZ_SIZES := graph:512:2000 requests:512:500 ring:512:500 language:256:10000 files:2048:20000 \
    stored:1024:20000
fuzz_size = $(word $(1),$(subst :, ,$(filter $*:%,$(FUZZ_SIZES))))
# A daemon keeps memory from one input to the next, so its leaks are looked for only at the end.
# Slow inputs are mutated less often, or long files would take nearly all the time.
FUZZER = UBSAN_OPTIONS=print_stacktrace=1 $(FIXED_ADDRESSES) $(FUZZ)/bin/fuzz-$* -timeout=120 \
    -dict=$(FUZZ)/seeds/$*.dict -max_len=$(call fuzz_size,2) -artifact_prefix=$(FUZZ)/findings/$*- \
    -print_final_stats=1 -print_funcs=0 -entropic_scale_per_exec_time=1 \
    $(if $(filter requests ring,$*),-detect_leaks=0)

.PHONY: fuzz test-fuzz fuzz-builds fuzz-programs $(FUZZ_TARGETS:%=fuzz-%) \
    $(FUZZ_TARGETS:%=test-fuzz-%)

fuzz: $(FUZZ_TARGETS:%=fuzz-%)
$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: fuzz-builds
	@mkdir -p $(FUZZ)/corpus/$*
	$(FUZZER) -max_total_time=$(FUZZ_SECONDS) $(FUZZ)/corpus/$* $(FUZZ)/seeds/$*

test-fuzz: $(FUZZ_TARGETS:%=test-fuzz-%)
	@echo "$(words $(FUZZ_TARGETS)) fuzzers, 0 failed"

$(FUZZ_TARGETS:%=test-fuzz-%): test-fuzz-%: fuzz-builds
	@rm -rf $(FUZZ)/trial/$* && mkdir -p $(FUZZ)/trial/$*
	$(FUZZER) -seed=1 -runs=$(call fuzz_size,3) -verbosity=0 $(FUZZ)/trial/$* $(FUZZ)/seeds/$*

TEST_PARTS += test-fuzz
test-builds: fuzz-builds

# The builds share the radix sort, so this one makes it first.
fuzz-builds: $(FUZZ)/seeds | $(call objects,daemon/device/cuda/radix.c)
	@mkdir -p $(FUZZ)/findings
	$(MAKE) $(PARALLEL) $(FUZZED) fuzz-programs

$(FUZZ)/seeds: tests/fuzz/seeds.py $(BUILD)/bin/gpuctl | setup
	rm -rf $@
	$(VENV)/bin/python $< $@ $(BUILD)/bin/gpuctl

# ---- Within that build ----

ifneq ($(findstring fuzzer,$(SANITIZE)),)
fuzzers = $(1:%=$(BUILD)/bin/fuzz-%)
fuzz_support = $(call objects,$(1:%=tests/fuzz/support/%.c))
FUZZ_DAEMON := $(call objects,$(filter-out daemon/main.c,$(DAEMON_SOURCES)) tests/unit/graphs.c \
    tests/unit/random_graph.c)

fuzz-programs: $(call fuzzers,$(FUZZ_TARGETS))

$(call fuzzers,graph): $(call objects,tests/unit/audit.c)
$(call fuzzers,graph stored requests ring): $(FUZZ_DAEMON) $(COMMON_OBJECTS)
$(call fuzzers,requests ring): $(call fuzz_support,embedded message talk) \
    $(BUILD)/obj/gpucd_main.o $(call objects,tests/support/daemon.c tests/support/report.c)
$(call fuzzers,language files): $(call fuzz_support,workspace) $(BUILD)/obj/own_report.o \
    $(call objects,tests/support/daemon.c $(filter-out %/main.c,$(wildcard client/gpuctl/*.c))) \
    | $(BUILD)/bin/gpucd

$(call fuzzers,$(FUZZ_TARGETS)): $(BUILD)/bin/fuzz-%: $(BUILD)/obj/tests/fuzz/%.o \
    $(call fuzz_support,input check) $(call objects,$(wildcard base/formats/*.c)) $(LIBGPUC)
	$(LINK_CLIENT) -fsanitize=fuzzer $(DAEMON_LIBS) -lzip -lcsv

$(BUILD)/obj/gpucd_main.o: $(BUILD)/obj/daemon/main.o
	objcopy --redefine-sym main=gpucd_main $< $@

# gpuctl has functions of the same names.
$(BUILD)/obj/own_report.o: $(BUILD)/obj/tests/support/report.o
	objcopy --wildcard --localize-symbol='report_*' $< $@

# Tracing their comparisons would slow every element.
$(HOST_LOOPS): override FILE_FLAGS := -O0 -fno-sanitize-coverage=trace-cmp
# What the harness itself does is no reason to keep an input.
$(BUILD)/obj/tests/%.o: FILE_FLAGS := -fno-sanitize=fuzzer-no-link
endif

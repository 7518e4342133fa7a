# make            gpucd, gpuctl and libgpuc, under build/
# make demo       set up, build, and run jobs from several processes
# make test       set up, build, and run the suite
# make test-asan  the C suites again, under AddressSanitizer and UBSan
# make fuzz       run the fuzzers, each for 20 minutes
# make lint       formatting and static checks
# make bench      time gpuc beside its peers
# make pack       a relocatable folder of binaries, tests and their libraries
#
# SANITIZE=address,undefined builds with sanitizers; give such a build its own BUILD folder.

BUILD ?= build
CUDA_HOME ?= /usr/local/cuda
CFLAGS ?= -O2 -g

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory

# Without the toolkit's headers the daemon is built without its CUDA back end.
CUDA_INCLUDE := $(patsubst %/cublasLt.h,%,$(firstword \
    $(wildcard $(CUDA_HOME)/include/cublasLt.h /usr/include/cublasLt.h)))

KERNEL_FILES := $(wildcard kernels/*/*.h)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla
LANGUAGE := -std=gnu17 -D_GNU_SOURCE -I. -Iproto -Iclient/lib -isystem $(BUILD)/gen \
    $(addprefix -idirafter ,$(CUDA_INCLUDE)) -DKERNEL_FILES='"$(KERNEL_FILES:kernels/%=%)"'
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
    -fno-omit-frame-pointer)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fPIC -fvisibility=hidden -ffp-contract=off -pthread \
    $(SANITIZERS) $(CPPFLAGS) $(CFLAGS) $(FILE_FLAGS) -MD -MP
LINK = $(CC) -pthread $(SANITIZERS) $(LDFLAGS) -Wl,--as-needed -Wl,-rpath,'$$ORIGIN/../lib'

# For a make within a recipe: every core, unless the caller has chosen.
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

# For the sanitized builds that need clang. It would take minutes over the host's loops if it were
# asked to vectorise them, so those builds replace their flags.
CLANG ?= clang
BY_CLANG = CC='$(CLANG)' CFLAGS='-O1 -gline-tables-only -w'
HOST_LOOPS := $(call objects,$(addprefix daemon/device/host/,loops.c folds.c scans.c copy.c keys.c \
    sort.c quicksort.c lookups.c nonzero.c shortcuts.c vectors.c))

WIRE_HEADER := $(BUILD)/gen/proto/gpuc.pb-c.h
COMMON_OBJECTS := $(call objects,$(wildcard base/*.c proto/*.c)) $(BUILD)/obj/gpuc.pb-c.o
COMMON_LIBS := -lzmq -lprotobuf-c -lxxhash -lm

CUDA_SOURCES := $(if $(CUDA_INCLUDE),$(filter-out %/absent.c,$(wildcard daemon/device/cuda/*.c)), \
    daemon/device/cuda/absent.c)
DAEMON_SOURCES := $(wildcard daemon/*.c daemon/*/*.c daemon/device/host/*.c \
    daemon/device/opencl/*.c) $(CUDA_SOURCES)
DAEMON_LIBS := $(COMMON_LIBS) -lsodium -ljansson -linih

LIBGPUC := $(BUILD)/lib/libgpuc.so
# Links a program whose prerequisites are its objects and $(LIBGPUC).
LINK_CLIENT = mkdir -p $(@D) && $(LINK) -o $@ $(filter %.o,$^) -L$(BUILD)/lib -lgpuc

include $(wildcard mk/*.mk)

.PHONY: all clean
all: $(BUILD)/bin/gpucd $(BUILD)/bin/gpuctl $(LIBGPUC)

clean:
	rm -rf $(BUILD)

$(BUILD)/bin/gpucd: $(call objects,$(DAEMON_SOURCES)) $(COMMON_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(DAEMON_LIBS)

$(LIBGPUC).0: $(call objects,$(wildcard client/lib/*.c)) $(COMMON_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F) -Wl,-z,nodelete -o $@ $^ $(COMMON_LIBS)

$(LIBGPUC): $(LIBGPUC).0
	ln -sf $(<F) $@

$(BUILD)/bin/gpuctl: $(call objects,$(wildcard client/gpuctl/*.c)) $(LIBGPUC)
	$(LINK_CLIENT) -ljansson -lm

$(BUILD)/obj/%.o: %.c | $(WIRE_HEADER)
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

# The assembler embeds these, so the compiler's dependency files do not list them.
$(call objects,daemon/compiler/source.c): $(KERNEL_FILES)

$(WIRE_HEADER) $(WIRE_HEADER:.h=.c) &: proto/gpuc.proto
	@mkdir -p $(@D)
	protoc-c --c_out=$(BUILD)/gen $<

$(BUILD)/obj/gpuc.pb-c.o: $(WIRE_HEADER:.h=.c)
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

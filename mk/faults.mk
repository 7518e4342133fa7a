# make faults         fail each allocation, compile and launch in turn, under the sanitizers
# make test-faults    a sample of that, which is part of `make test`
#
# The linker wraps these functions in two programs that are never installed.

FAULT_WRAPPED := malloc calloc realloc reallocarray aligned_alloc strdup asprintf open_memstream \
    XXH3_createState arena_alloc arena_copy mmap memfd_create fallocate pthread_create \
    zmq_msg_init_data
FAULT_LINK = mkdir -p $(@D) && $(LINK) $(FAULT_WRAPPED:%=-Wl,--wrap=%) -o $@ $^
FAULT_PROGRAMS := $(BUILD)/bin/gpucd-faulty $(BUILD)/bin/gpuc-faults
FAULT_SWEEP = GPUC_TEST_CACHE=$(GPUC_TEST_CACHE) $(BUILD)/asan/bin/gpuc-faults

$(BUILD)/bin/gpucd-faulty: FAULT_WRAPPED += host_discover cuda_discover opencl_discover
$(BUILD)/bin/gpucd-faulty: $(COMMON_OBJECTS) $(call objects,$(DAEMON_SOURCES) \
    $(wildcard base/formats/*.c) tests/faults/fault.c tests/faults/devices.c)
	$(FAULT_LINK) $(DAEMON_LIBS)

# libgpuc as one object, whose private names cannot meet those of the tests.
$(BUILD)/obj/libgpuc.o: $(call objects,$(wildcard client/lib/*.c))
	$(LD) --relocatable -o $@ $^
	objcopy --localize-hidden $@

$(BUILD)/bin/gpuc-faults: $(BUILD)/obj/libgpuc.o $(COMMON_OBJECTS) $(call objects, \
    $(addprefix tests/faults/,fault.c scenario.c sweep.c) tests/reference/number.c \
    $(addprefix tests/support/,daemon.c fixture.c report.c))
	$(FAULT_LINK) $(CHECK_LIBS) -ljansson $(COMMON_LIBS)

.PHONY: faults test-faults

stress-programs: $(FAULT_PROGRAMS)
pack: PACKED_PROGRAMS += $(FAULT_PROGRAMS)

faults: stress-programs-asan
	$(FAULT_SWEEP) -j $(shell nproc)

test-faults: stress-programs-asan
	$(FAULT_SWEEP) -n 24

TEST_PARTS += test-faults

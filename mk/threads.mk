# make test-threads    the C suites under ThreadSanitizer, built in $(BUILD)/tsan
#
# make test has only the suites in which threads meet most, on the host.

# By clang, since gcc 12's sanitizer dies when the child of a process with threads starts its own.
THREADED = BUILD=$(BUILD)/tsan $(BY_CLANG) SANITIZE=thread CPPFLAGS=-D__SANITIZE_THREAD__ \
    GPUC_TEST_CACHE=$(GPUC_TEST_CACHE)
WATCH_THREADS = TSAN_OPTIONS="suppressions=$(abspath tests/threads.supp) die_after_fork=0 \
    atexit_sleep_ms=0 halt_on_error=1 $$TSAN_OPTIONS" $(FIXED_ADDRESSES)
THREAD_SUITES := jobs batching composing prepared host_map callbacks sessions policies ring remote \
    restart

.PHONY: test-threads test-threads-quick threads-builds

test-threads: threads-builds
	CK_TIMEOUT_MULTIPLIER=10 $(WATCH_THREADS) $(MAKE) --keep-going $(THREADED) test-c

test-threads-quick: threads-builds
	CK_RUN_CASE=host $(WATCH_THREADS) $(BUILD)/tsan/bin/gpuc-unit
	GPUC_TEST_DEVICES=host $(WATCH_THREADS) $(BUILD)/tsan/bin/gpuc-test $(THREAD_SUITES)

TEST_PARTS += test-threads-quick
test-builds: threads-builds

threads-builds: | $(RADIX_OBJECT)
	$(MAKE) $(PARALLEL) $(THREADED) $(addprefix $(BUILD)/tsan/bin/,gpuc-test gpuc-unit)

ifeq ($(SANITIZE),thread)
$(HOST_LOOPS): override FILE_FLAGS := -fno-unroll-loops
endif

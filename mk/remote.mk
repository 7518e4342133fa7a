# make test-tcp    the suites again, with their clients remote: TCP_SUITES= runs them all

TCP_SUITES ?= jobs prepared host_map composing callbacks sessions monitor
OVER_TCP = GPUC_TEST_TCP=1 GPUC_TEST_DEVICES=host GPUC_TEST_CACHE=$(GPUC_TEST_CACHE)

.PHONY: test-tcp
test-tcp: setup
	$(MAKE) $(PARALLEL) all test-programs
	$(OVER_TCP) $(BUILD)/bin/gpuc-test $(TCP_SUITES)
	$(if $(PYTHON_IS_OLD),,$(MAKE) $(PARALLEL) python && $(OVER_TCP) GPUC_BUILD=$(BUILD) \
	    $(VENV)/bin/pytest $(addprefix tests/python/test_,jobs.py names.py))

TEST_PARTS += test-tcp

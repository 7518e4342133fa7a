# make bench BENCH_ARGS='large --only axpy'

# Peers are timed only if this Python has them.
BENCH_PYTHON ?= $(VENV)/bin/python

.PHONY: bench
bench: setup all $(BUILD)/bin/gpuc-bench $(BUILD)/bin/gpuc-heat
	$(if $(PYTHON_IS_OLD),,$(MAKE) python)
	GPUC_BUILD=$(BUILD) $(BENCH_PYTHON) bench/run.py $(BENCH_ARGS)

# The archive lets the driver take only gpuctl's expression language.
$(BUILD)/obj/gpuctl.a: $(call objects,$(filter-out %/main.c,$(wildcard client/gpuctl/*.c)))
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/bin/gpuc-bench: $(call objects,$(wildcard bench/*.c)) $(BUILD)/obj/gpuctl.a $(LIBGPUC)
	$(LINK_CLIENT) $(filter %.a,$^) -ljansson -lzmq -lm

# make python         the package, in build/python: put that folder on PYTHONPATH
# make test-python    its tests
# make wheel          a wheel in build/dist, with the programs and their libraries in it

PYTHON_PACKAGE := $(BUILD)/python/gpuc
PYTHON_OBJECTS := $(call objects,$(wildcard client/python/core/*.c))
PYTHON_SOURCES := $(wildcard $(addprefix client/python/gpuc/,*.py *.pyi py.typed))
PYTHON_FILES_BUILT := $(addprefix $(PYTHON_PACKAGE)/,_core.abi3.so __init__.pyi) \
    $(PYTHON_SOURCES:client/%=$(BUILD)/%)
PYTHON_INCLUDE = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

.PHONY: python test-python wheel wheel-files
python: all $(PYTHON_FILES_BUILT)

$(PYTHON_OBJECTS) $(PYTHON_OBJECTS:$(BUILD)/obj/%.o=$(BUILD)/tidy/%.ok): \
    private LANGUAGE += -isystem $(PYTHON_INCLUDE)

$(PYTHON_PACKAGE)/_core.abi3.so: $(PYTHON_OBJECTS) $(LIBGPUC)
	$(LINK_CLIENT) -shared -Wl,-rpath,'$$ORIGIN/../../lib'

$(PYTHON_PACKAGE)/__init__.pyi: client/python/write_stub.py $(LIBGPUC) client/python/gpuc/__init__.py
	@mkdir -p $(@D)
	$(PYTHON) $^ > $@

$(PYTHON_PACKAGE)/%: client/python/gpuc/%
	@mkdir -p $(@D)
	cp $< $@

PYTHON_TYPED := $(if $(PYTHON_IS_OLD),, \
    $(filter-out %/__init__.py,$(filter %.py %.pyi,$(PYTHON_FILES_BUILT))))
lint-python: $(PYTHON_TYPED)

# pip asks for these, through client/python/build_hook.py.
WHEEL_PACKAGE := $(BUILD)/wheel-files/gpuc
wheel-files: python
	rm -rf $(BUILD)/wheel-files && mkdir -p $(WHEEL_PACKAGE)
	scripts/pack $(BUILD)/wheel-pack $(BUILD)/bin/gpucd $(BUILD)/bin/gpuctl
	mv $(BUILD)/wheel-pack/bin $(BUILD)/wheel-pack/lib $(WHEEL_PACKAGE)
	cp $(PYTHON_FILES_BUILT) $(WHEEL_PACKAGE)
	cp client/python/_gpuc_*.py $(BUILD)/wheel-files
	strip $(WHEEL_PACKAGE)/_core.abi3.so
	patchelf --set-rpath '$$ORIGIN/lib' $(WHEEL_PACKAGE)/_core.abi3.so

wheel: setup
	GPUC_BUILD=$(BUILD) $(VENV)/bin/pip wheel --quiet --disable-pip-version-check --no-deps \
	    --no-build-isolation --wheel-dir $(BUILD)/dist .

# A driver without a GPU, for the tests of DLPack. It is written against the toolkit's headers.
MOCK_CUDA := $(if $(CUDA_INCLUDE),$(BUILD)/mock/libcuda.so.1)
$(BUILD)/mock/libcuda.so.1: $(call objects,tests/python/mock/libcuda.c)
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $^

# The package needs Python 3.11, which the rest of the project does not.
test-python: setup
	$(if $(PYTHON_IS_OLD),@echo "Skipping the Python package: $(PYTHON) is older than 3.11", \
	    $(MAKE) $(PARALLEL) python $(MOCK_CUDA) $(EXAMPLES) && \
	    GPUC_BUILD=$(BUILD) GPUC_TEST_CACHE=$(GPUC_TEST_CACHE) $(VENV)/bin/pytest tests/python)

TEST_PARTS += test-python

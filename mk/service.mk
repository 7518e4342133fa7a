# make test-service    gpucd as a service, as installed, and for several users
# make test-deb        the packages on a clean Debian root. It needs root, and downloads one.

DAEMON_LIBS += -lsystemd

SERVICE_TESTS = GPUC_BUILD=$(BUILD) $(VENV)/bin/pytest -rs

.PHONY: test-service test-deb
test-service: setup
	$(MAKE) $(PARALLEL) all man $(if $(PYTHON_IS_OLD),,python)
	$(SERVICE_TESTS) tests/service

test-deb: setup deb
	@scripts/install-packages debootstrap lintian
	$(SERVICE_TESTS) tests/service/packages.py

TEST_PARTS += test-service

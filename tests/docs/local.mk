# SPDX-License-Identifier: MIT
EXTRA_DIST += tests/docs/check.py tests/docs/guest.sh
GUEST_TESTS_newest += tests/docs/guest.sh
MORE_GUEST_TESTS += tests/docs/guest.sh

DOCS_ENV = $(PYTHON_ENV) CC='$(CC) $(CFLAGS) $(LDFLAGS)' \
	ROWMAP_CUDA_DRIVER="$(abs_builddir)/tests/gpu/libcuda-test.so"

.PHONY: check-docs
check-python: check-docs
check-docs: all wheel
	@$(DOCS_ENV) $(PYTHON) $(srcdir)/tests/docs/check.py $(PAGES)

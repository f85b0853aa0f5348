# SPDX-License-Identifier: MIT
EXTRA_DIST += tests/compatibility/data \
	tests/compatibility/check-package-upgrade tests/compatibility/upgrade-guest.sh \
	$(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/tests/compatibility/*.py))

RELEASED_MANUAL = $(srcdir)/tests/compatibility/released_manual.py

.PHONY: check-compatibility check-compatibility-frames check-compatibility-torch
check-compatibility: all wheel
	@$(PYTHON_ENV) $(PYTHON) -m pytest -q -p no:cacheprovider $(srcdir)/tests/compatibility
	@$(DOCS_ENV) $(PYTHON) $(RELEASED_MANUAL)

# The parts that need newer libraries than Debian's run with the other tests that need them.
check-frames: check-compatibility-frames
check-compatibility-frames: tools/cli/rowmap wheel
	@$(PYTHON_ENV) unset PYTHONDONTWRITEBYTECODE; \
	export PYTHONPYCACHEPREFIX="$(abs_builddir)/python/cache" OPENBLAS_NUM_THREADS=1; \
	$(FRAMES_RUN) $(RELEASED_MANUAL) --frames
check-torch: check-compatibility-torch
check-compatibility-torch: wheel
	@$(TORCH_RUN) -m pytest -q -p no:cacheprovider $(srcdir)/tests/compatibility/torch_*.py
	@$(TORCH_RUN) $(RELEASED_MANUAL) --torch

# It builds two sets of Debian packages, so CI leaves it out.
.PHONY: check-package-upgrade
check-package-upgrade: dist
	$(srcdir)/tests/compatibility/check-package-upgrade $(distdir).tar.gz $(UPGRADE_KERNEL)
CLEAN_FOLDERS += upgrade

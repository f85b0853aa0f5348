# SPDX-License-Identifier: MIT
PYTHON_PACKAGE = $(wildcard $(addprefix $(srcdir)/lib/python/, *.py *.toml *.txt MANIFEST.in \
	native/*.[ch] native/*/*.[ch] rowmap/*.py* rowmap/*/*.py rowmap/*.typed))
EXTRA_DIST += tests/python/guest.sh tests/hosts tools/cli/embed-lua tools/packaging/build-wheels \
	$(patsubst $(srcdir)/%,%,$(PYTHON_PACKAGE) \
	$(wildcard $(srcdir)/tests/python/*.py $(srcdir)/tools/bench/serving/*.py))
GUEST_TESTS_newest += tests/python/guest.sh
MORE_GUEST_TESTS += tests/python/guest.sh

# Debian's own, for its NumPy, pandas and PyTorch. The wheel is installed as a user would install it.
PYTHON = /usr/bin/python3
PIP = $(PYTHON) -m pip --quiet --disable-pip-version-check
# WHEELS may name a folder that tools/packaging/build-wheels has filled. Then nothing is built here.
python/site/rowmap: $(lib_librowmap_la_SOURCES) $(tools_cli_rowmap_SOURCES) $(PYTHON_PACKAGE)
	$(AM_V_GEN)rm -rf python && \
	$(PIP) wheel --no-build-isolation --no-deps -w python \
		$(if $(WHEELS),$(WHEELS)/*-abi3-*.whl,$(abs_srcdir)/lib/python) && \
	$(PIP) install --root-user-action=ignore --no-index --no-deps --target python/site python/*.whl
CLEAN_FOLDERS += python

if HAVE_KSELFTEST
check_PROGRAMS += tests/hosts/lacking
TESTS += tests/hosts/lacking
endif

PYTHON_ENV = export PYTHONPATH="$(abs_builddir)/python/site" PYTHONDONTWRITEBYTECODE=1; \
	$(AM_TESTS_ENVIRONMENT)
.PHONY: wheel check-fleet check-hosts check-python soak-fleet bench-serving
wheel: python/site/rowmap
$(GUEST_CHECKS): wheel
check-python: all wheel
	@$(PYTHON_ENV) $(PYTHON) -m pytest -q -p no:cacheprovider $(srcdir)/tests/python
check-hosts: tools/cli/rowmap wheel
	@$(PYTHON_ENV) $(srcdir)/tests/hosts/run
check-fleet: all wheel
	@$(PYTHON_ENV) ROWMAP_FLEET_ALL=1 $(PYTHON) -m pytest -q -p no:cacheprovider \
		$(srcdir)/tests/python/test_fleet*.py
soak-fleet: all wheel
	@$(PYTHON_ENV) ROWMAP_SOAK=1 $(PYTHON) -m pytest -q -s -p no:cacheprovider \
		$(srcdir)/tests/python/test_online.py
bench-serving: all wheel
	@$(PYTHON_ENV) $(PYTHON) $(srcdir)/tools/bench/serving/main.py $(BENCH_ARGS)

# With the current pandas, pyarrow and Polars. pytest collects frames_*.py only when they are named.
# The environment comes with no bytecode, so the first process keeps it for the others.
FRAMES_RUN = "$$($(srcdir)/tools/fetch frames)/bin/python"
FRAMES_TESTS = frames_cases.py frames_property.py test_import.py test_pandas.py test_views.py
.PHONY: check-frames bench-frames
check-frames: tools/cli/rowmap wheel
	@$(PYTHON_ENV) unset PYTHONDONTWRITEBYTECODE; \
	export PYTHONPYCACHEPREFIX="$(abs_builddir)/python/cache" OPENBLAS_NUM_THREADS=1; \
	$(FRAMES_RUN) -m pytest -q -p no:cacheprovider \
		$(addprefix $(srcdir)/tests/python/,$(FRAMES_TESTS)) -k 'columnar or not test_import' && \
	$(FRAMES_RUN) $(srcdir)/tests/docs/check.py --frames $(srcdir)/docs/tables.md
bench-frames: wheel
	@$(PYTHON_ENV) $(FRAMES_RUN) $(srcdir)/tools/bench/serving/frames.py $(BENCH_ARGS)

# With the current PyTorch. pytest collects torch_*.py only when they are named.
TORCH_RUN = $(PYTHON_ENV) \
	if ! command -v micromamba >/dev/null && ! $(srcdir)/tools/fetch --cached torch >/dev/null; then \
		echo 'ok - $@ \# SKIP no micromamba, which installs the current PyTorch'; exit; \
	fi; \
	unset PYTHONDONTWRITEBYTECODE; export PYTHONPYCACHEPREFIX="$(abs_builddir)/python/cache" \
		OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 TORCHINDUCTOR_COMPILE_THREADS=1 \
		TORCHINDUCTOR_CACHE_DIR="$(abs_builddir)/python/inductor"; \
	python="$$($(srcdir)/tools/fetch torch)/bin/python" && "$$python"
TORCH_PYTEST = $(TORCH_RUN) -m pytest -q -p no:cacheprovider -o markers=long \
	$(srcdir)/tests/python/test_gpu_torch.py $(srcdir)/tests/python/test_torch_lookup.py \
	$(srcdir)/tests/python/torch_*.py
.PHONY: check-torch check-torch-long bench-torch
check-torch check-torch-long: tests/gpu/libcuda-test.so wheel
check-torch:
	@$(TORCH_PYTEST) -m 'not long'
	@$(TORCH_RUN) $(srcdir)/tests/docs/check.py --torch $(srcdir)/docs/pytorch.md
check-torch-long:
	@$(TORCH_PYTEST)
bench-torch: wheel
	@$(TORCH_RUN) $(srcdir)/tools/bench/serving/embeddings.py $(BENCH_ARGS)

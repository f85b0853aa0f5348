#!/bin/sh
# SPDX-License-Identifier: MIT
# The Python tests, in a guest. Most take minutes there, since they start PyTorch, pandas or
# servers, and run only with ROWMAP_TEST_ALL set.
export PYTHONPATH="${top_builddir:?}/python/site" PYTHONDONTWRITEBYTECODE=1
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 OPENBLAS_NUM_THREADS=1
cd "${0%/*}" || exit 99
set -- test_keys.py test_sharing.py test_model.py::test_random_sequences_match_model
# Those left out never use the module, or need a GPU or a newer package. Here a skip is a failure.
[ -z "${ROWMAP_TEST_ALL-}" ] || set -- . --ignore-glob="*test_gpu_*.py" --ignore=test_bench_gpu.py \
	--ignore=test_install.py -k 'not serving_benchmark and not columnar_files and not full_disks'
exec /usr/bin/python3 -m pytest -q -p no:cacheprovider --assert=plain "$@"

# SPDX-License-Identifier: MIT
include_HEADERS = include/rowmap.h
linuxincludedir = $(includedir)/linux
linuxinclude_HEADERS = include/linux/rowmap.h
rowmapincludedir = $(includedir)/rowmap
rowmapinclude_HEADERS = include/rowmap/arrow.h include/rowmap/gpu.h include/rowmap/keys.h \
	include/rowmap/output.h \
	include/rowmap/ring.h include/rowmap/snapshot.h include/rowmap/usage.h include/rowmap/vectors.h
pkgconfig_DATA = lib/rowmap.pc
noinst_HEADERS = include/rowmap-settings.h

# Built into the library and the module alike.
CORE_SOURCES = \
	lib/core/admin/admin.h lib/core/admin/audit.c lib/core/admin/blocks.c \
	lib/core/admin/blocks.h lib/core/admin/state.c lib/core/admin/transaction.c \
	lib/core/admin/ranges.c lib/core/admin/ranges.h lib/core/rows/unknown.c lib/core/rows/unknown.h \
	lib/core/dispatch.c lib/core/dispatch.h \
	lib/core/image/columns.c lib/core/image/columns.h lib/core/image/contract.h \
	lib/core/image/control.h lib/core/image/hash.h lib/core/image/image.c \
	lib/core/image/image.h \
	lib/core/rows/keystore.c lib/core/rows/keystore.h lib/core/rows/marks.h \
	lib/core/rows/record.c lib/core/rows/record.h lib/core/rows/rows.c lib/core/rows/rows.h \
	lib/core/rows/uses.c lib/core/rows/uses.h lib/core/rows/vector.c lib/core/rows/vector.h \
	lib/core/table/portable.c lib/core/table/lookup.h lib/core/table/passes.h \
	lib/core/table/resize.c lib/core/table/resize.h lib/core/table/table.h \
	lib/core/usage/evict.c lib/core/usage/sketch.c lib/core/usage/usage.c \
	lib/core/usage/usage.h \
	lib/core/write/eviction-log.c lib/core/write/eviction-log.h lib/core/write/id-set.h \
	lib/core/write/assign.c lib/core/write/erase.c lib/core/write/put.c \
	lib/core/write/vectors.c lib/core/write/slots.h lib/core/write/write.h

# Only clang and the tests' driver compile these. The library has them as lib/gpu/device/ptx.c.
GPU_KERNELS = lib/gpu/device/kernels.h lib/gpu/device/keys.h lib/gpu/device/machine.h \
	lib/gpu/device/pool.h lib/gpu/device/table.h lib/gpu/device/vectors.h
EXTRA_DIST += $(GPU_KERNELS) lib/gpu/device/make-ptx

# The core finds its port by the include path, so that each host can bring its own.
LIB_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/lib -I$(top_srcdir)/lib/port $(URING_CFLAGS) \
	$(XXHASH_CFLAGS)
# The passes rely on loops being vectorized, which -O2 alone does only for known counts.
LIB_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -ftree-vectorize -pthread

lib_LTLIBRARIES = lib/librowmap.la
lib_librowmap_la_SOURCES = \
	$(CORE_SOURCES) \
	lib/arrow/array.c lib/arrow/array.h lib/arrow/bags.c lib/arrow/blame.c lib/arrow/cells.c \
	lib/arrow/check.c lib/arrow/columns.h lib/arrow/lookup.c lib/arrow/match.c lib/arrow/open.c \
	lib/arrow/parts.c lib/arrow/write.c \
	lib/codec/codec.c lib/codec/codec.h \
	lib/gpu/assign.c lib/gpu/cuda-abi.h lib/gpu/driver.c lib/gpu/driver.h lib/gpu/memory.c \
	lib/gpu/mirror.c lib/gpu/mirror.h lib/gpu/trays.c lib/gpu/trays.h lib/gpu/query.c \
	lib/gpu/queue.c lib/gpu/queue.h lib/gpu/shadow.c lib/gpu/shadow.h lib/gpu/resident.c \
	lib/gpu/resident.h lib/gpu/sync.c lib/gpu/sync.h lib/gpu/walk.c lib/gpu/walk.h \
	lib/gpu/area.c lib/gpu/area.h lib/gpu/device/arguments.h lib/gpu/device/ptx.c \
	lib/keys/batch.c lib/keys/keys.c lib/keys/payloads.c lib/keys/store.c lib/keys/store.h \
	lib/lookup/lookup.c lib/lookup/lookup.h lib/lookup/unknown.c \
	lib/map/admin.c lib/map/fork.c lib/map/fork.h lib/map/gate.c lib/map/gate.h lib/map/ids.c \
	lib/map/ids.h lib/map/kernel.c lib/map/map.c lib/map/map.h lib/map/messages.c \
	lib/map/messages.h lib/map/holder.c lib/map/holder.h lib/map/reports.c lib/map/reports.h \
	lib/map/mapping.c lib/map/refusals.c lib/map/wait.c lib/map/wait.h \
	lib/map/names.c lib/map/names.h lib/map/notes.c lib/map/notes.h lib/map/options.c \
	lib/map/options.h lib/map/shm.c lib/map/tally.c lib/map/tally.h \
	lib/map/turns.c lib/map/turns.h lib/map/unnamed.c lib/map/unnamed.h \
	lib/map/denied.c lib/map/denied.h lib/map/output.c lib/map/permissions.c lib/map/permissions.h \
	lib/map/fault-guard.c lib/map/request.c lib/map/transaction.c lib/map/transaction.h \
	lib/port/port.h lib/port/primitives.h \
	lib/ring/ring.c \
	lib/simd/avx2.c lib/simd/avx512.c lib/simd/neon.c lib/simd/sse2.c \
	lib/simd/group.h lib/simd/simd.c lib/simd/simd.h \
	lib/snapshot/chain.c lib/snapshot/chain.h \
	lib/snapshot/convert.c lib/snapshot/convert.h \
	lib/snapshot/file.c lib/snapshot/file.h lib/snapshot/load.c lib/snapshot/replay.c \
	lib/snapshot/replay.h lib/snapshot/rounds.c lib/snapshot/rounds.h lib/snapshot/save.c \
	lib/snapshot/notes.c lib/snapshot/notes.h lib/snapshot/restore.c lib/snapshot/import.c \
	lib/snapshot/usage-state.c lib/snapshot/usage-state.h \
	lib/snapshot/churn.c lib/snapshot/churn.h lib/snapshot/saver.c lib/snapshot/saver.h \
	lib/core/admin/upgrade.c lib/core/admin/upgrade.h lib/upgrade/upgrade.c \
	lib/upgrade/writers.c lib/upgrade/writers.h \
	lib/usage/usage.c \
	lib/vectors/commit.c lib/vectors/import.c lib/vectors/loops-avx2.c lib/vectors/loops-avx512.c \
	lib/vectors/loops-portable.c \
	lib/vectors/loops.c lib/vectors/loops.h lib/vectors/pool.c lib/vectors/optimizers.c \
	lib/vectors/sum.h lib/vectors/update.c lib/vectors/update.h lib/vectors/vectors.c \
	lib/vectors/vectors.h lib/vectors/version.h \
	lib/write/evict.c lib/write/vector-writer.c lib/write/vector-writer.h \
	lib/write/write.c lib/write/write.h
lib_librowmap_la_CPPFLAGS = $(LIB_CPPFLAGS)
lib_librowmap_la_CFLAGS = $(LIB_CFLAGS)
lib_librowmap_la_LIBADD = $(URING_LIBS) $(XXHASH_LIBS) -ldl -lm
lib_librowmap_la_LDFLAGS = -version-info 0:0:0 -no-undefined -Wl,-z,nodelete \
	-Wl,--version-script=$(top_srcdir)/lib/librowmap.map
EXTRA_lib_librowmap_la_DEPENDENCIES = lib/librowmap.map
EXTRA_DIST += lib/librowmap.map

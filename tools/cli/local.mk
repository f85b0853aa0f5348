# SPDX-License-Identifier: MIT
# The folders are layers. From the bottom, and each includes only itself and those before it:
#
#	base/		text, output, arguments and errors
#	input/		lines, tables and vocabulary files, as cells; it knows nothing of maps
#	map/		an open map: its handle, keys and settings, and an import's stage
#	formats/	what commands read and write: columns of keys, bags, pairs, .npy and JSON
#	commands/	the commands, related ones together
#	fleet/		publish and follow, with the scripts that Redis runs for them
#	main.c		the table of commands
bin_PROGRAMS += tools/cli/rowmap

# The fuzzer builds these too.
CLI_INPUT_SOURCES = \
	tools/cli/base/text.c tools/cli/base/text.h \
	tools/cli/input/binary.c tools/cli/input/binary.h \
	tools/cli/input/real.c tools/cli/input/real.h \
	tools/cli/input/vocabulary/embeddings.c tools/cli/input/vocabulary/guess.c \
	tools/cli/input/vocabulary/guess.h tools/cli/input/vocabulary/json.c \
	tools/cli/input/vocabulary/layout.c tools/cli/input/vocabulary/layout.h \
	tools/cli/input/vocabulary/lines.c tools/cli/input/vocabulary/readers.h \
	tools/cli/input/vocabulary/shapes.c tools/cli/input/vocabulary/shapes.h \
	tools/cli/input/vocabulary/tokens.c tools/cli/input/vocabulary/tokens.h \
	tools/cli/input/reader.c tools/cli/input/reader.h tools/cli/input/record.c \
	tools/cli/input/record.h tools/cli/input/source.c tools/cli/input/source.h \
	tools/cli/input/value.c tools/cli/input/value.h

tools_cli_rowmap_SOURCES = $(CLI_INPUT_SOURCES) tools/bench/measure.c tools/bench/workload.c \
	tools/cli/base/args.c tools/cli/base/args.h tools/cli/base/error.c tools/cli/base/error.h \
	tools/cli/base/outfile.c tools/cli/base/outfile.h tools/cli/base/wait.c tools/cli/base/wait.h \
	tools/cli/base/output.c tools/cli/base/output.h \
	tools/cli/map/handle.c tools/cli/map/handle.h tools/cli/map/keys.c tools/cli/map/keys.h \
	tools/cli/map/settings.c tools/cli/map/settings.h tools/cli/map/stage.c \
	tools/cli/map/stage.h \
	tools/cli/formats/bags.c tools/cli/formats/bags.h tools/cli/formats/columns.c \
	tools/cli/formats/columns.h tools/cli/formats/describe.c tools/cli/formats/describe.h \
	tools/cli/formats/npy.c tools/cli/formats/npy.h tools/cli/formats/pairs.c \
	tools/cli/formats/pairs.h \
	tools/cli/formats/safetensors.c tools/cli/formats/safetensors.h \
	tools/cli/formats/tensor.c tools/cli/formats/tensor.h \
	tools/cli/commands/upgrade.c \
	tools/cli/commands/admin.c tools/cli/commands/bench.c tools/cli/commands/eviction.c \
	tools/cli/commands/export.c tools/cli/commands/filter.c tools/cli/commands/import.c \
	tools/cli/commands/key.c tools/cli/commands/snapshot.c tools/cli/commands/stat.c \
	tools/cli/commands/matrices.c tools/cli/commands/vectors.c \
	tools/cli/fleet/address.c tools/cli/fleet/address.h tools/cli/fleet/connection.c \
	tools/cli/fleet/connection.h tools/cli/fleet/follow.c tools/cli/fleet/publish.c \
	tools/cli/fleet/lag.c tools/cli/fleet/lag.h tools/cli/fleet/retention.c \
	tools/cli/fleet/retention.h tools/cli/fleet/use.c tools/cli/fleet/use.h \
	tools/cli/fleet/wire.c tools/cli/fleet/wire.h \
	tools/cli/main.c
tools_cli_rowmap_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/tools/cli $(JANSSON_CFLAGS) $(HIREDIS_CFLAGS) \
	$(OPENSSL_CFLAGS)
tools_cli_rowmap_LDADD = lib/librowmap.la $(JANSSON_LIBS) $(CSV_LIBS) $(HIREDIS_LIBS) \
	$(OPENSSL_LIBS) -lm

# Each script becomes a string, lua_NAME, that starts with the prelude. Comments are left out.
CLI_LUA = \
	tools/cli/fleet/lua/prelude.lua tools/cli/fleet/lua/add_base.lua \
	tools/cli/fleet/lua/add_delta.lua tools/cli/fleet/lua/check_in.lua \
	tools/cli/fleet/lua/claim.lua tools/cli/fleet/lua/resign.lua \
	tools/cli/fleet/lua/measure.lua tools/cli/fleet/lua/sign_off.lua tools/cli/fleet/lua/trim.lua
EXTRA_DIST += $(CLI_LUA)
CLEANFILES += tools/cli/fleet/scripts.c
nodist_tools_cli_rowmap_SOURCES = tools/cli/fleet/scripts.c

tools/cli/fleet/scripts.c: $(CLI_LUA)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(srcdir)/tools/cli/embed-lua $^ >$@.tmp && mv $@.tmp $@

# SPDX-License-Identifier: MIT
# The reference parts are the command's own help and the headers' own comments.
EXTRA_DIST += docs/man/command.awk docs/man/library.awk docs/man/rowmap.1.in docs/man/rowmap.3.in
CLEANFILES += docs/man/rowmap.1 docs/man/rowmap.3
nodist_man3_MANS = docs/man/rowmap.3
if NATIVE
nodist_man1_MANS = docs/man/rowmap.1
endif

FILL_PAGE = sed -e 's/@VERSION[@]/$(PACKAGE_VERSION)/' -e '/^@REFERENCE[@]$$/{r /dev/stdin' -e 'd}' $< >$@

docs/man/rowmap.1: docs/man/rowmap.1.in docs/man/command.awk tools/cli/rowmap$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && names=$$(tools/cli/rowmap --help) && \
	for name in $$(echo "$$names" | sed -n 's/^  \([a-z-]*\) .*/\1/p'); do \
		tools/cli/rowmap help $$name; \
	done | $(AWK) -f $(srcdir)/docs/man/command.awk | $(FILL_PAGE)

docs/man/rowmap.3: docs/man/rowmap.3.in docs/man/library.awk $(include_HEADERS) $(rowmapinclude_HEADERS)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(AWK) -f $(srcdir)/docs/man/library.awk $(filter %.h,$^) | $(FILL_PAGE)

# SPDX-License-Identifier: MIT
EXTRA_DIST += tools/packaging/build-debs tools/packaging/debian tools/packaging/systemd \
	tests/packages

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = tools/packaging/completion/rowmap

# The module's sources as Kbuild wants them, for DKMS.
dkmsdir = $(prefix)/src/rowmap-$(PACKAGE_VERSION)
.PHONY: install-dkms
install-dkms:
	$(foreach file,$(sort $(MODULE_FILES)), \
		$(INSTALL_DATA) -D $(srcdir)/$(file) $(DESTDIR)$(dkmsdir)/$(call staged,$(file)) &&) true

#!/bin/sh
# SPDX-License-Identifier: MIT
# The manual's examples that need the module. They start as a user does: with it installed, and not
# yet loaded.
set -eu
root=$(mktemp -d)
mkdir -p "$root/lib/modules/$(uname -r)"
cp "${ROWMAP_MODULE:?this test runs only in a guest}" "$root/lib/modules/$(uname -r)"
depmod -b "$root" 2>/dev/null
export MODPROBE_OPTIONS="-d $root"

# The kernel lets go of an earlier test's io_uring files a little later.
timeout 60 sh -c 'until [ ! -d /sys/module/rowmap ]; do
	umount /dev/rowmap
	rmmod rowmap || sleep 0.1
done'
"${0%/*}/check.py" --guest
rm -r "$root" /dev/rowmap/*.rowmap

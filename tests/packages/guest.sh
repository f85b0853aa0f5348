#!/bin/sh
# SPDX-License-Identifier: MIT
# usage, only in a guest: guest.sh DEBS MODULE. It has no systemd, so it does what the units say.
set -eux
[ -n "$ROWMAP_MODULE" ]
# shellcheck source=sandbox.sh
. "${0%/*}/sandbox.sh"
units=/lib/systemd/system

install_packages "$1"/librowmap0_* "$1"/rowmap_* "$1"/rowmap-dkms_*

rmmod rowmap
insmod "$2"
mkdir -p /dev/rowmap
mount -t rowmap -o "$(sed -n 's/^Options=//p' $units/dev-rowmap.mount)" rowmap /dev/rowmap
printf '7\n9\n' >/run/keys
rowmap import /dev/shm/stage /run/keys --keys int
rowmap save /dev/shm/stage /var/lib/rowmap/users.rms --mode 640
umask "$(sed -n 's/^UMask=//p' $units/rowmap-load@.service)"
setpriv --reuid rowmap --regid rowmap --clear-groups \
	sh -c "$(sed -n 's/^ExecStart=//; T; s/%i/users/gp' $units/rowmap-load@.service)"
[ "$(stat -c '%G %a' /dev/rowmap/users.rowmap)" = 'rowmap 660' ]

install_packages "$1"/rowmap-dkms_*
[ "$(setpriv --reuid nobody --regid nogroup --groups rowmap rowmap lookup users /run/keys --via ring |
	tr '\n' ' ')" = '0 1 ' ]

#!/bin/sh
# SPDX-License-Identifier: MIT
# usage, only in a guest: upgrade-guest.sh RELEASED_DEBS RELEASED_MODULE CURRENT_DEBS
# Upgrades the packages while the released module has maps, and the released library has them open.
set -eux
[ -n "$ROWMAP_MODULE" ]
# shellcheck source=../packages/sandbox.sh
. "${0%/*}/../packages/sandbox.sh"
cd "$(mktemp -d)"

# expect_failure TEXT COMMAND...
expect_failure() {
	expected_text=$1
	shift
	if "$@" 2>errors; then
		exit 1
	fi
	grep -F "$expected_text" errors
}

wait_until() {
	timeout 120 sh -c "until $1; do sleep 0.1; done"
}

run_released() {
	LD_LIBRARY_PATH=$(echo "$PWD"/released/usr/lib/*-linux-gnu) released/usr/bin/rowmap "$@"
}

get_backend() {
	rowmap stat "$1" | sed -n 's/^backend *//p'
}

describe_map() {
	rowmap export "$1"
	rowmap stat "$1" >stats
	grep -E '^(uuid|mode|size|next_row|free_rows|fingerprint|sealed|replica|origin_.*) ' stats
	stat -c '%U %G' "$(sed -n 's/^path *//p' stats)"
}

# A released process assigns ids throughout an upgrade. Every row that it printed must be in the map.
check_concurrent_writer() {
	seq 1000000000 | run_released assign "$1" >"$1.rows" 2>"$1.errors" &
	wait_until "[ -s $1.rows ]"
	rowmap upgrade "$1"
	wait $! && exit 1
	grep sealed "$1.errors"
	sed -i '/^-1$/d' "$1.rows"
	seq "$(wc -l <"$1.rows")" | rowmap lookup "$1" | cmp - "$1.rows"
	rowmap check "$1"
	echo 0 | rowmap assign "$1"
}

install_packages "$1"/librowmap0_* "$1"/rowmap_* "$1"/rowmap-dkms_*
dpkg-deb -x "$1"/librowmap0_* released
dpkg-deb -x "$1"/rowmap_* released
rmmod rowmap
insmod "$2"
mkdir -p /dev/rowmap
mount -t rowmap -o gid=rowmap,mode=2775 rowmap /dev/rowmap

printf '%s\n' 0 7 9223372036854775808 9 11 >keys
rowmap create users --dim 4 --max-rows 100 --init-scale 1 --grace 0 --mode 660
chown rowmap /dev/rowmap/users.rowmap
rowmap assign users keys
echo 7 | rowmap erase users
rowmap pool users keys >users.vectors
rowmap save users users.rms
rowmap load sealed users.rms --seal
rowmap load replica users.rms --replica
rowmap load killed users.rms
rowmap create busy
rowmap create busy-shm --backend shm
for name in users sealed replica killed; do
	describe_map $name >$name.expected
done

install_packages "$3"/librowmap0_* "$3"/rowmap_* "$3"/rowmap-dkms_* >install.log
grep "run 'rowmap upgrade NAME'" install.log
grep 'The old module stays loaded' install.log
[ "$(rowmap --version)" != "$(run_released --version)" ]

# The new library reads and saves the old module's maps, and refuses to write them.
for name in users sealed replica; do
	describe_map $name | cmp - $name.expected
	rowmap save $name saved.rms
	rowmap load loaded saved.rms --replace
	rowmap pool loaded keys | cmp - users.vectors
done
expect_failure 'rowmap upgrade' rowmap assign users keys

# New maps go to shm, and the released library is refused by them.
rowmap create new
[ "$(get_backend new)" = shm ] && [ "$(get_backend loaded)" = shm ] || exit 1
expect_failure 'earlier release' rowmap create other --backend kernel
expect_failure 'earlier release' rowmap create /dev/rowmap/other.rowmap
expect_failure 'another layout version' run_released lookup new keys
expect_failure 'another layout version' run_released assign new keys

# An upgrade that is refused changes nothing.
expect_failure 'given by its name' rowmap upgrade /dev/rowmap/users.rowmap
expect_failure 'given by its name' env ROWMAP_DIR=/dev/rowmap rowmap upgrade users
expect_failure 'float32 vectors' rowmap upgrade users 3<>/dev/rowmap/users.rowmap
expect_failure 'cannot seal a replica' rowmap upgrade replica 3<>/dev/rowmap/replica.rowmap
mount -o remount,size=$(($(df --output=used /dev/shm | tail -n 1) + 16))k /dev/shm
expect_failure 'cannot upgrade' rowmap upgrade users
mount -o remount,size=50% /dev/shm
describe_map users | cmp - users.expected

# One upgrade is killed after the seal, and the next when the map has a name in both directories.
strace -o /dev/null -e inject=linkat:signal=KILL rowmap upgrade killed && exit 1
expect_failure sealed run_released assign killed keys
strace -o /dev/null -P /dev/rowmap/killed.rowmap -e 'inject=/^unlink:signal=KILL' \
	rowmap upgrade killed && exit 1
ls /dev/rowmap/killed.rowmap /dev/shm/killed.rowmap

rowmap upgrade users sealed replica killed
for name in users sealed replica killed; do
	[ "$(get_backend $name)" = shm ]
	describe_map $name | cmp - $name.expected
	rowmap pool $name keys | cmp - users.vectors
	rowmap check $name
done
expect_failure 'another layout version' run_released lookup users keys
[ "$(echo 5 | rowmap assign users)" = 1 ]
rowmap save users users.delta --since users.rms
rowmap apply replica users.delta
[ "$(echo 5 | rowmap lookup replica)" = 1 ]

check_concurrent_writer busy
check_concurrent_writer busy-shm

# The old module is empty now. After it is replaced, a map can move back.
[ -z "$(ls /dev/rowmap)" ]
umount /dev/rowmap
rmmod rowmap
insmod "$ROWMAP_MODULE"
rowmap save users users.rms
rowmap destroy users
rowmap load users users.rms
[ "$(get_backend users)" = kernel ]
expect_failure 'another layout version' run_released assign users keys
echo 'ok - the package upgrade strands no map'

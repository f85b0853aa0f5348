#!/bin/sh
# SPDX-License-Identifier: MIT
# Each failure has its exit status, and a message that names the cause.
# shellcheck source=tap.sh
. "${0%/*}/tap.sh"

help_and_version() {
	run 0 rowmap --version
	grep -qxE 'rowmap [0-9]+\.[0-9]+\.[0-9]+' stdout
	run 0 rowmap --help
	commands=$(sed -n 's/^  \([a-z-]*\) .*/\1/p' stdout)
	has "$commands" create assign lookup reverse erase resize stat list check destroy
	for command in $commands; do
		run 0 rowmap "$command" --help
		read -r line <stdout
		has "$line" "Usage: rowmap $command"
	done
}

wrong_usage() {
	run 2 rowmap
	has "$err" Usage:
	while IFS='|' read -r arguments complaint; do
		# shellcheck disable=SC2086
		refuses 2 "$complaint" rowmap $arguments </dev/null
		printed ''
	done <<-'EOF'
		frobnicate|unknown command "frobnicate"
		stat|the map's name is missing
		stat m n|unexpected argument "n"
		stat m --yaml|unknown option --yaml
		stat m -xy|unknown option -x
		create m --capacity|--capacity needs a value
		create m --capacity 1e6|--capacity must be a whole number from 1 to 2147483647, not "1e6"
		create m --max-rows 2147483648|--max-rows must be
		create m --seed 18446744073709551616|--seed must be
		create m --keys float|--keys must be int|hex|string, not "float"
		create m --mode 888|--mode must be octal
		create m --grace 8d|--grace must be
		create m --grace -1|--grace must be
		assign m --via mail|--via must be direct|ring
		create m --dim 4 --dtype int8 --optimizer adam|needs --dtype float32
		create m --unknown 1+0|--unknown must be
		evict m|give --count or --older-than
		resize m|an argument is missing
		resize m lots|CAPACITY must be
	EOF
	gives '' rowmap list
	rowmap create m
	refuses 2 'need --column' rowmap assign m --delimiter ,
}

full_map() {
	rowmap create m --max-rows 2
	keys 5 6 '' 5 7 6
	refuses 1 'keys:5: cannot add a key to map "m": it is full at max_rows 2' assign m keys
	printed '0 1 0'
	gives '0 1 0 -1 1' lookup m keys
}

full_in_a_later_batch() {
	rowmap create m --max-rows 20000
	seq 60000 >keys
	refuses 1 '<stdin>:20001: ' assign m <keys
	seq 0 19999 | cmp - stdout
}

bad_key() {
	rowmap create m
	keys 1 '' 2 1e9 3
	refuses 1 'keys:4: "1e9" is not an integer id (for text keys, create the map with --keys string)' \
		assign m keys
	printed '0 1'
	stat_has m size=2
	{ seq 20000 && echo x; } >keys
	refuses 1 'keys:20001: "x"' assign m keys
	seq 0 19999 | cmp - stdout
}

bad_row() {
	rowmap create m
	for row in -2 2147483648 18446744073709551615; do
		keys $row
		refuses 1 "keys:1: \"$row\" is not a row" rowmap reverse m keys
	done
}

bad_name() {
	refuses 1 'bad name' rowmap create ''
	refuses 1 'bad name' rowmap stat ..
	refuses 1 '"a\x1b[2Jb": bad name' rowmap create "$(printf 'a\033[2Jb')"
	refuses 1 'the limit is 248 bytes' rowmap create "$(printf %0249d 0)"
	gives '' rowmap create "$(printf %0248d 0)"
}

missing_map() {
	for command in assign lookup reverse erase stat check destroy; do
		refuses 1 "no such map: there is no $ROWMAP_DIR/m.rowmap" rowmap $command m
	done
	refuses 1 'no such map' rowmap resize m 5
	gives '' rowmap list
}

bad_place() {
	rowmap create m
	refuses 1 "$ROWMAP_DIR/m.rowmap already exists" rowmap create m
	refuses 1 'there is no directory ./none' rowmap create ./none/m
	refuses 1 '/proc/m is on a filesystem that cannot hold a map' rowmap create /proc/m
	ROWMAP_DIR=./none
	refuses 1 'cannot list the maps in ./none' rowmap list
}

not_a_map() {
	echo precious >text
	: >empty
	mkfifo pipe
	for file in ./text ./empty ./pipe "$PWD"; do
		refuses 1 "$file is not a map" rowmap assign "$file"
	done
	refuses 1 './text is not a map' rowmap destroy ./text
	gives precious cat text
}

# The version follows the 8 bytes of the magic number in every layout.
other_layout() {
	rowmap create ./m
	printf '\143' | dd of=m bs=1 seek=8 conv=notrunc
	refuses 1 './m has another layout version' rowmap lookup ./m
	gives '' rowmap destroy ./m
}

# Root is made to obey modes too.
unprivileged() {
	[ "$(id -u)" != 0 ] || set -- setpriv --bounding-set=-dac_override --inh-caps=-all "$@"
	"$@"
}

read_only() {
	rowmap create m --mode 444
	keys 1
	gives -1 unprivileged rowmap lookup m keys --via $via
	refuses 1 "lacks write permission on $ROWMAP_DIR/m.rowmap" unprivileged rowmap assign m keys --via $via
}

bad_streams() {
	rowmap create m
	keys 1
	refuses 1 'cannot read none: No such file' assign m none
	refuses 1 'cannot read: Is a directory' assign m .
	refuses 1 'cannot write to standard output: No space' sh -c 'rowmap assign m keys >/dev/full'
	for closed in 'assign m keys >&-' 'stat m 1<keys' 'save m - >&-' 'save m - 1<keys'; do
		refuses 1 'cannot write to standard output: it is closed, or not open for writing' \
			sh -c "rowmap $closed"
	done
	refuses 1 '<stdin>: cannot read: it is closed, or not open for reading' sh -c 'rowmap assign m <&-'
	gives 0 lookup m keys
}

# Mount a tmpfs of $1 on ./small, in a namespace that lasts as long as descriptor 3. From outside,
# it is reached through the root of the process in it.
small_tmpfs() {
	unshare -rm true 2>/dev/null || skip 'this user may not make a mount namespace'
	mkdir small
	mkfifo hold mounted
	# shellcheck disable=SC2016
	unshare -rm sh -c 'mount -t tmpfs -o size=$0 tmpfs small && echo && read -r _' "$1" \
		<hold >mounted &
	exec 3>hold
	read -r _ <mounted
	ROWMAP_DIR=/proc/$!/root$PWD/small
}

# 16 million ids take 260 MB.
too_large_for_tmpfs() {
	small_tmpfs 64m
	refuses 1 "no space left in $ROWMAP_DIR (" rowmap create m --capacity 16000000
	gives '' rowmap list
	rowmap create m
	keys 7 9
	gives '0 1' assign m keys
	refuses 1 "no space left in $ROWMAP_DIR (" rowmap resize m 16000000
	gives '0 1' lookup m keys
}

tmpfs_fills_up() {
	small_tmpfs 1m
	rowmap create m
	seq 100000 >keys
	refuses 1 "no space left in $ROWMAP_DIR (" assign m keys
	given=$(wc -l <stdout)
	has "$err" "keys:$((given + 1)): "
	seq "$given" | lookup m | cmp - stdout
	run 0 rowmap check m
}

too_large_for_memory() {
	rowmap create m
	keys 7 9
	gives '0 1' assign m keys
	refuses 1 'out of memory' rowmap resize m 2147483647
	gives '0 1' lookup m keys
}

check_once '--help and --version' help_and_version
check_once 'wrong usage exits with 2' wrong_usage
check_both 'a full map' full_map
check_both 'a map that fills in a later batch' full_in_a_later_batch
check_both 'a bad key names its line, after the rows before it' bad_key
check_once 'a bad row' bad_row
check_once 'a bad name' bad_name
check_once 'a missing map' missing_map
check 'a place that cannot take the map' bad_place
check_once 'a file that is no map' not_a_map
check_once 'a map of another layout version' other_layout
check_both 'a map that may only be read' read_only
check_once 'input that cannot be read, and output that cannot be written' bad_streams
check 'a 256 MiB map in a 64 MiB tmpfs' too_large_for_tmpfs
check_both 'a tmpfs that fills up' tmpfs_fills_up
# A guest has far less than the 35 GB that this asks for. A host may have more.
[ "$backend" != kernel ] || check 'a resize that cannot get memory' too_large_for_memory
finish

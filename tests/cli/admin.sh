#!/bin/sh
# SPDX-License-Identifier: MIT
# create, stat, list, check, resize and destroy.
# shellcheck source=tap.sh
. "${0%/*}/tap.sh"

defaults() {
	umask 027
	gives '' rowmap create m
	stat_has m backend="$backend" path="$ROWMAP_DIR/m.rowmap" mode=0600 keys=int \
		layout=packed size=0 capacity=1024 max_rows=2147483647 grace_ms=60000
}

options() {
	rowmap create m --capacity 5000 --max-rows 9000 --keys hex --backend "$backend" --mode 604 \
		--seed 18446744073709551615 --layout separate --grace 1.5m
	stat_has m capacity=5000 max_rows=9000 keys=hex mode=0604 seed=18446744073709551615 \
		layout=separate grace_ms=90000
	for pair in 0=0 2=2000 250ms=250 1.1s=1100 7d=604800000; do
		rowmap create "$pair" --grace ${pair%=*} --seed 0
		stat_has "$pair" grace_ms=${pair#*=} seed=0
	done
}

default_place() {
	name=rowmap-cli-$$
	unset ROWMAP_DIR
	trap 'rm -f "/dev/rowmap/$name.rowmap" "/dev/shm/$name.rowmap"' EXIT
	if [ -d /sys/module/rowmap ]; then place=/dev/rowmap; else place=/dev/shm; fi
	rowmap create "$name"
	stat_has "$name" path="$place/$name.rowmap"
	if [ $place = /dev/rowmap ]; then
		rowmap create "/dev/shm/$name.rowmap"
		refuses 1 'both /dev/rowmap and /dev/shm have' rowmap stat "$name"
	else
		refuses 1 'module is not loaded' rowmap create "$name-2" --backend kernel
	fi
}

# The name is hostile to a shell, to printf and to JSON.
json() {
	name='a "b" \n %s; é'
	rowmap create "$name" --max-rows 77
	keys 1 2 3
	gives '0 1 2' assign "$name" keys
	echo text >junk.rowmap
	rowmap create "./$(printf '\377').rowmap"
	{
		rowmap stat "$name" --json
		rowmap check "$name" --json
		rowmap list --json
		ROWMAP_DIR=. rowmap list --json
	} >all
	# shellcheck disable=SC2016
	gives 'true true true true true true' jq -s --arg name "$name" --arg backend "$backend" '
		(.[0] | .backend == $backend and .path == "\(env.ROWMAP_DIR)/\($name).rowmap"),
		(.[0] | [.size, .capacity, .max_rows, .resizes, .huge_bytes] == [3, 77, 77, 0, 0]),
		(.[0] | .bytes > 0 and (.uuid | test("^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"))),
		(.[1] | .ok and .faults == [] and (.probes | add) == 3 and (.spread.counts | add) == 3),
		.[2] == [{name: $name} + .[0]],
		(.[3] | map([.name, has("error")]) == [["junk", true], ["\\xff", false]])' all
}

list_and_destroy() {
	gives '' rowmap list
	rowmap create b --keys string
	rowmap create a --capacity 10
	rowmap list >listed
	same "$(awk '{ printf "%s %s %s %s %s;", $1, $2, $3, $4, $5 }' listed)" \
		"NAME BACKEND KEYS SIZE CAPACITY;a $backend int 0 10;b $backend string 0 1024;"
	gives '' rowmap destroy a
	gives '' rowmap destroy "$ROWMAP_DIR/b.rowmap"
	gives '[]' rowmap list --json
}

fill() {
	rowmap create m "$@"
	seq 20000 >keys
	assign m keys >rows
}

keeps_its_rows() {
	lookup m keys >again
	cmp rows again
	run 0 rowmap check m
}

histograms() {
	fill --seed 1 --capacity 20000
	run 0 rowmap check m
	join_lines <stdout
	has "$joined" 'm: ok ids: 20000 ' 'probe length, in buckets:' '####' 'spread: even'
	same "$(awk '/%/ { ids += $2; bins++ } END { print ids, (bins > 1) }' stdout)" '20000 1'
}

# Only a shm map can be written to. Its first buffer's keys start at 2 MiB.
damage() {
	ROWMAP_DIR=$PWD
	fill --capacity 20000
	dd if=/dev/zero of=m.rowmap bs=4096 seek=512 count=1 conv=notrunc
	refuses 1 "$PWD/m.rowmap is damaged" rowmap check m
	join_lines <stdout
	has "$joined" 'm: damaged fault: '
	gives '' rowmap destroy m
}

grow_and_shrink() {
	fill --max-rows 300000 "$@"
	gives '' rowmap resize m 200000
	stat_has m capacity=200000 resizing=no
	refuses 1 'it holds 20000 ids (ask for at least 20000' rowmap resize m 19999
	gives '' rowmap resize m 20000
	stat_has m capacity=20000
	keeps_its_rows
	run 0 rowmap resize m 400000
	has "$err" 'stops at max_rows, 300000'
	stat_has m capacity=300000
}

# on_terminal COMMAND: its standard input is what is typed.
on_terminal() {
	SHELL=/bin/sh timeout 100 script -qec "$1" /dev/null
}

progress_bar() {
	fill
	run 0 on_terminal 'rowmap resize m 500000'
	join_lines <stdout
	has "$joined" 'resizing [#' ' ]  ' '[########################################] 100%'
}

# stalled_resize STATUS COMMAND...: Ctrl-S holds the resize at its first progress bar while the
# command runs, and what that prints is typed.
stalled_resize() {
	ending=$1
	shift
	mkfifo typed
	{
		printf '\023\n'
		eventually stat_has m resizing=yes
		"$@"
	} >typed &
	# shellcheck disable=SC2016
	run "$ending" on_terminal 'read -r _; echo $$ >pid; exec rowmap resize m 500000' <typed
	wait $!
}

next_write_finishes() {
	stat_has m resizing=yes
	lookup m keys >again
	cmp rows again
	echo 0 >new
	gives 20000 assign m new
	stat_has m resizing=no capacity=500000
	keeps_its_rows
}

interrupted_resize() {
	fill
	stalled_resize 1 printf '\003'
	join_lines <stdout
	has "$joined" 'interrupted with' 'keeps every row'
	next_write_finishes
}

# Not before it waits for its terminal: on shm, a kill within a step gives the resize up.
kill_resize() {
	read -r victim <pid
	eventually grep -q '^State:.S' "/proc/$victim/status"
	kill -KILL "$victim"
}

killed_resize() {
	fill
	stalled_resize 137 kill_resize
	next_write_finishes
}

write_and_resume() {
	(next_write_finishes) >&2 &
	wait $! || : >failed
	printf '\021'
}

stopped_resize() {
	fill
	stalled_resize 0 write_and_resume
	[ ! -e failed ]
}

check "create's defaults" defaults
check "create's options" options
check 'a name without ROWMAP_DIR' default_place
check 'stat, check and list print JSON' json
check 'list and destroy' list_and_destroy
check 'check prints its histograms' histograms
check 'check finds damage' damage
check 'resize grows and shrinks, but not below the size' grow_and_shrink
check 'and in the separate layout' grow_and_shrink --layout separate
check 'resize draws a bar on a terminal' progress_bar
check 'Ctrl-C during a resize is safe' interrupted_resize
check 'SIGKILL during a resize is safe' killed_resize
check 'a resize that waits for its terminal delays no one' stopped_resize
finish

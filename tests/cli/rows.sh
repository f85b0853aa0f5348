#!/bin/sh
# SPDX-License-Identifier: MIT
# The rows that assign, lookup, reverse and erase give.
# shellcheck source=tap.sh
. "${0%/*}/tap.sh"

first_seen() {
	rowmap create m "$@"
	keys 7 7 9 7
	gives '0 0 1 0' assign m keys
	keys 9 8 7
	gives '1 -1 0' lookup m - <keys
	stat_has m size=2
}

extreme_ids() {
	rowmap create m "$@"
	ids='0 9223372036854775807 9223372036854775808 18446744073709551614 18446744073709551615'
	# shellcheck disable=SC2086
	keys $ids
	gives '0 1 2 3 4' assign m keys
	rowmap resize m 5000
	gives '0 1 2 3 4' lookup m keys
	keys -9223372036854775808 -2 -1 -0 9007199254740992 9007199254740993
	gives '2 3 4 0 5 6' assign m keys
	keys 0 1 2 3 4
	gives "$ids" rowmap reverse m keys
}

hex_keys() {
	rowmap create m --keys hex
	keys ff FF 0x00ff 10 1e9 ffffffffffffffff -1
	gives '0 0 0 1 2 3 3' assign m keys
	keys 3 -1 4 0
	gives 'ffffffffffffffff   ff' rowmap reverse m keys
}

string_keys() {
	rowmap create m --keys string
	printf 'ab\nab\0\n\0ab\nAB\n007\n7\nseven b\neight by\nab\na\rb\n' >keys
	gives '0 1 2 3 4 5 6 7 0 8' assign m keys
	keys 0 4 6
	gives 'ab 007 seven b' rowmap reverse m keys
	keys 7 8
	gives 'eight by 0x0300000000620d61' rowmap reverse m keys
	rowmap create hashes --keys string --drop-keys
	echo 'eight by' | assign hashes
	echo 0 | rowmap reverse hashes | grep -qxE '0x[0-9a-f]{16}'
}

one_id_many_times() {
	copies=$(scaled 1000000 100000)
	rowmap create m
	yes 42 | head -n "$copies" >keys
	assign m keys >rows
	gives "$copies" grep -cx 0 rows
	stat_has m size=1 capacity=1024 resizes=0
}

nothing_and_misses() {
	rowmap create m
	gives '' assign m
	gives '' lookup m
	gives 'erased 0 of 0 keys' erase m
	gives '' rowmap reverse m
	keys 0 1 2
	gives '-1 -1 -1' lookup m keys
	gives 'erased 0 of 3 keys' erase m keys
	gives '  ' rowmap reverse m keys
	printf 'a,b\n1,\n2,\n' >table
	gives '-1 -1' assign m table --column b
	stat_has m size=0
}

# Every third cell is empty, over more batches than a ring holds.
many_batches() {
	rowmap create m "$@"
	awk 'BEGIN {
		print "n,id" >"table"
		for (i = 0; i < 45000; i++) {
			print i "," (i % 3 ? 7 * i : "") >"table"
			print (i % 3 ? row++ : -1)
		}
	}' >wanted
	assign m table --column id >rows
	cmp rows wanted
	lookup m table --column id >rows
	cmp rows wanted
	gives 'erased 30000 of 30000 keys' erase m table --column id
	stat_has m size=0 free_rows=30000
}

racing_writers() {
	count=$(scaled 100000 20000)
	rowmap create m
	seq "$count" >up
	seq "$count" -1 1 >down
	pids=
	for writer in 1.up 2.down 3.up 4.down 5.up 6.down 7.up 8.down; do
		assign m "${writer#*.}" >$writer &
		pids="$pids $!"
	done
	for pid in $pids; do wait "$pid"; done
	tac 1.up >reversed
	for writer in 3 5 7; do cmp 1.up $writer.up; done
	for writer in 2 4 6 8; do cmp reversed $writer.down; done
	sort -n 1.up >sorted
	seq 0 $((count - 1)) | cmp - sorted
}

# When seq ends, the writer still has the pipe's contents to work on.
killed_writer() {
	rowmap create m
	mkfifo input
	rowmap assign m input --via $via >rows &
	exec 3>input
	seq 100000 >&3
	kill -KILL $!
	run 137 wait $!
	acknowledged=$(wc -l <rows)
	[ "$acknowledged" -gt 0 ]
	seq 0 $((acknowledged - 1)) >wanted
	seq "$acknowledged" | lookup m | cmp - wanted
	seq 100000 | assign m >rows
	run 0 rowmap check m
	stat_has m size=100000 free_rows=0 next_row=100000
}

reuse_after_grace() {
	rowmap create m --grace 0
	keys 10 11 12
	gives '0 1 2' assign m keys
	keys 12 10 10 99
	gives 'erased 2 of 4 keys' erase m keys
	keys 10 11 12
	gives '-1 1 -1' lookup m keys
	keys 20 21 22
	gives '2 0 3' assign m keys
	keys 0 1 2
	gives '21 11 20' rowmap reverse m keys
}

no_reuse_within_grace() {
	rowmap create m --grace 1h --max-rows 3
	keys 10 11
	gives '0 1' assign m keys
	gives 'erased 2 of 2 keys' erase m keys
	refuses 1 '2 erased rows in their grace period (try again in 3600 s)' assign m keys
	printed 2
}

# A program that sends one key and waits for its row must not wait for a full batch.
conversation() {
	rowmap create m
	mkfifo questions answers
	timeout 60 rowmap assign m --via $via <questions >answers &
	exec 3>questions 4<answers
	for pair in 5:0 6:1 5:0; do
		echo ${pair%:*} >&3
		read -r row <&4
		same "$row" ${pair#*:}
	done
	exec 3>&-
	wait $!
}

# peak_kib LINES OPTION...: the most memory that looking up so many lines takes.
peak_kib() {
	{ echo "$header" && yes "$record" | head -n "$1"; } |
		env time -f %M -o peak rowmap lookup m --via $via ${header:+--column b} | wc -l >count
	read -r answered <count
	same "$answered" "$1"
	cat peak
}

# constant_memory HEADER RECORD. Keeping 8 bytes a line would pass the margin of 1.5 MiB.
constant_memory() {
	header=$1 record=$2
	rowmap create m
	short=$(peak_kib 50000)
	long=$(peak_kib "$(scaled 3000000 400000)")
	[ "$long" -le $((short + 1536)) ] || fail "$short KiB for a short stream, $long for a long one"
}

check_both 'rows are given in first-seen order' first_seen
check_both 'no id is reserved or rounded' extreme_ids
check 'nor in the separate layout' extreme_ids --layout separate
check_both 'hexadecimal keys' hex_keys
check_both 'string keys are exact bytes' string_keys
check_both 'many copies of one id do not grow the map' one_id_many_times
check_both 'no keys, and only misses, succeed' nothing_and_misses
check_both 'rows stay in order across batches and growth' many_batches
check 'and in the separate layout' many_batches --layout separate
check_both 'eight racing writers agree, with no gaps' racing_writers
check_both 'a killed writer loses no row that it printed' killed_writer
check_both 'erased rows are reused, oldest first' reuse_after_grace
check_both 'but not within the grace period' no_reuse_within_grace
check_both 'each key is answered before the next is sent' conversation
check_once 'a long list takes constant memory' constant_memory '' 12345
via=ring
check 'and so does a long table on a ring' constant_memory a,b '"x",5'
finish

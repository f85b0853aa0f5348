#!/bin/sh
# SPDX-License-Identifier: MIT
# Counts, admission, eviction and holds.
# shellcheck source=tap.sh
. "${0%/*}/tap.sh"

tab=$(printf '\t')

counted() {
	rowmap create m --counts --keys string --admit-after 2
	keys a b a b c
	assign m keys
	stat_has m size=2
	keys b b x
	gives 'found 2 of 3 keys' rowmap touch m keys --via "$via"
	run 0 rowmap top m --count 1
	has "$(cat stdout)" "${tab}1${tab}b"
	rowmap create plain
	refuses 1 --counts rowmap top plain
}

evicted() {
	rowmap create m --max-rows 3 --evict lfu
	keys 10 10 20 30 30
	rowmap assign m keys
	keys 40
	gives 1 rowmap assign m keys
	gives "1${tab}20" rowmap evictions m
	gives '' rowmap evict m --older-than 1h
	ticket=$(rowmap hold m)
	gives "1${tab}40" rowmap evict m --count 1
	rowmap release m "$ticket"
	stat_has m held_rows=1 holding=yes
	rowmap release m
	keys 50
	gives 1 rowmap assign m keys
	rowmap explain m 50 | grep -qx 'generation  *3'
}

payload() {
	rowmap create m --keys string --payload-bytes 4
	rowmap put m word 0 --payload c0ffee
	rowmap explain m word | grep -qx 'payload  *c0ffee00'
	refuses 1 '4 payload bytes' rowmap put m other 1 --payload 0102030405
}

metrics() {
	rowmap create 'a"b\c' --max-rows 4
	echo 1 | rowmap assign 'a"b\c'
	echo junk >"$ROWMAP_DIR/junk.rowmap"
	rowmap metrics >text
	grep -qx 'rowmap_full_ratio{map="a\\"b\\\\c",path=".*"} 0.25' text
	grep -qx 'rowmap_up{map="junk",path=".*"} 0' text
	command -v promtool >/dev/null || skip 'no promtool'
	promtool check metrics <text
}

check_both 'keys are admitted, counted and ranked' counted
check 'evicted rows are reported, held and reused' evicted
check 'a payload is stored with its key' payload
check_once 'metrics are as Prometheus wants them' metrics
finish

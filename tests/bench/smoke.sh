#!/bin/sh
# SPDX-License-Identifier: MIT
# The benchmark runs every suite, with whatever peers were found, and notices a wrong answer.
set -eu

bench=tools/bench/rowmap-bench
ROWMAP_DIR=$(mktemp -d /dev/shm/rowmap-test.XXXXXX)
export ROWMAP_DIR
out=$ROWMAP_DIR/out
trap 'rm -rf "$ROWMAP_DIR"' EXIT

fail() {
	cat "$out"
	echo "FAIL: $*"
	exit 1
}

# run STATUS PROGRAM OPTION...
run() {
	want=$1 program=$2 status=0
	shift 2
	"$program" --sizes 20k --rounds 1 --ms 1 "$@" >"$out" 2>&1 || status=$?
	[ "$status" = "$want" ] || fail "$program $*: status $status, not $want"
}

expect() {
	grep -Eq -- "$1" "$out" || fail "no line matches $1"
}

run 0 $bench --batches 1,1000,65536 --chart "$ROWMAP_DIR/chart.svg"
for title in Lookups 'New ids' 'Assigns of present ids' Eviction Memory Processes \
	'Growth under load' Patterns; do
	expect "^### $title, 20k ids"
done
expect '^\| +20k \| hit rate, points below exact LRU .*\| met +\|'
expect '^\| absent, 65536 +(\| +[0-9.]+ ){5,}\|$'
expect '^\| false misses, in all rounds +(\| +0 )+\|$'
! grep -Ewq 'nan|inf' "$out" "$ROWMAP_DIR/chart.svg" || fail "a figure is not a number"
grep -q '>rowmap</text>' "$ROWMAP_DIR/chart.svg" || fail "the chart lacks rowmap"

# A verdict covers both batches at a size and its three neighbours, and no other batch.
run 0 $bench --suites lookup --around --workloads zipf --batches 16,1024,65536 --contenders rowmap,std
expect '^### Lookups, 16547 ids'
expect '^\| +20k \| zipf ids, rowmap / fastest peer +\| >= 1.3 .* in 8 \|$'

# Like the hit rate, memory does not depend on time.
run 0 $bench --suites memory --sizes 1M --contenders rowmap
expect '^\| +1M \| bytes an id.*\| <= 28 +\| +[0-9.]+ \| met +\|'

for suite in lookup known evict memory processes growth patterns; do
	run 1 tests/bench/liar --suites $suite --contenders rowmap
	expect 'wrong answers'
done

# The pages' figures are replaced, their prose is kept, and a failed run changes nothing.
page=$ROWMAP_DIR/docs/performance.md readme=$ROWMAP_DIR/README.md
update() {
	"${0%/*}/../../tools/bench/update-page" "$ROWMAP_DIR" "$1" --suites lookup \
		--contenders rowmap,std --batches 1024 --sizes 20k --rounds 1 --ms 1 >"$out" 2>&1
}
outline() {
	grep -Eo '^(above|stale|between|\| 20k \||rowmap met|below)' "$1" | xargs
}
mkdir "$ROWMAP_DIR/docs"
printf '%s\n' above '<!-- begin summary -->' stale '<!-- end -->' between \
	'<!-- begin misses -->' stale '<!-- end -->' below >"$page"
printf '%s\n' above '<!-- begin speed -->' stale '<!-- end -->' below >"$readme"
! update tests/bench/liar || fail "a failed run counted as an update"
[ "$(cat "$page" "$readme" | grep -c stale)" = 3 ] || fail "a failed run changed a page"
update $bench || fail "the pages were not updated"
[ "$(outline "$page")" = 'above | 20k | | 20k | | 20k | between rowmap met below' ] ||
	fail "the page is wrong: $(cat "$page")"
[ "$(outline "$readme")" = 'above | 20k | below' ] || fail "the README is wrong: $(cat "$readme")"
[ -s "$ROWMAP_DIR/docs/performance.svg" ] || fail "the page has no chart"

run 2 $bench --suites lookup,nonesuch
expect 'there is no "nonesuch"'
run 2 $bench --batches 65537
expect 'from 1 to 65536'

for left in "$ROWMAP_DIR"/*.rowmap; do
	[ ! -e "$left" ] || fail "$left was left behind"
done

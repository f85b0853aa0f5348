# SPDX-License-Identifier: MIT
# shellcheck shell=sh
# What the command's tests share. A case is a function that runs under `set -e`, in an empty
# working directory and with an empty $ROWMAP_DIR on the backend under test.
# Starting a process is slow in a guest, so these helpers use the shell's own commands.

export LC_ALL=C
backend=${ROWMAP_TEST_BACKEND:-shm}
case $backend in
kernel) map_root=/dev/rowmap ;;
*) map_root=/dev/shm ;;
esac
# On tmpfs, so that a case can also have a shm map where the backend is the module.
scratch=$(mktemp -d /dev/shm/rowmap-cli.XXXXXX) || exit 99
maps=$(mktemp -d $map_root/rowmap-cli.XXXXXX) || exit 99
trap 'rm -rf "$scratch" "$maps"' EXIT
trap 'exit 99' HUP INT TERM
cases=0
failures=0

# check DESCRIPTION COMMAND...
check() {
	description=$1
	shift
	cases=$((cases + 1))
	export ROWMAP_DIR="$maps/$cases"
	mkdir "$scratch/$cases" "$ROWMAP_DIR"
	(
		set -e
		cd "$scratch/$cases"
		"$@"
	) </dev/null >"$scratch/log" 2>&1
	case $? in
	0) echo "ok $cases - $description" ;;
	77) echo "ok $cases - $description # SKIP $(cat "$scratch/log")" ;;
	*)
		echo "not ok $cases - $description"
		sed 's/^/# /' "$scratch/log"
		failures=$((failures + 1))
		;;
	esac
}

# check_both DESCRIPTION COMMAND...: once for each way in, which assign, lookup and erase below take.
check_both() {
	subject=$1
	shift
	via=ring
	check "$subject (ring)" "$@"
	via=direct
	check "$subject (direct)" "$@"
}

# check_once DESCRIPTION COMMAND...: for a case in which the backend plays no part.
check_once() {
	[ "$backend" != shm ] || check "$@"
}

via=direct
assign() { rowmap assign --via $via "$@"; }
lookup() { rowmap lookup --via $via "$@"; }
erase() { rowmap erase --via $via "$@"; }

finish() {
	echo "1..$cases"
	[ "$failures" = 0 ]
}

skip() {
	echo "$1"
	exit 77
}

fail() {
	printf '%s\n' "$@" >&2
	exit 1
}

data=${ROWMAP_DATA-}

# needs FILE: of public data, which is in $data.
needs() {
	[ -f "$data/$1" ] || skip "no $1 in the data folder, \$ROWMAP_DATA"
}

# scaled HOST GUEST: a size, which must be smaller under emulation.
scaled() {
	if [ "$backend" = kernel ]; then echo "$2"; else echo "$1"; fi
}

# same GOT WANTED
same() {
	[ "$1" = "$2" ] || fail "got:    $1" "wanted: $2"
}

# has TEXT PART...
has() {
	whole=$1
	shift
	for part; do
		case $whole in
		*"$part"*) ;;
		*) fail "got:     $whole" "lacking: $part" ;;
		esac
	done
}

# Sets $joined to the lines of standard input, with a space between each two.
join_lines() {
	joined='' gap=''
	while IFS= read -r line || [ -n "$line" ]; do
		joined=$joined$gap$line gap=' '
	done
}

# run STATUS COMMAND...: leaves its output in the files stdout and stderr, and the latter in $err.
run() {
	wanted_status=$1 status=0
	shift
	"$@" >stdout 2>stderr || status=$?
	join_lines <stderr
	err=$joined
	[ $status = "$wanted_status" ] || fail "$*" "exit status $status, not $wanted_status" "$err"
	# A sanitizer exits with 1 too.
	case $err in
	*Sanitizer* | *'runtime error'*) fail "$*" "$err" ;;
	esac
}

# printed WORDS: the last run's standard output had one of these on each line.
printed() {
	join_lines <stdout
	same "$joined" "$1"
}

# gives WORDS COMMAND...: it succeeds, prints these, and has nothing to remark.
gives() {
	words=$1
	shift
	run 0 "$@"
	printed "$words"
	same "$err" ''
}

# refuses STATUS CAUSE COMMAND...
refuses() {
	refusal=$1 cause=$2
	shift 2
	run "$refusal" "$@"
	has "$err" 'rowmap: ' "$cause"
}

# keys KEY...: write them to the file keys.
keys() {
	printf '%s\n' "$@" >keys
}

# stat_has MAP NAME=VALUE...
stat_has() {
	rowmap stat "$1" >stats
	shift
	members=' '
	while read -r member value _; do
		members="$members$member=$value "
	done <stats
	for member; do
		has "$members" " $member "
	done
}

# eventually COMMAND...: the limit of a minute only ends a test that has already failed.
eventually() {
	tries=0
	until ("$@") >attempt 2>&1; do
		[ $((tries += 1)) -lt 1200 ] || fail "never happened: $*" "$(cat attempt)"
		sleep 0.05
	done
}

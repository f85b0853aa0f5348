#!/bin/sh
# SPDX-License-Identifier: MIT
# What is written by hand knows every flag in the table of a map's options.
# shellcheck source=tap.sh
. "${0%/*}/tap.sh"

top=$(cd "${0%/*}/../.." && pwd)
rows=$(sed -n '/^#define RM_SETTINGS/,/^$/p' "$top/include/rowmap-settings.h" | grep -E '(LOCAL|SWITCH|KEPT)\(')
flags=$(echo "$rows" | sed 's/^[^"]*"\([a-z-]*\)".*/--\1/')

# lists_every_flag FILE
lists_every_flag() {
	has "$flags" --capacity --counts --admit-after
	for flag in $flags; do
		grep -qE -- "$flag([^a-z-]|\$)" "$1" || fail "$1 lacks $flag"
	done
}

completed() {
	# shellcheck disable=SC2016
	bash -c '. "$0"; COMP_WORDS=(rowmap create m --) COMP_CWORD=3; _rowmap rowmap -- m
		echo "${COMPREPLY[@]}"' "$top/tools/packaging/completion/rowmap" >completions
	lists_every_flag completions
}

check_once 'bash completes every flag' completed
check_once 'docs/cli.md names every flag' lists_every_flag "$top/docs/cli.md"
finish

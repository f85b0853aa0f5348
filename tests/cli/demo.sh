#!/bin/sh
# SPDX-License-Identifier: MIT
# The demo's workers agree, and it leaves no map behind.
# shellcheck source=tap.sh
. "${0%/*}/tap.sh"

demo() {
	run 0 "${top_builddir:?}/tools/examples/demo"
	join_lines <stdout
	has "$joined" "($backend backend" 'ids per second' 'All workers agree' 'They share'
	gives '' rowmap list
}

check 'the demo' demo
finish

#!/bin/sh
# SPDX-License-Identifier: MIT
# save, load, inspect and apply, and real vocabularies through all of them.
# shellcheck source=tap.sh
. "${0%/*}/tap.sh"

# A path in $scratch is on shm, so in a guest this crosses between the backends, both ways.
through_snapshots() {
	rowmap save "$1" first.snap
	rowmap load ./other.rowmap first.snap --layout separate
	stat_has ./other.rowmap backend=shm
	rowmap save ./other.rowmap second.snap
	rowmap load back second.snap --replace
	stat_has back backend="$backend"
	rowmap export ./other.rowmap | cmp - "$2"
	rowmap export back | cmp - "$2"
	rm other.rowmap
}

bert() {
	needs "$1"
	rowmap import v "$data/$1"
	stat_has v size="$2"
	keys '[UNK]'
	gives 100 rowmap lookup v keys
	through_snapshots v "$data/$1"
}

criteo() {
	needs criteo.csv
	awk -F, '
		{ sub(/\r$/, "") }
		NR > 1 { for (i = 1; i <= 26; i++) if ($(15 + i) != "" && !seen[i, $(15 + i)]++)
			values[i, ++n[i]] = $(15 + i) }
		END {
			print "field,key,row"
			for (i = 1; i <= 26; i++) for (j = 1; j <= n[i]; j++)
				print "C" i "," values[i, j] "," row++
		}' "$data/criteo.csv" >table
	rowmap import c table --keys hex --fields "$(seq -s , -f C%g 26)"
	stat_has c size=13079
	through_snapshots c table
	rowmap lookup back "$data/criteo.csv" >rows
	awk -F, '
		{ sub(/\r$/, "") }
		NR == FNR { row[$1, $2] = $3; next }
		FNR > 1 { for (i = 1; i <= 26; i++)
			printf "%s%s", $(15 + i) == "" ? -1 : row["C" i, $(15 + i)], i < 26 ? "\t" : "\n" }
	' table "$data/criteo.csv" | cmp - rows
}

rollout() {
	keys a b
	rowmap import one keys
	rowmap save one one.snap
	keys b a
	rowmap import two keys
	rowmap save two - >two.snap
	rowmap load live one.snap --if-absent --seal
	gives '' rowmap load live one.snap --if-absent
	refuses 1 'different vocabulary' rowmap load live two.snap --if-absent
	refuses 1 'already exists' rowmap load live one.snap
	refuses 1 sealed rowmap erase live keys
	gives '1 0' rowmap lookup live keys
	rowmap load live two.snap --replace
	gives '0 1' rowmap lookup live keys
	refuses 1 'needs 2 rows' rowmap load small one.snap --max-rows 1

	rowmap import model keys --dim 2
	rowmap save model model.snap
	refuses 1 'the same keys, but other vectors' rowmap load live model.snap --if-absent
	rowmap load live model.snap --replace --dtype int8
	refuses 1 'holds int8 vectors, not float32' rowmap load live model.snap --if-absent
}

bad_files() {
	seq 100 | rowmap import m - --keys int
	rowmap save m good
	head -c 500 good >short
	refuses 1 'truncated or altered' rowmap load n short
	seq 100 >text
	refuses 1 'not a snapshot' rowmap load n text
	refuses 1 'No such file' rowmap load n absent
	refuses 1 'No such file' rowmap save m absent/file
	refuses 1 'is a map' rowmap save m "$ROWMAP_DIR/m.rowmap"
	refuses 1 'would replace' rowmap save m good --since ./good
	gives m.rowmap ls "$ROWMAP_DIR"
}

deltas() {
	rowmap create m --keys string --grace 0
	keys 'the first key' 'the second key'
	rowmap assign m keys
	rowmap save m 0.snap
	echo 'the first key' | rowmap erase m
	rowmap save m 1.snap --since 0.snap
	echo 'the third key' | rowmap assign m
	rowmap save m 2.snap --since 1.snap
	rowmap inspect 2.snap | grep -qx 'kind  *delta'
	rowmap load r 0.snap --replica
	refuses 1 gap rowmap apply r 2.snap
	refuses 1 'is a delta' rowmap load s 1.snap
	refuses 1 'whole snapshot' rowmap apply r 0.snap
	refuses 1 replica rowmap assign r keys
	gives '' rowmap apply r 1.snap 2.snap 1.snap 2.snap
	gives 'the third key the second key' rowmap export r
	rowmap create other --keys string
	refuses 1 'another map' rowmap apply other 1.snap
	refuses 1 'was not taken from' rowmap save other 3.snap --since 2.snap
}

check 'the cased BERT vocabulary comes back unchanged' bert bert-cased-vocab.txt 28996
check 'the Chinese BERT vocabulary comes back unchanged' bert bert-chinese-vocab.txt 21128
check 'all 26 Criteo columns come back unchanged' criteo
check 'a load keeps, refuses or replaces the map that has the name' rollout
check_once 'a bad file is named, and leaves nothing' bad_files
check 'deltas apply in order, and again, but not across a gap' deltas
finish

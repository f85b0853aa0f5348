#!/bin/sh
# SPDX-License-Identifier: MIT
# Public data sets, whose rows are known.
# shellcheck source=tap.sh
. "${0%/*}/tap.sh"

criteo_c1() {
	needs criteo.csv
	rowmap create c --keys hex
	assign c "$data/criteo.csv" --column C1 >rows
	gives '0 0 1 0 2 3 4 0 3 3 3 3' head -n 12 rows
	gives 1999 grep -c . rows
	stat_has c size=79 backend="$backend"
	lookup c --column C1 <"$data/criteo.csv" >again
	cmp rows again
}

criteo_c3() {
	needs criteo.csv
	rowmap create c --keys hex
	assign c "$data/criteo.csv" --column C3 >rows
	gives 66 grep -cx -e -1 rows
	stat_has c size=1292
}

# Every cell's row is compared with a map kept by awk.
criteo_columns() {
	needs criteo.csv
	for column in $(seq 26); do
		rowmap create "c$column" --keys hex
		assign "c$column" "$data/criteo.csv" --column "C$column"
	done >rows
	awk -F, '
		{ sub(/\r$/, "") }
		NR > 1 {
			for (c = 1; c <= 26; c++) {
				key = $(NF - 26 + c)
				if (key != "" && !((c, key) in row))
					row[c, key] = size[c]++
				cell[c, NR] = key == "" ? -1 : row[c, key]
			}
		}
		END { for (c = 1; c <= 26; c++) for (r = 2; r <= NR; r++) print cell[c, r] }
	' "$data/criteo.csv" >wanted
	cmp rows wanted
	rowmap list >listed
	same "$(awk 'NR > 1 { ids += $4 } END { print ids }' listed)" 13079
}

avazu() {
	needs avazu.csv
	rowmap create a
	assign a "$data/avazu.csv" --column id >rows
	seq 0 99 | cmp - rows
	rowmap reverse a rows >ids
	sed '1d; s/,.*//' "$data/avazu.csv" | cmp - ids
	same "$(awk 'length > 19 || length == 19 && $0 "" >= "9223372036854775808"' ids | wc -l)" 93
}

# vocabulary FILE TOKENS
vocabulary() {
	needs "$1"
	rowmap create v --keys string
	run 0 assign v "$data/$1"
	same "$err" ''
	seq 0 $(($2 - 1)) | cmp - stdout
	stat_has v size="$2"
}

bert_cased() {
	vocabulary bert-cased-vocab.txt 28996
	keys '[UNK]' the
	gives '100 1103' lookup v keys
}

bert_chinese() {
	vocabulary bert-chinese-vocab.txt 21128
	printf '\342\200\250\n##\342\200\250\n' >keys
	gives '343 13502' lookup v keys
}

check_both "Criteo's C1" criteo_c1
check_both "Criteo's C3, with its empty cells" criteo_c3
# On the module, vocabulary.sh does these in one process, not in 52.
[ "$backend" = kernel ] || check_both "all 26 of Criteo's columns" criteo_columns
check_both "Avazu's ids, most of them past 2^63" avazu
check_both "BERT's cased vocabulary" bert_cased
check_both "BERT's Chinese vocabulary, where U+2028 ends no line" bert_chinese
finish

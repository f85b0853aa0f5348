#!/bin/sh
# SPDX-License-Identifier: MIT
# Files as people save them give the clean file's rows, or a message that names the cause.
# shellcheck source=tap.sh
. "${0%/*}/tap.sh"

# Every file is looked up in these, so a misread key gives -1, not some new row.
ids=$maps/ids names=$maps/names
rowmap create "$ids" && printf '1001\n20002\n-5\n' | rowmap assign "$ids" >/dev/null || exit 99
rowmap create "$names" --keys string || exit 99
printf 'José\nSmith, Ann\n5" nail\n José\n' | rowmap assign "$names" >/dev/null 2>&1 || exit 99

# reads MAP ROWS NOTE CONTENTS OPTION...: the contents have printf's escapes.
reads() {
	printf %b "$4" >file
	map=$1 rows=$2 note=$3
	shift 4
	run 0 lookup "$map" file "$@"
	printed "$rows"
	if [ -n "$note" ]; then has "$err" "$note"; else same "$err" ''; fi
}

# rejects MAP CAUSE CONTENTS OPTION...
rejects() {
	printf %b "$3" >file
	map=$1 complaint=$2
	shift 3
	refuses 1 "$complaint" lookup "$map" file "$@"
}

lists() {
	for contents in \
		'1001\n20002\n-5' \
		'\0357\0273\02771001\r\n20002\r\n-5\r\n' \
		'1001\r20002\r-5\r' \
		'\n 1001\t\n  \n\n+020002\n-5.0\n\n'; do
		reads "$ids" '0 1 2' '' "$contents"
	done
}

tables() {
	for contents in \
		'n,id\nx,1001\n"y,z",20002\n,-5' \
		'\0357\0273\0277"id","n"\r\n"1001",x\r\n"20002",y\r\n"-5",z\r\n' \
		'n;ID\rx,y;1001\r1,5;20002\rz;-5\r' \
		'n\t Id \nx,y\t1001\n\t20002\nz\t-5\n' \
		'n|id|\nx|1001|\ny|20002|\nz|-5|\n' \
		'\nn, id\n\n"two\n""lines""", 1001\n  \n5" nail, 20002.0\nz, -5,,\n' \
		'ID,id\n1,1001\n2,20002\n3,-5\n'; do
		reads "$ids" '0 1 2' '' "$contents" --column id
	done
	reads "$ids" '0 1' '' 'n:id\n"x:1001\ny":20002\n' --column id --delimiter : --no-quotes
}

doubtful_tables() {
	reads "$ids" '0 1' 'file:3: note: taking this line as the header' \
		'Users, by id\n\nn;id\nx;1001\ny;20002\n' --column id
	reads "$ids" '0 -1 1' 'file:3: note: a record of empty cells' \
		'n,id\nx,1001\n,\ny,20002\n' --column id
	reads "$ids" '-1 0' 'file:2: note: the record ends before the column' \
		'n,id\nx\ny,1001\n' --column id
	reads "$ids" '0 -1 1' '' 'id\n1001\n""\n\n20002\n' --column id
}

strings() {
	reads "$names" '0 1 2' '' '\0357\0273\0277José\r\n\r\nSmith, Ann\r\n5" nail'
	reads "$names" '0 1 2 2' '' 'n,name\n1,José\n2,"Smith, Ann"\n3,"5"" nail"\n4,5" nail\n' \
		--column name
	reads "$names" '0 1' '' 'n, name\n1, José\n2, "Smith, Ann"\n' --column name
}

padded_strings() {
	padding='note: a space or tab at either end of a string is part of the key'
	reads "$names" '0 3 -1' "file:2: $padding" 'José\n José\n \n'
	reads "$names" '0 3' "file:3: $padding" 'n,name\n1,José\n2, José\n' --column name
	reads "$names" 3 "file:2: $padding" 'n, name\n1, " José"\n' --column name
}

bad_numbers() {
	for number in 1,001 1.001 1.000 '1\0302\0240001' '\0342\0210\02225' '(5)' 1.00001E+18 \
		9007199254740993.0; do
		rejects "$ids" 'a spreadsheet may have rounded or formatted it' "n;id\nx;$number\n" --column id
	done
	rejects "$ids" 'does not fit in 64 bits' '18446744073709551616\n'
	rejects "$ids" 'does not fit in 64 bits' '-9223372036854775809\n'
	rejects "$ids" 'create the map with --keys hex' '68fd1e64\n'
	rejects "$ids" "leave a missing value's cell empty" 'NULL\n'
	rejects "$ids" 'if it is a header, name it with --column' 'user\n1001\n'
	rejects "$ids" 'name the column with --column' '1001,x\n'
	rejects "$ids" '"\x1b[32m1"' '\033[32m1\n'
}

bad_tables() {
	rejects "$ids" 'no column "id"; line 1 has "user", "name"' 'user;name\n1;x\n' --column id
	rejects "$ids" 'there is no header line' '' --column id
	rejects "$ids" 'columns 1 and 3 are both named "id"' 'id,n,id\n1,2,3\n' --column id
	rejects "$ids" 'file:2: the record has 3 cells, but the header has 2' 'n,id\n1,5,7\n' --column id
	rejects "$ids" 'file:2: a quote opens here' 'n,id\n"x,1001\ny,20002\n' --column id
	rejects "$ids" 'text follows its closing quote on line 3' 'n,id\n"x,1\n"y",2\n' --column id
	rejects "$ids" 'file:4: "x" is not' 'n,id\r\n"a\r\n\r\nb",x\r\n' --column id
}

other_formats() {
	rejects "$names" 'UTF-16' '\0377\0376a\0\n\0'
	rejects "$ids" 'UTF-16' 'i\0d\0\n\0' --column id
	rejects "$names" 'gzip' '\037\0213\010\n'
	rejects "$names" 'workbook' 'PK\03\04\n'
	rejects "$names" 'lines end in CR alone' 'a\rb\r'
}

limits() {
	head -c 1048576 /dev/zero | tr '\0' , >long
	gives -1 lookup "$names" long
	refuses 1 '/dev/zero:1: the line is longer than the limit of 1048576' lookup "$names" /dev/zero
	{ echo id,n && cat long; } >wide
	refuses 1 'wide:2: the record has more than the limit of 65536 cells' lookup "$ids" wide --column id
	{ printf 'id\n"' && yes "$(printf %0999d 0)"; } |
		refuses 1 '<stdin>:2: the record is longer than the limit' lookup "$ids" --column id
	yes a,b | refuses 1 'no column "id"' lookup "$ids" --column id
}

check 'lists: line ends, a BOM, padding and blank lines' lists
check "tables: delimiters, quotes and the header's letter case" tables
check 'a title, a record of empty cells and a short record get a note' doubtful_tables
check 'strings in lists and tables' strings
check "a string's padding counts, with a note" padded_strings
check 'a number that may not be the id is refused, with advice' bad_numbers
check 'an ambiguous table is refused' bad_tables
check 'a file that is not text is refused' other_formats
check 'input past a limit is refused, even if it is endless' limits
finish

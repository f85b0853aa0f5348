#!/bin/sh
# SPDX-License-Identifier: MIT
# usage: check.sh DEBS BUILD. Unpacks the packages outside the checkout and uses them, builds their
# module with DKMS, and then has guest.sh install them for real. BUILD is a tree for tools/vm.
debs=$(cd "$1" && pwd) && build=$(cd "$2" && pwd) && top=$(cd "${0%/*}/../.." && pwd) || exit 99
# shellcheck source=../cli/tap.sh
. "$top/tests/cli/tap.sh"

root=$(mktemp -d)
trap 'rm -rf "$scratch" "$maps" "$root"' EXIT
for deb in "$debs"/*.deb; do
	dpkg-deb -x "$deb" "$root" || exit 99
done
libraries=$root/usr/lib/$(cc -print-multiarch)
export PATH="$root/usr/bin:$PATH:/usr/sbin" LD_LIBRARY_PATH="$libraries"

main_job() {
	needs criteo.csv
	rowmap create c --keys hex
	rowmap assign c "$data/criteo.csv" --column C1 >rows
	gives '0 0 1 0 2 3 4 0 3 3 3 3' head -n 12 rows
	readelf -d "$root/usr/bin/rowmap" | grep -q librowmap.so.0
	readelf -d "$libraries/librowmap.so.0" >needed
	run 1 grep hiredis needed
}

# The comment after each printf is what it prints.
readme_in_c() {
	awk '/^```$/ { on = 0 } on; /^```c$/ { on = 1 }' "$top/README.md" >readme.c
	flags=$(PKG_CONFIG_PATH="$libraries/pkgconfig" pkg-config --define-variable=prefix="$root/usr" \
		--cflags --libs rowmap)
	# shellcheck disable=SC2086
	cc -Wall -Wextra -Werror readme.c $flags
	gives "$(sed -n 's|.*printf.*/\* \(.*\) \*/|\1|p' readme.c)" ./a.out
}

manuals() {
	for page in man1/rowmap.1 man3/rowmap.3; do
		run 0 env LC_ALL=C.UTF-8 MANWIDTH=200 man --warnings -l "$root/usr/share/man/$page.gz"
		same "$err" ''
		cat stdout >>pages
	done
	{
		rowmap --help | sed -n 's/^  \([a-z-]*\) .*/rowmap \1/p'
		grep -o 'rowmap_[a-z_]*;' "$top/lib/librowmap.map" | tr ';' '('
	} >wanted
	while read -r name; do
		grep -qF "$name" pages || fail "no manual has $name"
	done <wanted
}

# completes WORDS ARGUMENT...
completes() {
	wanted=$1
	shift
	# shellcheck disable=SC2016
	gives "$wanted" bash -c '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
		_rowmap rowmap "${@: -1}" "${@: -2:1}"; printf "%s\n" "${COMPREPLY[@]}"' \
		"$root/usr/share/bash-completion/completions/rowmap" rowmap "$@"
}

# shellcheck disable=SC2016
completion() {
	rowmap create users
	rowmap create 'v$(touch run)'
	completes 'evict evictions' ev
	completes users stat u
	completes users upgrade other u
	completes 'v\$\(touch\ run\)' stat v
	[ ! -e run ]
	completes --max-rows create m --ma
	completes 'int hex string' create m --keys ''
}

units() {
	mkdir units
	for unit in "$root"/lib/systemd/system/*; do
		sed "s|/usr/bin/|$root&|" "$unit" >"units/${unit##*/}"
	done
	gives '' systemd-analyze verify --man=no units/*
}

module() {
	set -- "$root"/usr/src/rowmap-*
	kernel=$("$top/tools/fetch" 6.1)/build
	mkdir "$root/dkms"
	release=$(cut -d'"' -f2 "$kernel/include/generated/utsrelease.h")
	# DKMS strips the debug information anyway.
	KCFLAGS=-g0 dkms build "rowmap/${1##*-}" -k "$release" \
		--sourcetree "$root/usr/src" --dkmstree "$root/dkms" --kernelsourcedir "$kernel"
	unset LD_LIBRARY_PATH
	cd "$top"
	"$top/tools/vm" --build "$build" --kernel 6.1 "$top/tests/packages/guest.sh" "$debs" \
		"$root"/dkms/rowmap/*/*/*/module/rowmap.ko
}

# Without root's rights, only a guest can do it, in some minutes.
failed_build() {
	set -- "$top/tests/packages/dkms.sh" "$debs" "$root"/dkms/rowmap/*/*/*/module/rowmap.ko
	unset LD_LIBRARY_PATH
	cd "$top"
	unshare --mount true || set -- "$top/tools/vm" --build "$build" --kernel 6.1 "$@"
	"$@"
}

# Real headers, which lack a file that the module is made to ask for.
unusable_headers() {
	tar --strip-components=1 -xf "$build"/rowmap-*.tar.gz
	set -- ./configure -C --without-kselftest --disable-shared --disable-dependency-tracking \
		--with-kernel="$("$top/tools/fetch" 6.1)/build"
	export KCPPFLAGS='-include linux/removed.h'
	run 0 "$@"
	grep -q 'maps will use the shm backend: it does not build for Linux 6.1' stdout
	grep -q 'error: linux/removed.h' stdout
	make -n all >plan
	grep -q tools/cli/rowmap plan
	run 1 grep rowmap.ko plan
	run 1 "$@" --enable-module
	grep -q 'does not build for Linux 6.1' stderr
}

check 'the packaged command does the main job' main_job
check "the README's C runs as written" readme_in_c
check 'the manuals have every command and call' manuals
check 'bash completion' completion
check 'systemd accepts the units' units
check "the packages install, DKMS's module loads, and an upgrade keeps its maps" module
check 'a failed DKMS build leaves every package configured, and says that shm serves' failed_build
check 'with headers that it cannot use, configure leaves out only the module' unusable_headers
finish

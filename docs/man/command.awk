# SPDX-License-Identifier: MIT
# From the commands' help to roff.
{
	gsub(/\\/, "\\e")
	gsub(/-/, "\\-")
}
sub(/^Usage: /, "") { print ".SS " $0; next }
/^$/ { print ".PP"; next }
/^  [^ ]/ {
	sub(/^  /, "")
	gap = index($0 "  ", "  ")
	print ".TP\n.B " substr($0, 1, gap - 1)
	$0 = substr($0, gap)
}
{
	sub(/^ +/, "")
	if ($0 != "")
		print "\\&" $0
}

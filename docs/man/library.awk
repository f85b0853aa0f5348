# SPDX-License-Identifier: MIT
# From the public headers to roff: each declaration, and under it the comment that was above it.
function flush() {
	if (code != "")
		printf ".PP\n.EX\n%s.EE\n", code
	if (comment != "")
		printf ".RS 4\n%s.RE\n", comment
	code = comment = ""
}
FNR == 1 {
	flush()
	name = FILENAME
	sub(/.*include\//, "", name)
	print ".SS <" name ">"
	next
}
/^#(if|endif|error|include|pragma|define ROWMAP_H$)/ || /^(extern "C" \{|\})$/ { next }
/^$/ { flush(); next }
{
	gsub(/\\/, "\\e")
	gsub(/-/, "\\-")
	gsub(/\t/, "    ")
}
/^(\/| )\*/ {
	if (code != "")
		flush()
	if (!sub(/^(\/\*$| \*\/$)/, "")) {
		sub(/^(\/| )\* ?/, "")
		sub(/ \*\/$/, "")
		gsub(/@[a-z_]+/, "\\fI&\\fR")
		gsub(/@/, "")
		if ($0 == "")
			comment = comment ".PP\n"
		else if (/^\\-E[A-Z0-9]+(,|  | [a-z])/ || /^ +rowmap\//)
			comment = comment ".TP\n" $1 "\n\\&" trim(substr(trim($0), length($1) + 1)) "\n"
		else
			comment = comment "\\&" trim($0) "\n"
	}
	next
}
{ code = code "\\&" $0 "\n" }
END { flush() }
function trim(text) {
	sub(/^ +/, "", text)
	return text
}

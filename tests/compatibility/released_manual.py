#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""usage: released_manual.py [OPTION OF tests/docs/check.py]

Runs the examples of the last release's manual, and its example programs, on today's code.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

TOP = Path(__file__).resolve().parents[2]
sys.path.append(str(TOP / "tests/docs"))
import check  # noqa: E402

RELEASE_COMMIT = (TOP / "tests/compatibility/data/release-commit").read_text().strip()


class Break(NamedTuple):
    """An example that a deliberate change breaks. It runs with the user's upgrade step applied."""

    file: str
    released_text: str
    upgraded_text: str
    reason: str


BREAKS: list[Break] = []


def run_git(*arguments, check=True):
    command = ["git", "-c", f"safe.directory={TOP}", "-C", TOP, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, check=check)


def get_skip_reason():
    """A full clone that lacks the commit is a failure, not a skip."""
    if not (TOP / ".git").exists():
        return "this tree has no git history"
    is_shallow = run_git("rev-parse", "--is-shallow-repository").stdout.strip() == b"true"
    if is_shallow and run_git("cat-file", "-e", RELEASE_COMMIT, check=False).returncode:
        return f"this shallow clone lacks commit {RELEASE_COMMIT} (run git fetch --unshallow)"
    return None


def extract_manual(directory):
    archive = run_git("archive", RELEASE_COMMIT, "README.md", "docs", "tools/examples").stdout
    subprocess.run(["tar", "-xC", directory], input=archive, check=True)
    for entry in BREAKS:
        path = directory / entry.file
        text = path.read_text()
        if entry.released_text not in text:
            sys.exit(f"{entry.file} of {RELEASE_COMMIT} does not contain {entry.released_text!r}")
        path.write_text(text.replace(entry.released_text, entry.upgraded_text))
        print(f"# {entry.file} is edited: {entry.reason}", flush=True)


def main():
    print(f"# The manual of commit {RELEASE_COMMIT}", flush=True)
    if reason := get_skip_reason():
        check.report("the released manual's examples", skip=reason)
        return 0
    with tempfile.TemporaryDirectory() as directory:
        extract_manual(Path(directory))
        return check.main(sys.argv[1:], Path(directory))


if __name__ == "__main__":
    sys.exit(main())

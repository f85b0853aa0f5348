# SPDX-License-Identifier: MIT
"""Vocabulary files. The package's own command reads them, so that the two never disagree."""

import contextlib
import inspect
import os
import re
import shutil
import stat
import subprocess
import warnings
from collections.abc import Iterator, Mapping
from typing import IO, Any, Literal

from . import _command
from ._c import Path
from ._map import Map, create, open

Format = Literal[
    "auto",
    "vocabulary",
    "csv",
    "json",
    "word2vec",
    "word2vec-binary",
    "glove",
    "sentencepiece",
    "token-count",
    "count-token",
    "token-id",
    "id-token",
]
Repeats = Literal["error", "first", "last"]

_SETTINGS = {
    name: parameter.default
    for name, parameter in inspect.signature(create).parameters.items()
    if name not in ("name", "unnamed", "exist_ok")
}
# Keywords that are true by default, and the flags that turn them off.
_OPPOSITES = {"vectors": "no-vectors", "quotes": "no-quotes", "keep_keys": "drop-keys"}
_SWITCHES = {flag: f"{keyword}=False" for keyword, flag in _OPPOSITES.items()}
_SWITCHES |= {flag: f"{flag}=True" for flag in ("raw", "replace", "seal")}
_WORDED = ("format", "repeats", "keys", "delimiter", "column", "row-column")
# What is in quotes comes from the file, and is matched only to be left alone.
_FLAG = re.compile(r"""".*?"|(?<!\w)'.*?'|(?<![\w-])--([a-z][a-z-]*)( [\w-]+)?""")


class VocabularyError(ValueError):
    """An import failed, and the map is as it was. The message has the cause, and the way on."""


def _as_keyword(match: re.Match[str]) -> str:
    flag, after = match[1], match[2] or ""
    if not flag:
        return match[0]
    if flag in _SWITCHES:
        return _SWITCHES[flag] + after
    keyword, value = flag.replace("-", "_"), after.strip()
    if value.isdigit() or value.isupper():
        return f"{keyword}={value}"
    # The word after a flag is its value, unless the sentence is about the flag.
    if flag in _WORDED and value not in ("", "and", "out", "must", "is", "needs"):
        return f'{keyword}="{value}"'
    return f"{keyword}={after}"


def _in_python(message: str) -> str:
    return _FLAG.sub(_as_keyword, message.removeprefix("rowmap: "))


def _policy(rows: int | range | None) -> str:
    if not isinstance(rows, range):
        return str(-1 if rows is None else rows)
    if rows.step != 1:
        raise ValueError("the rows for unknown keys must be consecutive")
    return f"{rows.start}+{len(rows)}" if rows else "-1"


def _values(keyword: str, value: Any) -> Iterator[str]:
    """The values of a flag, which is given once for each."""
    if keyword == "meta":
        if any("=" in key for key in value):
            raise ValueError("here a key of meta cannot have =; use set_meta afterwards")
        yield from (f"{key}={text}" for key, text in value.items())
    elif keyword == "unknown" and isinstance(value, Mapping):
        yield from (f"{field}={_policy(rows)}" for field, rows in value.items())
    elif keyword == "unknown":
        yield _policy(value)
    elif keyword == "fields" and not isinstance(value, int):
        if isinstance(value, str):
            raise TypeError("fields is a number, or a list of names")
        if any("," in name or name != name.strip() or name.isdigit() for name in value):
            raise ValueError("such a field's name must be given afterwards, with set_field_name")
        yield ",".join(value)
    elif keyword == "grace":
        yield f"{round(value * 1000)}ms"
    else:
        yield f"{value:o}" if keyword == "mode" else str(value)


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    for keyword, value in options.items():
        flag = keyword.replace("_", "-")
        if keyword in _OPPOSITES:
            yield from [] if value else [f"--{_OPPOSITES[keyword]}"]
        elif value is True:
            yield f"--{flag}"
        elif value is not None and value is not False:
            yield from (f"--{flag}={text}" for text in _values(keyword, value))


def _operand(file: Path | IO[bytes]) -> str:
    """A missing file raises what open() would, and one that is named - is not standard input."""
    if not isinstance(file, str | os.PathLike):
        return "-"
    os.stat(path := os.fspath(file))
    return "./-" if path == "-" else path


def _is_restricted(stream: IO[bytes]) -> bool:
    """Whether `stream` reads a regular file that some user may be unable to read."""
    try:
        mode = os.fstat(stream.fileno()).st_mode
    except (AttributeError, OSError):
        return False
    if not stat.S_ISREG(mode):
        return False
    with contextlib.suppress(OSError):
        if os.getxattr(stream.fileno(), "system.posix_acl_access"):
            return True
    return mode & 0o044 != 0o044


def _run(arguments: list[str], stream: IO[bytes] | None) -> tuple[int, list[str]]:
    """The command's exit status, and the lines that it has to say."""
    with subprocess.Popen(
        [_command.path(), "import", *arguments],
        stdin=None if stream is None else subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as child:
        try:
            if stream is not None and child.stdin:
                with contextlib.suppress(BrokenPipeError):
                    shutil.copyfileobj(stream, child.stdin)
            said = child.communicate()[1]
        except BaseException:
            # Before its input is closed, or it would take a part of the file for the whole.
            child.terminate()
            child.wait()
            raise
    return child.returncode, said.decode(errors="backslashreplace").split("\n")


def import_vocabulary(
    name: Path,
    *files: Path | IO[bytes],
    format: Format = "auto",
    repeats: Repeats = "error",
    skip_lines: int = 0,
    vectors: bool = True,
    raw: bool = False,
    offset: int = 0,
    field: str | int | None = None,
    column: str | None = None,
    row_column: str | None = None,
    field_column: str | None = None,
    delimiter: str | None = None,
    quotes: bool = True,
    replace: bool = False,
    seal: bool = False,
    **settings: Any,
) -> Map:
    """Give keys the rows that a vocabulary file has for them, as `rowmap import` does.

    A file is a path, or an object such as `gzip.open` gives. Several are the map's fields in order.
    If there is no such map, it is made, with string keys and any `settings` that `create` takes.
    Either every key goes in, or VocabularyError is raised and none does. Notes become warnings.
    """
    if not files:
        raise TypeError("import_vocabulary() needs a file")
    if unknown := settings.keys() - _SETTINGS.keys():
        raise TypeError(f"import_vocabulary() got an unexpected keyword argument {min(unknown)!r}")
    # The command takes no 0 for "the default", and its keys are strings unless it is told.
    options = {k: v for k, v in settings.items() if k == "keys" or v != _SETTINGS[k]}
    options.update(format=format, repeats=repeats, skip_lines=skip_lines, vectors=vectors, raw=raw)
    options.update(offset=offset, field=field, replace=replace, seal=seal, quotes=quotes)
    options.update(column=column, row_column=row_column, field_column=field_column)
    options.update(delimiter=delimiter)
    streams = [file for file in files if not isinstance(file, str | os.PathLike)]
    if len(streams) > 1 or not all(hasattr(stream, "read") for stream in streams):
        raise TypeError("give paths, and at most one file that is open for reading bytes")
    # The command gets a stream through a pipe, and cannot see the permissions of its file.
    if replace and any(map(_is_restricted, streams)):
        options.setdefault("mode", 0o600)
    arguments = [*_flags(options), "--", os.fspath(name), *map(_operand, files)]
    status, said = _run(arguments, streams[0] if streams else None)
    messages = [_in_python(line) for line in said if line.startswith("rowmap: ")]
    if status < 0:
        raise ChildProcessError(f"the import was ended by signal {-status}")
    if status:
        raise VocabularyError("\n".join(messages or said))
    for message in messages:
        warnings.warn(message.replace("note: ", "", 1), stacklevel=2)
    return open(name)

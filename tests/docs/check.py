#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""usage: check.py [--guest | --frames | --gpu | --torch] [PAGE...]. Runs examples, checks links.

A page's blocks run in order, in an empty folder with a $ROWMAP_DIR of its own.

    sh        must succeed
    console   lines after "$ " must succeed and print the other lines, where "..." is any text
    python    shares its variables with the page's other blocks; print(...)  # OUTPUT is compared
    c         is a whole program; printf(...); /* OUTPUT */ is compared

Each localhost:PORT is moved to a free port, where a Redis is started if it follows "redis://".
One of these comments, on the line above a block, changes where it runs:

    <!-- example: not run, because REASON -->
    <!-- example: needs the module -->     only with --guest, which runs no other block
    <!-- example: needs frame libraries -->  only with --frames, likewise
    <!-- example: needs a GPU -->          only with --gpu, which runs the unmarked blocks too
    <!-- example: needs PyTorch 2.4 -->    only with --torch, which runs no other block
    <!-- example: needs FILE -->           a file of $ROWMAP_DATA. ", and FILE" may follow a place
"""

import contextlib
import io
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

TOP = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("ROWMAP_DATA", TOP.parent / "shared/data"))
PAGE_LIMIT = 600  # seconds; it only ends a page that has already failed
NOT_CODE = {"", "ini", "text"}
MARK = "<!-- example:"
PLACES = {
    "--guest": "needs the module",
    "--frames": "needs frame libraries",
    "--gpu": "needs a GPU",
    "--torch": "needs PyTorch 2.4",
}
FENCE = re.compile(rf"(?:^ *{MARK} (.*) -->\n)?^( *)```(.*)\n((?:.*\n)*?)\2```$", re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)
FOLDERS = "docs|include|kmod|lib|tests|tools"
PATH = re.compile(rf"(?<![\w/.$-])(?:\./)?((?:{FOLDERS})/(?:[\w./*@-]|\[\w+\])*)")
# Made by the build, or standing for a name of the reader's.
NOT_IN_THE_TREE = re.compile(r"^kmod/for-|\b(NAME|FOLDER)\b")


class Failure(Exception):
    pass


class Block(NamedTuple):
    line: int
    mark: str
    language: str
    code: str
    data: str


def blocks(text):
    for found in FENCE.finditer(text):
        mark, indent, language, code = found.groups("")
        line = text.count("\n", 0, found.start(3)) + 1
        needs = re.fullmatch(r"needs (\S+)|(needs .+), and (\S+)", mark)
        mark, data = (needs[2] or "", needs[1] or needs[3]) if needs else (mark, "")
        yield Block(line, mark, language, re.sub(f"(?m)^{indent}", "", code), data)


def report(name, problem="", skip=""):
    print(f"{'not ok' if problem else 'ok'} - {name}{skip and ' # SKIP ' + skip}")
    print("".join(f"# {line}\n" for line in problem.splitlines()), end="", flush=True)
    return not problem


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def flaws(page):
    text = page.read_text()
    prose = FENCE.sub("", text)
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"the link to {link} leads nowhere"
    for path in sorted({path.rstrip("./") for path in PATH.findall(text)}):
        # A test program is named without its source's suffix.
        if not (NOT_IN_THE_TREE.search(path) or [*TOP.glob(path), *TOP.glob(f"{path}.c")]):
            yield f"there is no {path}"
    if MARK in re.sub(r"`.*?`", "", prose):
        yield "an example's mark is not on the line above a block"
    for line, mark, language, *_ in blocks(text):
        if not (mark in PLACES.values() or re.fullmatch(r"|not run, because .+", mark)):
            yield f"line {line}: unknown mark: {mark}"
        if language not in RUNNERS.keys() | NOT_CODE:
            yield f"line {line}: unknown language: {language}"


def execute(*command):
    """Through a file, since what an example leaves in the background would hold a pipe open."""
    with tempfile.TemporaryFile("a+") as log:
        status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        log.seek(0)
        printed = log.read()
    if status:
        raise Failure(f"exit status {status}, after:\n{printed}")
    return printed


def compare(printed, shown):
    def spaced(text):
        return re.sub(r"[ \t]+", " ", text).strip("\n")

    pattern = ".*".join(map(re.escape, spaced(shown).split("...")))
    if not re.fullmatch(pattern, spaced(printed), re.DOTALL):
        raise Failure(f"the page shows:\n{shown.rstrip()}\nbut it printed:\n{printed}")


def run_sh(code, session):
    return execute("bash", "-euo", "pipefail", "-c", f"sudo() {{ {session.sudo}; }}\n{code}")


def run_console(code, session):
    compare(run_sh("".join(COMMAND.findall(code)), session), COMMAND.sub("", code))


def run_python(code, session):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, session.variables)
    compare(printed.getvalue(), "\n".join(re.findall(r"print\(.*\)  # (.*)", code)))


def run_c(code, _session):
    build = Path(os.environ["top_builddir"])  # noqa: SIM112
    Path("example.c").write_text(code)
    compiler = [*shlex.split(os.environ.get("CC", "cc")), "-Wall", "-Wextra", "-Werror"]
    files = [f"-I{TOP}/include", "-o", "example", "example.c", build / "lib/librowmap.la"]
    execute(build / "libtool", "--tag=CC", "--mode=link", *compiler, *files)
    compare(execute("./example"), "\n".join(re.findall(r"printf\(.*\); /\* (.*) \*/", code)))


RUNNERS = {"sh": run_sh, "console": run_console, "python": run_python, "c": run_c}


class Session:
    """What the blocks of one page share."""

    def __init__(self, guest):
        self.variables, self.ports = {"__name__": "__main__"}, {}
        self.sudo = '"$@"' if guest else "echo 'a block with sudo needs a mark'; exit 1"

    def move_port(self, address):
        scheme, port = address.groups("")
        if port not in self.ports:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.ports[port] = probe.getsockname()[1]
            if scheme:
                start_redis(self.ports[port])
        return f"{scheme}127.0.0.1:{self.ports[port]}"

    def run(self, block):
        if re.search(r"://(?!localhost:\d)", block.code):
            raise Failure("an example that runs may name no address but localhost:PORT")
        code = re.sub(r"(redis://)?localhost:(\d+)", self.move_port, block.code)
        RUNNERS[block.language](code, self)


def start_redis(port):
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while server.poll() is None:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    raise Failure("Redis did not start")


def run_blocks(name, chosen, guest):
    """Stops at the first failure, since later blocks build on earlier ones."""
    session = Session(guest)
    for block in chosen:
        title = f"{name}:{block.line}"
        if file := block.data:
            if not (DATA / file).exists():
                report(title, skip=f"no {file} in the data folder, $ROWMAP_DATA")
                continue
            if not Path(file).exists():
                Path(file).symlink_to(DATA / file)
        try:
            session.run(block)
        except Failure as failure:
            return report(title, str(failure))
        except (Exception, SystemExit):
            return report(title, traceback.format_exc())
        report(title)
    return True


def furnish(folder, top):
    """Of the checkout only the example programs, so that no block can start a build."""
    os.chdir(folder)
    links = {"tools/examples": top / "tools/examples", ".bin/python3": sys.executable}
    for link, target in links.items():
        Path(link).parent.mkdir()
        Path(link).symlink_to(target)
    os.environ.update(PATH=f"{folder}/.bin:{os.environ['PATH']}", no_proxy="*", LC_ALL="C.UTF-8")


def run_page(name, chosen, guest, top):
    """In a process group of its own, which is how the page's servers are stopped."""
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory(dir="/dev/shm") as maps,
    ):
        if not (child := os.fork()):
            os.setpgid(0, 0)
            signal.alarm(PAGE_LIMIT)
            furnish(folder, top)
            # In a guest, where a map goes by default is part of the example.
            if not guest:
                os.environ["ROWMAP_DIR"] = maps
            os._exit(not run_blocks(name, chosen, guest))
        try:
            end = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        finally:
            os.killpg(child, signal.SIGKILL)
            os.waitpid(child, 0)
    if end.si_code != os.CLD_EXITED:
        report(name, signal.strsignal(end.si_status))
    return not end.si_status


def main(arguments, top=TOP):
    """`top` has the pages and the example programs. Only this tree's links are checked."""
    place = PLACES.get(arguments[0]) if arguments else None
    guest = place == PLACES["--guest"]
    marks = {place, ""} if place == PLACES["--gpu"] else {place}
    pages = [Path(name).resolve() for name in arguments[bool(place) :]]
    verdicts = []
    for page in pages or [top / "README.md", *sorted(top.glob("docs/*.md"))]:
        name = os.path.relpath(page, top)
        if not place and top == TOP:
            verdicts.append(report(f"{name}: links, paths and marks", "\n".join(flaws(page))))
        chosen = [
            block
            for block in blocks(page.read_text())
            if block.language in RUNNERS
            and not block.mark.startswith("not run")
            and (block.mark in marks if place else block.mark not in PLACES.values())
        ]
        if chosen:
            verdicts.append(run_page(name, chosen, guest, top))
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

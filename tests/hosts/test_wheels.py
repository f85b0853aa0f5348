# SPDX-License-Identifier: MIT
"""The manylinux wheels. tests/hosts/run builds them, and installs one in $ENVIRONMENT."""

import os
import re
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
from servers import Fleet, certificates, current, eventually

import rowmap

ENVIRONMENT = Path(os.environ["ENVIRONMENT"])
PYTHON, COMMAND = ENVIRONMENT / "bin/python", ENVIRONMENT / "bin/rowmap"
(SITE,) = ENVIRONMENT.glob("lib/python*/site-packages")
TOOLS = PYTHON.resolve().parents[1]
GLIBC = {"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "ld-linux-x86-64.so.2"}

README = """
import sys
sys.path.append(sys.argv[1] + "/tests/docs")
import check
blocks = check.blocks((check.TOP / "README.md").read_text())
chosen = [block for block in blocks if not block.mark and block.language != "c"]
assert {block.language for block in chosen} == {"console", "python"}
sys.exit(not check.run_page("README.md", chosen, False, check.TOP))
"""


@pytest.fixture(autouse=True)
def only_the_wheel(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{ENVIRONMENT}/bin:/usr/bin:/bin")
    for name in "PYTHONPATH", "SSL_CERT_FILE", "SSL_CERT_DIR":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["cp311-abi3", "cp3*t"])
def wheel(request):
    (path,) = Path(os.environ["WHEELS"]).glob(f"rowmap-*-{request.param}-manylinux_2_28_x86_64.whl")
    return path


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def test_the_readme_runs(top):
    assert output(PYTHON, "-c", "import rowmap; print(rowmap.__file__)").startswith(str(SITE))
    assert output(PYTHON, "-c", README, top).count("ok - README.md:") >= 2


def test_auditwheel_agrees_with_the_name(wheel):
    verdict = " ".join(output(TOOLS / "bin/auditwheel", "show", wheel).split())
    assert int(re.search(r'consistent with .* tag: "manylinux_2_(\d+)_x86_64"', verdict)[1]) <= 28


def test_nothing_is_needed_but_glibc_2_28(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    bundled = list(tmp_path.glob("rowmap.libs/*"))
    (extension,) = tmp_path.glob("rowmap/_native*.so")
    for file in extension, tmp_path / "rowmap/rowmap", *bundled:
        described = output("readelf", "--dynamic", "--version-info", file)
        assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", described))) <= 28, file
        needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", described))
        assert needed <= GLIBC | {library.name for library in bundled}, file
        assert bytes(TOOLS / "ssl") not in file.read_bytes()


def test_it_runs_on_glibc_2_28():
    folder = TOOLS / "x86_64-conda-linux-gnu/sysroot/lib64"
    old = [folder / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", folder]
    output(*old, SITE / "rowmap/rowmap", "create", "m")
    assert output(*old, SITE / "rowmap/rowmap", "assign", "m", input="7\n9\n") == "0\n1\n"
    code = """
import os, rowmap
print(os.confstr("CS_GNU_LIBC_VERSION"), rowmap.open("m").assign([9, 8]))
print(rowmap.open("m").lookup(range(100_000), threads=2).max())
"""
    assert output(*old, PYTHON, "-c", code) == "glibc 2.28 [1 2]\n2\n"


def test_each_library_comes_with_its_licence(wheel):
    files = zipfile.ZipFile(wheel)
    licences = {
        Path(file.filename).name: file.file_size
        for file in files.infolist()
        if "dist-info/" in file.filename
    }
    bundled = re.findall(r"rowmap\.libs/lib(\w+)", " ".join(files.namelist()))
    assert len(bundled) >= 5 and licences["LICENSE.txt"] > 1000
    for library in *bundled, "uring", "xxhash":
        project = {"ssl": "openssl", "crypto": "openssl"}.get(library, library)
        assert any(project in name and size > 1000 for name, size in licences.items()), library


def test_the_command_behaves_as_if_started_directly():
    rowmap.create("m").assign(range(200_000))
    with subprocess.Popen([COMMAND, "export", "m"], stdout=-1, stderr=-1) as export:
        export.stdout.close()
        assert export.wait() == -signal.SIGPIPE and not export.stderr.read()
    assert subprocess.run([COMMAND, "stat", "absent"], capture_output=True).returncode == 1
    timed = subprocess.run([PYTHON, "-Ximporttime", COMMAND, "list"], capture_output=True)
    assert b"_rowmap_launcher" in timed.stderr and b"numpy" not in timed.stderr


@pytest.mark.parametrize("store", ["ssl/certs/ca-certificates.crt", "pki/tls/certs/ca-bundle.crt"])
def test_tls_trusts_the_systems_authorities_and_no_other(store, tmp_path):
    """Each follower has an /etc of its own, laid out as Debian's or as RHEL's."""
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this user may not make a mount namespace")

    def follow(name, authority):
        (tmp_path / name / store).parent.mkdir(parents=True)
        shutil.copy(certificates()[authority], tmp_path / name / store)
        options = fleet.access("follower")
        del options[(at := options.index("--tls-ca")) : at + 2]
        private = ["unshare", "-rm", "sh", "-c", 'mount -n --bind "$0" /etc && exec "$@"', name]
        fleet.start(name, *private, COMMAND, "follow", name, fleet.url, *options)

    leader = rowmap.create("leader")
    leader.assign([7, 9])
    with Fleet(tmp_path, "managed-redis") as fleet:
        fleet.serve()
        fleet.publish()
        follow("trusting", "ca.pem")
        follow("doubting", "stranger.pem")
        assert current("trusting", leader).lookup([9]) == [1]
        eventually(lambda: "certificate" in fleet.log("doubting"))
        assert "doubting" not in rowmap.list_maps()

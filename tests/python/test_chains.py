# SPDX-License-Identifier: MIT
"""A delta never overwrites a file that it depends on."""

import os
from pathlib import Path

import pytest

import rowmap


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A map with the chain base, delta1, delta2 in the working directory."""
    monkeypatch.chdir(tmp_path)
    table = rowmap.create("table")
    for key, (file, since) in enumerate([("base", None), ("delta1", "base"), ("delta2", "delta1")]):
        table.assign([key])
        table.save(file, since)
    table.assign([3])
    return table


def assert_refused(table, file, since):
    contents = Path(file).read_bytes()
    with pytest.raises(FileExistsError, match="the delta would replace"):
        table.save(file, since)
    assert Path(file).read_bytes() == contents


@pytest.mark.parametrize("make_alias", [os.link, os.symlink, os.rename])
def test_since_is_protected_under_any_name(table, make_alias):
    since = rowmap.inspect("base")
    make_alias("base", "alias")
    assert_refused(table, "alias", since)


@pytest.mark.parametrize("file", ["base", "delta1", "delta2"])
def test_the_chain_is_protected_for_every_form_of_since(table, cli, file):
    info = rowmap.inspect("delta2")
    with open("delta2", "rb") as opened:
        for since in ("delta2", opened.fileno(), info, {k: info[k] for k in ("uuid", "sequence")}):
            assert_refused(table, file, since)
    assert "would replace" in cli("save", "table", file, "--since", "delta2", status=1)


@pytest.mark.parametrize("open_mode", ["r+b", "ab"])
def test_a_descriptor_of_the_base_is_refused(table, open_mode):
    with open("base", open_mode) as opened, pytest.raises(FileExistsError):
        table.save(opened.fileno(), "delta2")
    assert len(rowmap.load("copy", "base")) == 1


def test_the_base_is_protected_when_the_deltas_are_elsewhere(table):
    since = rowmap.inspect("delta2")
    os.remove("delta1")
    os.remove("delta2")
    assert_refused(table, "base", since)


def test_the_chain_continues_through_a_loaded_map(table):
    loaded = rowmap.load("loaded", "base")
    for file, since in ("own1", "base"), ("own2", "own1"):
        loaded.assign([len(loaded) + 100])
        loaded.save(file, since)
    assert_refused(loaded, "base", "own2")
    os.remove("own1")
    assert_refused(loaded, "base", "own2")


def test_files_outside_the_chain_are_replaced(table):
    table.save("delta2", since="delta1")
    table.save("base")
    table.assign([4])
    table.save("delta1", since="base")
    table.assign([5])
    table.save("delta2", since="delta1")
    copy = rowmap.load("copy", "base")
    copy.apply("delta1")
    copy.apply("delta2")
    assert copy.fingerprint == table.fingerprint

# SPDX-License-Identifier: MIT
"""rowmap.torch.Lookup, on every PyTorch from 1.13 on."""

import copy
import errno
import io
import pickle
from unittest import mock

import pytest
import torch

import rowmap
import rowmap.torch
from rowmap.torch import Lookup

IS_OLD = torch.torch_version.TorchVersion(torch.__version__) < (2, 4)


def net(m, **options):
    return torch.nn.Sequential(Lookup(m, assign=True, **options), torch.nn.Embedding(8, 2))


@pytest.mark.parametrize(
    "keys, records, rows",
    [
        ("int", list(torch.tensor([50, 60, 50])), [[0, 1], [0]]),
        ("int", list(torch.tensor([[5, 6], [7, 5], [6, 8]])), [[[0, 1], [2, 0]], [[1, 3]]]),
        ("int", [2**64 - 1, 2**53 + 1, 2**53], [[0, 1], [2]]),
        ("string", ["Oslo", "a long name", "Oslo"], [[0, 1], [0]]),
    ],
)
def test_it_collates(keys, records, rows):
    collate = Lookup(rowmap.temporary(keys=keys), assign=True)
    batches = list(torch.utils.data.DataLoader(records, batch_size=2, collate_fn=collate))
    assert [batch.tolist() for batch in batches] == rows and batches[0].dtype == torch.int64


@pytest.mark.parametrize("form", [torch.tensor, list])
def test_a_full_map(form):
    with pytest.warns(RuntimeWarning, match="is full"):
        by_module = Lookup(rowmap.temporary(max_rows=3, reserved_rows=1), assign=True, unknown=0)
        by_map = Lookup(rowmap.temporary(max_rows=3, unknown=0), assign=True)
        for module in (by_module, by_map):
            assert module(form([9, 8, 7, 9])).tolist() == [1, 2, 0, 1]
    with pytest.raises(rowmap.MapFull) as full:
        Lookup(rowmap.temporary(max_rows=1), assign=True)(form([9, 8]))
    assert full.value.rows.tolist() == [0, -1]


def test_no_id_takes_the_row_for_unknown_ids():
    m = rowmap.temporary()
    with pytest.raises(ValueError, match="share row 0 .* the next new id"):
        Lookup(m, assign=True, unknown=0)
    module = Lookup(m, assign=True, unknown=2)
    assert module(torch.tensor([5, 6])).tolist() == [0, 1]
    with pytest.raises(ValueError, match="share row 2 .* key 7"):
        module(torch.tensor([7]))
    assert module.eval()(torch.tensor([7])).tolist() == [2] and 7 not in m
    with pytest.warns(UserWarning, match="share row 1 .* key 6"):
        Lookup(m, assign=True, unknown=1)


def test_its_attributes_may_be_changed():
    first, second = rowmap.temporary(fields=["a", "b"]), rowmap.temporary(fields=["a", "b"])
    first.assign([[5, 6]]), second.assign([[6, 5]])
    module = Lookup(first, unknown=9)
    assert module(torch.tensor([[5, 5]])).tolist() == [[0, 9]]
    module.map, module.fields, module.unknown = second, "b", 7
    assert module(torch.tensor([5, 6])).tolist() == [1, 7] and module.map is second
    module.unknown = None
    with pytest.raises(KeyError, match="id 6 has no row"):
        module(torch.tensor([5, 6]))


def test_a_checkpoint_fills_a_map_or_is_refused():
    trained, empty, other = (net(rowmap.temporary()) for _ in range(3))
    ids = torch.tensor([5, 6])
    wanted, file = trained(ids), io.BytesIO()
    torch.save(trained.state_dict(), file)
    state = torch.load(io.BytesIO(file.getvalue()))
    empty.load_state_dict(state)
    assert torch.equal(empty.eval()(ids), wanted)
    other(ids.flip(0))
    with pytest.raises(RuntimeError, match="key 6 has the row 0 in the map, but 1 in the check"):
        other.load_state_dict(state)


def test_a_user_who_may_only_read_the_map_still_gets_a_checkpoint(monkeypatch):
    m, other = (rowmap.temporary(fields=fields) for fields in (["a", "b"], 2))
    m.set_unknown(0, "b"), m.assign([[5, 2**60]])
    monkeypatch.setattr(m, "save", mock.Mock(side_effect=PermissionError))
    with pytest.warns(UserWarning, match="may not write"):
        Lookup(other).load_state_dict(Lookup(m).state_dict())
    assert other.lookup([2**60, 404], "b").tolist() == [2, 0]


def test_a_checkpoint_without_a_vocabulary_loads_with_a_warning():
    m = rowmap.create("m", reserved_rows=1)
    m.assign([5])
    module = net(m, unknown=0)
    with pytest.warns(UserWarning, match="no vocabulary"):
        module.load_state_dict({"1.weight": torch.ones(8, 2)})
    assert module[1].weight.sum() == 16


def test_a_pickle_needs_its_vocabulary_back(tmp_path):
    m = rowmap.create("m")
    m.assign([4, 9]), m.save(tmp_path / "m.rms"), m.set_timeout(3)
    module, ids = Lookup(m), torch.tensor([9])
    pickled = pickle.dumps(module)
    rowmap.destroy("m")
    assert copy.deepcopy(module).map is m
    with pytest.raises(FileNotFoundError, match="load its snapshot"):
        pickle.loads(pickled)
    back = rowmap.load("m", tmp_path / "m.rms")
    for _ in range(2):
        assert pickle.loads(pickled)(ids).tolist() == [1]
        back.assign([11])
    assert pickle.loads(pickled).map._timeout == 3
    back.erase([4])
    with pytest.raises(OSError, match="another vocabulary") as refusal:
        pickle.loads(pickled)
    assert refusal.value.errno == errno.ESTALE


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_a_trace_is_right_or_refused():
    m = rowmap.create("m")
    m.assign([5, 6, 7, 8])
    if IS_OLD:
        with pytest.raises(RuntimeError, match="the example's rows"):
            torch.jit.trace(Lookup(m), torch.tensor([5, 6]))
    else:
        traced = torch.jit.trace(Lookup(m), torch.tensor([5, 6]))
        assert traced(torch.tensor([[8, 7, 5]])).tolist() == [[3, 2, 0]]


@pytest.mark.skipif(not IS_OLD, reason="this PyTorch is new enough")
def test_the_embeddings_say_what_they_need():
    with pytest.raises(ImportError, match="needs PyTorch 2.4 or later"):
        from rowmap.torch import EmbeddingBag  # noqa: F401

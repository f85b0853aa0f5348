# SPDX-License-Identifier: MIT
"""state_dict, pickles, copies and snapshots."""

import copy
import pickle

import pytest
import safetensors.torch
import torch
from torch import nn, tensor
from torch.testing import assert_close

import rowmap
from rowmap.torch import Embedding, EmbeddingBag, Lookup

HOMES = {"parameter": {}, "map": dict(dim=3, init_scale=1, optimizer="adam")}
BIG = 2**62


@pytest.fixture(params=HOMES)
def home(request):
    return HOMES[request.param]


def model(name=None, **options):
    options = dict(max_rows=40, fields=["user", "ad"], unknown=0) | options
    m = rowmap.create(name, **options) if name else rowmap.temporary(**options)
    return nn.Sequential(EmbeddingBag(m, 3), nn.Linear(3, 1))


def batch(step, ids=15):
    return torch.randint(ids, (6, 2), generator=torch.Generator().manual_seed(step)) + BIG


def train(net, optimizer, steps, ids=15):
    losses = []
    for step in steps:
        optimizer.zero_grad()
        loss = (net(batch(step, ids)) - 1).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def trained(name=None, **options):
    net = model(name, **options)
    train(net, torch.optim.Adam(net.parameters(), 0.1), range(3))
    return net.eval()


def through_torch(state, path):
    torch.save(state, path)
    return torch.load(path, weights_only=True)


def through_safetensors(state, path):
    safetensors.torch.save_file(state, path)
    return safetensors.torch.load_file(path)


@pytest.mark.parametrize("through", [through_torch, through_safetensors])
@pytest.mark.parametrize("evict", [None, "lru", "lfu"])
def test_a_resumed_run_has_the_same_losses(home, through, evict, tmp_path):
    ids = 90 if evict else 15
    first, second = (model(evict=evict, **home) for _ in range(2))
    optimizers = [torch.optim.Adam(net.parameters(), 0.1) for net in (first, second)]
    train(first, optimizers[0], range(10), ids)
    first(batch(99, ids))  # so that renewed rows await the optimizer
    second.load_state_dict(through(first.state_dict(), tmp_path / "model"))
    optimizers[1].load_state_dict(through_torch(optimizers[0].state_dict(), tmp_path / "adam"))
    assert second[0].map.keys_at(range(40)) == first[0].map.keys_at(range(40))
    wanted = train(first, optimizers[0], range(10, 25), ids)
    assert train(second, optimizers[1], range(10, 25), ids) == wanted


def test_an_empty_map_gets_names_and_rows_for_unknown_ids(home):
    source, net = trained(evict="lru", **home), model(fields=2, unknown=None, **home).eval()
    net.load_state_dict(source.state_dict())
    assert net[0].map.field(1) == ("ad", range(1))
    assert_close(net(batch(7)), source(batch(7)))


def test_going_back_and_forth_between_checkpoints(home):
    net, follower = trained(**home), model(**home).eval()
    early, wanted = copy.deepcopy(net.state_dict()), net(batch(0))
    follower.load_state_dict(early)
    size = len(net[0].map)
    train(net.train(), torch.optim.SGD(net.parameters(), 0.1), range(3, 9))
    assert len(net[0].map) > size
    follower.load_state_dict(net.state_dict())
    assert_close(follower(batch(8)), net.eval()(batch(8)))
    net.load_state_dict(early)
    assert_close(net(batch(0)), wanted)


@pytest.mark.parametrize(
    "keys, cause",
    [
        ([BIG + 1, BIG], f"key {BIG + 1} of field ad has the row 1 in the map, but 2 in the check"),
        ([7], f"key 7 of field ad has the row 1 in the map, but .* row has key {BIG} of field ad"),
    ],
)
def test_a_map_that_disagrees_is_refused_and_left_alone(home, keys, cause):
    source, net = model(**home), model(**home)
    source[0].map.assign([BIG, BIG + 1], "ad"), net[0].map.assign(keys, "ad")
    ids, before = tensor([[0, keys[0]]]), net[0].map.fingerprint
    wanted = net[0].eval()(ids)
    for strict in (True, False):
        with pytest.raises(RuntimeError, match=cause):
            net.load_state_dict(source.state_dict(), strict=strict)
    assert net[0].map.fingerprint == before and torch.equal(net[0](ids), wanted)


@pytest.mark.parametrize(
    "options, cause",
    [
        (dict(fields=["ad", "user"]), "name 'user' for field 0, but the map has 'ad'"),
        (dict(unknown=1), "rows for unknown ids"),
        (dict(fields=3), "in 2 fields"),
        (dict(keys="hex"), "int keys"),
        (dict(max_rows=5), r"shape \(40, 3\)|needs \d+ rows"),
    ],
)
def test_a_map_of_another_kind_is_refused(home, options, cause):
    net = model(**options, **home)
    with pytest.raises(RuntimeError, match=cause):
        net.load_state_dict(trained(**home).state_dict())
    assert not len(net[0].map)


def test_damaged_and_incomplete_checkpoints(home):
    state, net = trained(**home).state_dict(), model(**home)
    snapshot = state.pop("0.vocabulary")
    with pytest.raises(RuntimeError, match='Missing key.*"0.vocabulary"'):
        net.load_state_dict(state)
    flipped = snapshot.clone()
    flipped[200] ^= 1
    for bad, cause in ((snapshot.half(), "bytes"), (snapshot[:-9], "trunc"), (flipped, "alter")):
        with pytest.raises(RuntimeError, match=cause):
            net.load_state_dict(state | {"0.vocabulary": bad})
    assert not len(net[0].map)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_server_loads_the_snapshot_and_then_the_checkpoint(home, dtype, tmp_path):
    source, other = trained(**home), trained(**home)
    source[0].save_snapshot(tmp_path / "s")
    m = rowmap.load("served", tmp_path / "s", seal=True, writable=False, dtype=dtype)
    net = nn.Sequential(EmbeddingBag(m, 3), nn.Linear(3, 1)).eval()
    net.load_state_dict(source.state_dict())
    close = dict(atol=0.02, rtol=0) if dtype == "int8" else {}
    assert_close(net(batch(7)), source(batch(7)), **close)
    with pytest.raises(RuntimeError, match="key .* has another vector"):
        net.load_state_dict(other.state_dict())
    source.train()(batch(50))
    with pytest.raises(RuntimeError, match="lacks key .* cannot be written"):
        net.load_state_dict(source.state_dict())


def test_a_parameters_checkpoint_fills_a_maps_vectors_but_for_stale_ids():
    source, net = trained(grace=0), model(**HOMES["map"]).eval()
    m = source[0].map
    m.erase(batch(0)[0, :1].numpy(), "user"), m.assign([77], "user")
    ids = torch.cat([batch(1), tensor([[77, 0]])])
    net.load_state_dict(source.state_dict())
    assert_close(net(ids), source(ids))
    assert not net[0].map.gather([77], fields="user").any()
    with pytest.raises(RuntimeError, match="vectors of dim 3, but the map has dim 0"):
        source.load_state_dict(net.state_dict())


def test_modules_that_share_a_map_save_it_once(tmp_path):
    def pair():
        m = rowmap.temporary(max_rows=9)
        return nn.ModuleList([Embedding(m, 2), Embedding(m, 3), Lookup(m)])

    source, net = pair(), pair()
    source[0](tensor([5, 6]))
    state = through_safetensors(source.state_dict(), tmp_path / "s")
    assert [state[f"{n}.vocabulary"].numel() > 2 for n in range(3)] == [True, False, False]
    with pytest.raises(RuntimeError, match="shared its map"):
        net[2].load_state_dict({"vocabulary": state["2.vocabulary"]})
    net.load_state_dict(state)
    assert_close(net[1].eval()(tensor([6])), source[1](tensor([6])))


def test_a_model_made_on_the_meta_device():
    source = trained()
    with torch.device("meta"):
        net = model()
    net.load_state_dict(source.state_dict(), assign=True)
    assert_close(net.eval()(batch(7)), source(batch(7)))


def test_a_pickle_after_a_reboot(home, tmp_path):
    net = trained("m", **home)
    net[0].map.save(tmp_path / "m.rms")
    torch.save(net, tmp_path / "net")
    expected_output = net(batch(7))
    expected_losses = train(net.train(), torch.optim.SGD(net.parameters(), 0.1), [7, 8])
    rowmap.destroy("m")
    other = model("m", **home)
    other(batch(5))
    with pytest.raises(OSError, match="another vocabulary"):
        torch.load(tmp_path / "net", weights_only=False)
    rowmap.load("m", tmp_path / "m.rms", replace=True)
    back = torch.load(tmp_path / "net", weights_only=False)
    assert_close(back(batch(7)), expected_output)
    losses = train(back.train(), torch.optim.SGD(back.parameters(), 0.1), [7, 8])
    assert losses == expected_losses


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_has_its_own_parameter_and_the_same_map(clone):
    module = Embedding(rowmap.temporary(max_rows=1, evict="lru"), 3)
    old = module(tensor([5])).detach()
    twin = clone(module)
    assert not torch.equal(twin(tensor([6])), old) and 6 in module.map
    assert torch.equal(module.weight, old) and not module.eval()(tensor([6])).any()


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.long)])
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:This DataLoader")
def test_dataloader_workers(home, method):
    net = trained(**home).requires_grad_(False)
    batches = [batch(step) for step in range(4)]
    loader = torch.utils.data.DataLoader(
        batches, batch_size=None, num_workers=2, collate_fn=net, multiprocessing_context=method
    )
    assert_close(list(loader), [net(ids) for ids in batches])

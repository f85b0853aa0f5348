# SPDX-License-Identifier: MIT
"""Embedding and EmbeddingBag, against their namesakes fed by a dict."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn, tensor
from torch.testing import assert_close

import rowmap
from rowmap.torch import Embedding, EmbeddingBag

ROWS, DIM, RATE, PAD = 60, 5, 0.1, -1
HOMES = ["parameter", "map"]
POOL = tensor([0, -(2**63), 2**63 - 1, -2, *(3**n for n in range(39))])


def build(kind, home, map_options=(), **options):
    """A module, and a matrix that has its weights."""
    vectors = dict(dim=DIM, init_scale=1) if home == "map" else {}
    m = rowmap.temporary(max_rows=ROWS, **vectors, **dict(map_options))
    rates = dict(optimizer="sgd", lr=RATE) if vectors else {}
    module = kind(m, DIM, **rates, **options)
    return module, torch.from_numpy(m.vectors) if vectors else module.weight.data


def some_ids(*shape, padding=False):
    ids = POOL[torch.randint(len(POOL), shape)]
    return ids.masked_fill(torch.rand(shape) < 0.3, PAD) if padding else ids


def step(module, out, gradient):
    module.zero_grad()
    out.backward(gradient)
    if module.weight is not None:
        module.weight.data -= RATE * module.weight.grad.to_dense()


def compare(kind, home, inputs, **options):
    """Two steps. The namesake has one more row, for padding."""
    torch.manual_seed(1)
    module, matrix = build(kind, home, **options)
    padding = "padding_idx" in options
    theirs = getattr(nn, kind.__name__)(
        ROWS + 1, DIM, **options | (dict(padding_idx=ROWS) if padding else {})
    )
    rows = {}
    for _ in range(2):
        ids, *rest = inputs()
        known = len(rows)
        for id in ids.flatten().tolist():
            if id != PAD:
                rows.setdefault(id, len(rows))
        if home == "map":
            module.map.assign(list(rows))
        theirs.weight.data[known : len(rows)] = matrix[known : len(rows)]
        copies = [t if t is None else t.detach().requires_grad_(t.requires_grad) for t in rest]
        got = module(ids, *rest)
        wanted = theirs(ids.clone().apply_(lambda id: rows.get(id, ROWS)), *copies)
        assert_close(got, wanted)
        gradient = torch.randn_like(got)
        step(module, got, gradient), step(theirs, wanted, gradient)
        assert_close(matrix[: len(rows)], theirs.weight.data[: len(rows)])
        if home == "parameter":
            assert module.weight.grad.layout == theirs.weight.grad.layout
            assert_close(module.weight.grad.to_dense(), theirs.weight.grad.to_dense()[:ROWS])
        if rest and rest[-1] is not None and rest[-1].requires_grad:
            assert_close(rest[-1].grad, copies[-1].grad)
    assert len(module.map) == len(rows)
    with torch.no_grad():
        wanted = theirs(ids.clone().apply_(lambda id: rows.get(id, ROWS)), *rest)
        for _ in range(2):  # before and after an audit
            assert_close(module.eval()(ids, *rest), wanted)


@pytest.mark.parametrize("home", HOMES)
@pytest.mark.parametrize("shape", [(0,), (30,), (4, 3, 2)], ids=str)
def test_embedding(home, shape):
    for options in (
        {},
        dict(sparse=True),
        dict(padding_idx=PAD),
        dict(padding_idx=PAD, sparse=True),
        dict(scale_grad_by_freq=True),
        dict(max_norm=1.0, norm_type=1.0),
    ):
        padding = "padding_idx" in options
        compare(Embedding, home, lambda p=padding: [some_ids(*shape, padding=p)], **options)


@pytest.mark.parametrize("home", HOMES)
@pytest.mark.parametrize("form", ["matrix", "column", "starts", "bounds"])
@pytest.mark.parametrize("mode", ["sum", "mean", "max", "weighted", "learned weights"])
def test_embedding_bag(home, form, mode):
    for sparse, padding, max_norm in itertools.product([False, True], [False, True], [None, 1.0]):
        if sparse and mode == "max":
            continue

        def inputs(padding=padding):
            ids = some_ids(*dict(matrix=(6, 4), column=(9, 1)).get(form, (24,)), padding=padding)
            offsets = dict(starts=[0, 0, 1, 9, 9, 20], bounds=[0, 0, 1, 9, 9, 24, 24]).get(form)
            weights = torch.randn(ids.shape, requires_grad=mode == "learned weights")
            return ids, offsets and tensor(offsets), weights if "weight" in mode else None

        options = dict(sparse=sparse, max_norm=max_norm, include_last_offset=form == "bounds")
        options.update(mode="sum" if "weight" in mode else mode)
        compare(EmbeddingBag, home, inputs, **options, **dict(padding_idx=PAD) if padding else {})


@pytest.mark.parametrize("home", HOMES)
def test_a_bag_scales_gradients_by_frequency(home):
    module, matrix = build(EmbeddingBag, home, mode="sum", scale_grad_by_freq=True)
    out = module(tensor([[7, 7], [7, 9]]))
    before = matrix[:2].clone()
    step(module, out, tensor([[1.0], [4.0]]).expand(2, DIM))
    assert_close((before - matrix[:2])[:, 0], RATE * tensor([2.0, 4.0]))


@pytest.mark.parametrize("home", HOMES)
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("unknown", [None, 0])
def test_an_id_with_no_row(home, mode, unknown):
    module, matrix = build(EmbeddingBag, home, dict(admit_after=3, unknown=unknown), mode=mode)
    module.map.assign([7, 7, 7])
    row = module.map[7]
    (module.map.vectors if home == "map" else matrix)[0] = torch.randn(DIM)
    weight = matrix.clone().requires_grad_()
    absent = torch.zeros(DIM) if unknown is None else weight[0]
    reduce = dict(sum=torch.sum, mean=torch.mean, max=torch.amax)[mode]
    wanted = torch.stack([reduce(torch.stack([weight[row], absent]), 0), absent])
    ids, offsets = tensor([7, 8, 9]), tensor([0, 2])
    with torch.no_grad():
        assert_close(module.eval()(ids, offsets), wanted)
    got = module.train()(ids, offsets)
    assert_close(got, wanted)
    step(module, got, torch.ones(2, DIM)), wanted.sum().backward()
    assert_close(matrix, weight - RATE * weight.grad)
    assert len(module.map) == 1


def test_an_absent_id_moves_no_row_of_a_sparse_optimizer():
    module, matrix = build(Embedding, "parameter", sparse=True)
    optimizer = torch.optim.SparseAdam(module.parameters())
    for ids in ([5, 6], [6, 404]):
        before = matrix.clone()
        optimizer.zero_grad()
        module(tensor(ids)).sum().backward()
        optimizer.step()
        module.eval()
    assert (matrix != before).any(1).nonzero().tolist() == [[1]]


@pytest.mark.parametrize("home", HOMES)
def test_only_training_assigns(home):
    module, _ = build(Embedding, home)
    assert not module.eval()(tensor([5])).any() and not len(module.map)
    module.assign = False
    assert not module.train()(tensor([5])).any() and not len(module.map)
    module.assign = True
    assert module(tensor([5], dtype=torch.int32)).all() and module.map[5] == 0


@pytest.mark.parametrize("home", HOMES)
def test_a_full_map_gives_zeros(home):
    module, _ = build(Embedding, home)
    with pytest.warns(RuntimeWarning, match="is full"):
        out = module(torch.arange(ROWS + 2))
    assert out.any(1).tolist() == [True] * ROWS + [False] * 2


@pytest.mark.parametrize("home", HOMES)
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_one_module_serves_every_field(home, mode):
    torch.manual_seed(1)
    names = ["a", "b", "c"]
    module, matrix = build(EmbeddingBag, home, dict(fields=names), mode=mode, padding_idx=PAD)
    m, ids = module.map, POOL[torch.randint(8, (5, 3, 4))]
    ids[0, 1, 2:] = ids[3, 0] = PAD
    got = module(ids)
    rows = torch.stack([tensor(m.find(ids[:, f].numpy(), name)) for f, name in enumerate(names)], 1)
    assert torch.equal(rows < 0, ids == PAD) and len(m) == len(rows.unique()) - 1
    assert m.keys_at([rows[0, 2, 0]]) == [ids[0, 2, 0].item() % 2**64]
    theirs = nn.EmbeddingBag(ROWS + 1, DIM, mode=mode, padding_idx=ROWS)
    theirs.weight.data[:ROWS] = matrix
    rows = rows.masked_fill(rows < 0, ROWS)
    wanted = theirs(rows.view(15, 4))
    assert_close(got, wanted.view(5, 3, DIM))
    real = ids != PAD
    starts = nn.functional.pad(real.sum(2).flatten().cumsum(0), (1, -1))
    ragged = module(ids[real], starts)
    assert_close(ragged, wanted)
    assert_close(module(ids[..., 0]), theirs(rows[..., 0]))
    gradient = torch.randn(15, DIM)
    step(module, ragged, gradient), step(theirs, wanted, gradient)
    assert_close(matrix, theirs.weight.data[:ROWS])


def test_some_fields_and_ids_of_strings():
    m = rowmap.temporary(dim=2, fields=["a", "b", "c"], init_scale=1)
    assert_close(
        Embedding(m, 2, fields=["c", "a"])(tensor([[5, 6]]))[0, 0],
        Embedding(m, 2, fields="c")(tensor(5)),
    )
    assert (m["c", 5], m["a", 6], len(m)) == (0, 1, 2)
    words = rowmap.temporary(dim=2, keys="string", init_scale=1)
    ids = torch.from_numpy(words.ids(["Oslo", "a longer name"]))
    assert (
        Embedding(words, 2, ids=True)(ids).tolist()
        == words.gather(["Oslo", "a longer name"]).tolist()
    )
    with pytest.raises(TypeError, match="ids=True"):
        Embedding(words, 2)(ids)


@pytest.mark.parametrize("home", HOMES)
def test_a_nested_tensor(home):
    module, _ = build(EmbeddingBag, home)
    nested = torch.nested.nested_tensor([tensor([5, 6]), tensor([7])], layout=torch.jagged)
    assert_close(module(nested), module(tensor([5, 6, 7]), tensor([0, 2])))


@pytest.mark.parametrize("home", HOMES)
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_types(home, dtype):
    module, _ = build(EmbeddingBag, home, mode="sum")
    ids, weights = some_ids(3, 2), torch.rand(3, 2)
    wanted = module(ids, None, weights)
    got = module.to(dtype)(ids, None, weights.to(dtype))
    assert_close(got, wanted.to(dtype), atol=0.05, rtol=0.05)
    got.sum().backward()
    assert next(module.parameters()).grad.dtype == dtype


@pytest.mark.parametrize("home", HOMES)
def test_the_result_may_be_changed_in_place(home):
    module, matrix = build(Embedding, home)
    out = module(tensor([5]))
    before = out.detach().clone()
    step(module, out.mul_(3), torch.ones(1, DIM))
    assert_close(matrix[:1], before - 3 * RATE)


def test_second_derivatives():
    module, _ = build(EmbeddingBag, "parameter", dtype=torch.float64)
    ids = some_ids(2, 3)

    def call(weight):
        return torch.func.functional_call(module, {"weight": weight}, ids) ** 2

    assert torch.autograd.gradgradcheck(call, module.weight, fast_mode=True)


def test_the_maps_adam_is_sparse_adam_and_servers_see_each_step():
    m = rowmap.create("m", dim=DIM, init_scale=1, optimizer="adam")
    module, server = EmbeddingBag(m, DIM, lr=0.05), rowmap.open("m", writable=False)
    m.assign(POOL.numpy())
    theirs = nn.EmbeddingBag.from_pretrained(tensor(m.vectors), freeze=False, sparse=True)
    optimizer = torch.optim.SparseAdam(theirs.parameters(), lr=0.05)
    for _ in range(5):
        rows = torch.randint(len(POOL), (8, 3))
        optimizer.zero_grad()
        (module(POOL[rows]).square().sum() + theirs(rows).square().sum()).backward()
        optimizer.step()
        module.lr = optimizer.param_groups[0]["lr"] = module.lr / 2
        assert_close(tensor(server.vectors), theirs.weight.data)


def test_the_maps_adagrad_is_the_default():
    m, twin = (rowmap.temporary(dim=DIM, init_scale=1) for _ in range(2))
    ids, gradient = some_ids(8, 3), torch.randn(8, DIM)
    EmbeddingBag(m, DIM)(ids).backward(gradient)
    twin.assign(ids.numpy())
    twin.adagrad(ids.numpy(), gradient.numpy(), 0.01, mode="mean")
    assert_close(m.vectors, twin.vectors)


def test_the_maps_vectors_learn_only_when_they_should():
    module, matrix = build(Embedding, "map")
    scale, ids = torch.ones(1, requires_grad=True), tensor([5])
    out = module(ids)
    before = matrix.clone()
    torch.autograd.grad((out * scale).sum(), scale)
    (module.eval()(ids) * scale).sum().backward()
    (module.train().requires_grad_(False)(ids) * scale).sum().backward()
    with pytest.raises(ValueError, match="not finite"):
        (module.requires_grad_()(ids) * np.inf).sum().backward()
    assert torch.equal(matrix, before)


def test_pretrained_weights_for_a_sealed_vocabulary():
    m, weights = rowmap.temporary(), torch.randn(2, DIM)
    m.assign([70, 90]), m.seal()
    module = EmbeddingBag.from_pretrained(m, weights, mode="sum")
    assert_close(module(tensor([[90, 5]])), weights[1:])
    assert not module.weight.requires_grad


def test_bad_arguments():
    plain, vectors = rowmap.temporary(max_rows=4), rowmap.create("v", dim=2, fields=2)
    bag, ids, fielded = EmbeddingBag(plain, 2), tensor([5, 6, 7]), EmbeddingBag(vectors, 2)
    for call, kind, cause in (
        (lambda: Embedding(10, 2), TypeError, "must be a rowmap.Map"),
        (lambda: Embedding(rowmap.temporary(), 2), ValueError, "max_rows"),
        (lambda: Embedding(vectors, 3), ValueError, "has dim 2, not 3"),
        (lambda: Embedding(plain, 2, lr=1), ValueError, "use a torch optimizer"),
        (lambda: Embedding(plain, 2, fields="a"), ValueError, "has no fields"),
        (lambda: Embedding(plain, 2, colour=1), TypeError, "colour"),
        (lambda: Embedding(plain, 2, _weight=torch.ones(4, 3)), ValueError, "shape"),
        (lambda: Embedding(vectors, 2, init=print), ValueError, "init_scale"),
        (lambda: Embedding(vectors, 2, optimizer="adam"), ValueError, "only adagrad or sgd"),
        (lambda: Embedding(vectors, 2, betas=(0, 0)), ValueError, "not a setting of adagrad"),
        (lambda: Embedding(vectors, 2, lr=-1), ValueError, "lr must"),
        (lambda: EmbeddingBag(plain, 2, mode="min"), ValueError, "mode is 'min'"),
        (lambda: bag([[5]]), TypeError, "tensor of ids"),
        (lambda: bag(ids[None].float()), TypeError, "float32"),
        (lambda: bag(ids[None].bool()), TypeError, "bool"),
        (lambda: bag(ids), ValueError, "needs offsets"),
        (lambda: bag(ids[None], tensor([0])), ValueError, "one axis"),
        (lambda: bag(ids, tensor([1])), ValueError, "start at 0"),
        (lambda: bag(ids, tensor([0, 2, 1])), ValueError, "never fall"),
        (lambda: bag(ids, tensor([0, 4])), ValueError, "not pass the 3 ids"),
        (lambda: bag(ids, tensor([0.0])), TypeError, "not integers"),
        (lambda: bag(ids, tensor([0]), torch.ones(3)), ValueError, 'need mode="sum"'),
        (lambda: fielded(ids[None]), ValueError, "last axis must be the 2 fields"),
        (lambda: fielded(ids.view(1, 3, 1)), ValueError, "but one must be the 2 fields"),
        (lambda: fielded(ids, tensor([0, 1, 2])), ValueError, "3 bags"),
        (lambda: Embedding(rowmap.open("v", writable=False), 2)(ids[:2]), OSError, r"eval\(\)"),
    ):
        with pytest.raises(kind, match=cause):
            call()
    assert not len(plain) and not len(vectors)
    with pytest.raises(IndexError, match="row 2, but the weights have only 2"):
        Embedding(plain, 2, num_embeddings=2)(ids)

# SPDX-License-Identifier: MIT
""".npy and safetensors files, through the command and through Python alike."""

import json
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import rowmap

# Every type holds these exactly.
MATRIX = np.arange(-6, 6, dtype="f4").reshape(4, 3) / 4
KINDS = {"F32": "<f4", "F16": "<f2", "F64": "<f8"}


def encode(kind, matrix):
    if kind == "BF16":
        return (matrix.view("u4") >> 16).astype("<u2").tobytes()
    return matrix.astype(KINDS.get(kind, "<i4")).tobytes()


def safetensors(tensors, change=lambda header: None):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, (kind, matrix) in tensors.items():
        span = [len(data), len(data := data + encode(kind, matrix))]
        header[name] = {"dtype": kind, "shape": list(matrix.shape), "data_offsets": span}
    change(header)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


@pytest.fixture
def m():
    m = rowmap.create("m", dim=3)
    m.assign([10, 11, 12, 13])
    return m


@pytest.fixture(params=["command", "python"])
def via(request):
    """Either way, a failure is a ValueError or an OSError with the message."""

    def call(verb, m, file, **options):
        if request.param == "python":
            return getattr(m, f"{verb}_vectors")(file, **options)
        flags = [f"--{name}={value}" for name, value in options.items()]
        command = ["rowmap", f"{verb}-vectors", m.name, file, *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode in (0, 1, 2) and bool(done.returncode) == bool(done.stderr)
        if done.returncode:
            raise ValueError(done.stderr)

    return SimpleNamespace(
        read=lambda *args, **options: call("import", *args, **options),
        write=lambda *args, **options: call("export", *args, **options),
    )


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", "F64"])
def test_a_named_tensor_goes_in(m, via, tmp_path, kind):
    file = tmp_path / "model.safetensors"
    file.write_bytes(safetensors({"bias": ("F16", MATRIX[0]), "emb.weight": (kind, MATRIX)}))
    via.read(m, file, tensor="emb.weight")
    assert np.array_equal(m.vectors, MATRIX)
    file.write_bytes(safetensors({"only": (kind, -MATRIX)}))
    via.read(m, file)
    assert np.array_equal(m.vectors, -MATRIX)


def test_each_type_comes_out(m, via, tmp_path):
    m.vectors[:] = MATRIX
    for dtype, kind in {"float32": "F32", "float16": "F16", "bfloat16": "BF16"}.items():
        via.write(m, tmp_path / "out.safetensors", dtype=dtype, tensor='a "b"\\é')
        whole = (tmp_path / "out.safetensors").read_bytes()
        start, data = 8 + int.from_bytes(whole[:8], "little"), encode(kind, MATRIX)
        entry = {"dtype": kind, "shape": [4, 3], "data_offsets": [0, len(data)]}
        assert json.loads(whole[8:start]) == {'a "b"\\é': entry}
        assert whole[start:] == data and start % 8 == 0
    via.write(m, tmp_path / "half.npy", dtype="float16")
    half = np.load(tmp_path / "half.npy")
    assert half.dtype == np.float16 and np.array_equal(half, MATRIX)
    np.save(tmp_path / "half.npy", np.asfortranarray(-half))
    via.read(m, tmp_path / "half.npy")
    assert np.array_equal(m.vectors, -MATRIX)


def test_a_large_file_goes_into_a_narrow_map_whole_or_not_at_all(via, tmp_path):
    m = rowmap.create("m", dim=40, dtype="float16")
    m.assign(np.arange(9000))
    matrix = np.random.default_rng(1).normal(size=(9000, 40)).astype("f4")
    np.save(tmp_path / "bad.npy", np.vstack([matrix[:-1], [[1e6] * 40]]))
    with pytest.raises(ValueError, match="row 8999 .* float16 cannot hold"):
        via.read(m, tmp_path / "bad.npy")
    assert not m.vectors.any()
    np.save(tmp_path / "in.npy", matrix)
    via.read(m, tmp_path / "in.npy")
    via.write(m, tmp_path / "out.npy")
    assert np.array_equal(np.load(tmp_path / "out.npy"), matrix.astype("f2"))


def one(matrix=MATRIX, kind="F32", **changes):
    return safetensors({"w": (kind, matrix)}, lambda header: header["w"].update(changes))


TWO = {"a": ("F32", MATRIX), "b": ("F32", MATRIX)}
BAD = {
    "truncated data": (one()[:-1], "truncated"),
    "truncated header": (one()[:30], "truncated"),
    "more data": (one() + b"\0", "altered"),
    "no JSON": (one().replace(b"shape", b'sh"pe'), "altered"),
    "a wrong span": (one(data_offsets=[-4, 44]), "altered"),
    "a wrong size": (one(shape=[2**62, 3]), "altered"),
    "no type": (one(dtype=None), "altered"),
    "integers": (one(kind="I32"), "I32"),
    "three axes": (one(MATRIX.reshape(2, 2, 3)), "dimensions|shape"),
    "transposed": (one(MATRIX.T), "dim 3"),
    "short": (one(MATRIX[:3]), "has 4 rows"),
    "too large": (one(MATRIX.astype("f8") * [[1], [1], [1e300], [1]], "F64"), "row 2"),
    "no choice": (safetensors(TWO), "tensor.* \\(it has .a., .b.\\)"),
    "a pickle": (b"PK\3\4" + bytes(100), "torch.save"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_is_named_and_changes_nothing(m, via, tmp_path, case):
    (tmp_path / "bad").write_bytes(BAD[case][0])
    with pytest.raises(ValueError, match=BAD[case][1]) as refusal:
        via.read(m, tmp_path / "bad")
    assert f"{tmp_path}/bad" in str(refusal.value) and not m.vectors.any()


def test_a_wrong_name_or_shared_bytes_are_refused(m, via, tmp_path):
    file = tmp_path / "two"
    file.write_bytes(safetensors(TWO))
    with pytest.raises(ValueError, match="no tensor .c. \\(it has .a., .b.\\)"):
        via.read(m, file, tensor="c")
    file.write_bytes(safetensors(TWO, lambda header: header["b"].update(header["a"])))
    with pytest.raises(ValueError, match="altered"):
        via.read(m, file, tensor="b")


def test_an_export_loses_nothing(m, via, tmp_path, maps):
    model, old = tmp_path / "model.safetensors", tmp_path / "old.npy"
    model.write_bytes(safetensors(TWO))
    old.write_bytes(b"old")
    m.vectors[2, 1] = 1e6
    for file, options, cause in (
        (model, {"tensor": "a"}, "other tensors"),
        (maps / "m.rowmap", {}, "is a map"),
        (old, {"dtype": "float16"}, "row 2 .* float16 cannot hold"),
        (old, {"dtype": "bfloat16"}, "bfloat16"),
    ):
        with pytest.raises((ValueError, OSError), match=cause):
            via.write(m, file, **options)
    assert model.read_bytes() == safetensors(TWO) and old.read_bytes() == b"old"
    assert len(list(tmp_path.iterdir())) == 2 and len(rowmap.open("m")) == 4


def test_a_trained_model_becomes_one_file(tmp_path):
    words = {"city": np.array(["Oslo", None, "Rio"]), "os": ["Linux"]}
    file, shape = tmp_path / "model.rms", dict(reserved_rows=1, unknown_rows=1)
    request = [["Rio", "Plan 9"], ["Lima", "Linux"]]
    whole = np.vstack([[9, 9, 9], MATRIX, -MATRIX[:2]]).astype("f4")
    (tmp_path / "whole").write_bytes(safetensors({"x": ("F16", MATRIX), "emb": ("F16", whole)}))
    for more in (
        {"vectors": whole},
        {"vectors": tmp_path / "whole", "tensor": "emb", "dtype": "bfloat16"},
        {"vectors": {"os": -MATRIX[:2], "city": MATRIX}},
        {"vectors": [MATRIX, -MATRIX[:2]], "dtype": "float16"},
    ):
        assert rowmap.build_snapshot(file, words, **shape, **more) == [range(1, 4), range(5, 6)]
        served = rowmap.load("served", file, replace=True)
        assert served.dtype == more.get("dtype", "float32")
        assert np.array_equal(served.gather(request), whole[[[3, 6], [4, 5]]])
    for vectors, cause in (
        (whole[1:], "6 vectors, but the vocabularies have 7 rows"),
        ({"city": MATRIX}, "'os' is in only one"),
        ([MATRIX[:2], MATRIX[:1]], "'city' has 3 keys, but 2 vectors"),
        ([MATRIX, MATRIX[:1, :2]], "'os' have dim 2"),
    ):
        with pytest.raises(ValueError, match=cause):
            rowmap.build_snapshot(tmp_path / "bad", words, **shape, vectors=vectors)
    assert not (tmp_path / "bad").exists()

"""Files that bend ONNX's rules, or follow its oldest ones, in the ways that ONNX Runtime accepts."""

import struct

import numpy as np
import onnx
import pytest

import kiln
from tests.onnx.sessions import expect_agreement, one_node, parse

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 3, 4, 5)).astype(np.float32)
ROW = np.float32([0.5, -1, 2])


def test_nodes_in_any_order_also_around_and_within_a_branch():
    model = parse("""(float[3] x, bool c) => (float[] y) {
        y = If(c) <then_branch = a () => (float[] p) { p = Add(inner, late)\n inner = Neg(x) },
                   else_branch = b () => (float[] q) { q = Identity(x) }>
        late = Mul(doubled, x)
        doubled = Add(x, x)
    }""")
    np.testing.assert_array_equal(kiln.compile(model, target="host")(ROW, True), 2 * ROW * ROW - ROW)


def test_a_cycle_is_refused():
    with pytest.raises(kiln.CompileError, match="depends on itself"):
        kiln.compile(parse("(float[3] x) => (float[] y) { y = Add(x, z)\n z = Neg(y) }"))


def test_a_domain_without_an_opset():
    model = parse("(float[3] x) => (float[] y) { y = com.microsoft.QuickGelu(x) }")
    del model.opset_import[1:]
    expect_agreement(model, {"x": ROW})


def test_an_output_that_kiln_lacks_matters_only_if_it_is_used():
    graph = """(float[1,2,4] x) => (float[] {}) {{
        y, k, v, scores = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x)
    }}"""
    assert kiln.compile(parse(graph.format("y")), target="host")(X[0, :1, :2, :4]).shape == (1, 2, 4)
    with pytest.raises(kiln.CompileError, match="output 3 of MultiHeadAttention"):
        kiln.compile(parse(graph.format("scores")))


@pytest.mark.parametrize(("field", "letter", "dtype"), [(4, "f", np.float32), (10, "d", np.float64)])
def test_floats_in_several_fields(field, letter, dtype):
    def nested(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    model = parse("() => (float[] y) { y = Cast<to=1>(w) }")
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    tensor = onnx.TensorProto(
        name="w", data_type=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), dims=[4]
    ).SerializeToString()
    single = struct.pack(f"<B{letter}", field << 3 | (5 if letter == "f" else 1), 3)
    tensor += nested(field, dtype([1, 2]).tobytes()) + single + nested(field, dtype([4]).tobytes())
    assert kiln.compile(
        model.SerializeToString() + nested(7, graph + nested(5, tensor)), target="host"
    )().tolist() == [1, 2, 3, 4]


COLUMN = ROW[:, None, None]
OLD_FORMS = {
    "broadcast from an axis": (("Add", [X, ROW]), {"broadcast": 1, "axis": 1}, X + COLUMN),
    "broadcast at the end": (("Mul", [X, X[0, 0]]), {"broadcast": 1, "consumed_inputs": [0, 0]}, X * X[0, 0]),
    "slopes": (("PRelu", [X, ROW]), {}, np.where(X > 0, X, X * COLUMN)),
    "cast": (("Cast", [X]), {"to": "INT32"}, X.astype(np.int32)),
    "concat": (("Concat", [X, X]), {}, np.concatenate([X, X], 1)),
    "reshape": (("Reshape", [X]), {"shape": [0, -1]}, X.reshape(2, -1)),
    "pad": (("Pad", [ROW]), {"paddings": [1, 2]}, np.pad(ROW, (1, 2))),
    "tile": (("Tile", [X, np.float32(2), np.float32(1)]), {}, np.tile(X, (1, 2, 1, 1))),
    "dropout": (("Dropout", [X]), {"is_test": 1}, X),
    "gemm": (("Gemm", [X[0, 0], X[0, :, 0].T, ROW]), {"broadcast": 1}, X[0, 0] @ X[0, :, 0].T + ROW),
    "upsample": (("Upsample", [X]), {"height_scale": 2.0, "width_scale": 1.0}, X.repeat(2, 2)),
    "batch norm": (
        ("BatchNormalization", [X, ROW, ROW, ROW, ROW**2]),
        {"is_test": 1, "epsilon": 0.0},
        (X - COLUMN) * np.sign(COLUMN) + COLUMN,
    ),
}


@pytest.mark.parametrize(("node", "attributes", "expected"), OLD_FORMS.values(), ids=OLD_FORMS)
def test_the_first_opset(node, attributes, expected):
    model, feeds = one_node(*node, opset=1, **attributes)
    np.testing.assert_allclose(kiln.compile(model, target="host")(feeds), expected, atol=1e-5, strict=True)


RETIRED = {
    "Affine": ([X], {"alpha": 2.0, "beta": 1.0}),
    "BatchNormalization": ([X, X[0], X[1], X[0], X[1] ** 2], {"spatial": 0}),
    "Crop": ([X], {"border": [1, 0, 2, 1]}),
    "DynamicSlice": ([X, np.int64([1]), np.int64([-1]), np.int64([3])], {}),
    "ImageScaler": ([X], {"scale": 0.5, "bias": ROW.tolist()}),
    "MeanVarianceNormalization": ([X], {"across_channels": 1}),
    "ParametricSoftplus": ([X], {"alpha": 2.0, "beta": 0.5}),
    "Scale": ([X], {"scale": 3.0}),
    "ScaledTanh": ([X], {"alpha": 2.0, "beta": 0.5}),
}


@pytest.mark.parametrize("op_type", RETIRED)
def test_retired_operators(op_type):
    inputs, attributes = RETIRED[op_type]
    expect_agreement(*one_node(op_type, inputs, opset=7, **attributes))


class Cache:
    """Laid out as Hugging Face's, with a store of blobs that its repositories share."""

    def __init__(self, root):
        self.root, self.blobs = root, root / "models--a--b/blobs"
        self.snapshot = root / "models--a--b/snapshots/0/onnx"
        for folder in self.blobs, self.snapshot, root / "blobs":
            folder.mkdir(parents=True)
        (root / "blobs/.huggingface-shared-blobs").touch()
        model = parse("(float[3] x) => (float[] y) { y = Add(x, w) }", w=ROW)
        onnx.save(model, root / "model.onnx", save_as_external_data=True, location="data", size_threshold=0)

    def add(self, name, digest, home):
        """`home` is where the file really is, from the cache's root. By default it is among the blobs."""
        stored = self.root / home / digest if home else self.blobs / digest
        stored.parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).rename(stored)
        if home:
            (self.blobs / digest).symlink_to(f"../../{home}/{digest}")
        (self.snapshot / name).symlink_to(f"../../../blobs/{digest}")


@pytest.mark.parametrize(
    "homes", [(None, None), (None, "blobs/bb"), ("blobs/aa", "blobs/bb"), ("blobs/aa", None)]
)
def test_external_data_in_a_download_cache(tmp_path, homes):
    cache = Cache(tmp_path)
    cache.add("model.onnx", "a" * 64, homes[0])
    cache.add("data", "b" * 64, homes[1])
    np.testing.assert_array_equal(kiln.compile(cache.snapshot / "model.onnx", target="host")(ROW), 2 * ROW)


@pytest.mark.parametrize("home", ["private", "models--c--d/blobs", "blobs"])
def test_a_blob_that_links_elsewhere_is_refused(tmp_path, home):
    cache = Cache(tmp_path)
    cache.add("model.onnx", "a" * 64, "blobs/aa")
    cache.add("data", "b" * 64, home)
    with pytest.raises(kiln.CompileError, match="outside the model's folder"):
        kiln.compile(cache.snapshot / "model.onnx")


@pytest.mark.parametrize("name", ["model.onnx", "model.gguf", "model.pt2", "model.kiln", "data"])
def test_a_git_lfs_pointer_is_named(tmp_path, name):
    Cache(tmp_path)
    (tmp_path / name).write_text(
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12345\n"
    )
    with pytest.raises(kiln.Error, match="Git LFS pointer"):
        (kiln.load if name == "model.kiln" else kiln.compile)(
            tmp_path / ("model.onnx" if name == "data" else name)
        )


@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("op_type", ["ArgMax", "ArgMin"])
def test_a_nan_is_the_extreme_only_where_it_comes_first(op_type, axis, last):
    x = np.float32([[0, 0, 2, np.nan], [np.nan, 3, -1, 3], [1, np.nan, -5, 4]])
    expect_agreement(*one_node(op_type, [x], axis=axis, select_last_index=last))

"""A small file that would be an enormous model is refused before it has become one, or compiles as it is."""

import resource
import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]


def model_of(nodes, functions=(), shape=(2,)):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y])
    return helper.make_model(graph, opset_imports=OPSETS, functions=functions)


def calls(level, count):
    names = ["x", *(f"t{i}" for i in range(count - 1)), "y"]
    operator, domain = (f"f{level}", "local") if level > 0 else ("Sin", "")
    return [helper.make_node(operator, [names[i]], [names[i + 1]], domain=domain) for i in range(count)]


def tower(height, calls_each):
    functions = [
        helper.make_function("local", f"f{level + 1}", ["x"], ["y"], calls(level, calls_each), OPSETS)
        for level in range(height)
    ]
    return model_of(calls(height, 1), functions)


def test_functions_count_at_each_call(kiln):
    kiln.save(tower(60, 2))
    assert "at most 1000000 nodes" in kiln.refusal()


def test_nesting(kiln):
    kiln.save(tower(50, 1))
    kiln.compile()
    kiln.save(tower(5000, 1))
    assert "nested more than 100 deep" in kiln.refusal()


def test_rank(kiln):
    kiln.save(model_of(calls(0, 1), shape=[1] * 64))
    kiln.compile()
    kiln.save(model_of(calls(0, 1), shape=[1] * 65))
    assert "at most 64 axes, not 65" in kiln.refusal()


def with_big(big, use):
    """`big` defines a square matrix of that name, with `side` rows, from which `use` makes `r`."""
    return lambda side: (
        f"""(float[1] x) => (float[1] y)
        <int64[2] shape = {{{side}, {side}}}, int64 zero = {{0}}, int64 one = {{1}}, int64 side = {{{side}}},
         int64 count = {{{side * side}}}, float[1, 1] seed = {{3}}, float[2] pair = {{1, 2}},
         int64[4] pads = {{0, 0, {side - 1}, {side - 1}}}, int64[1] first = {{0}}, int64[1] second = {{1}}>
        {{ {big} {use} most = ReduceMax<keepdims = 0>(r) y = Pow(x, most) }}"""
    )


BIG = {
    "ConstantOfShape": "big = ConstantOfShape<value = float[1] {2}>(shape)",
    "Range": "a = Range(zero, count, one) b = Reshape(a, shape) big = Cast<to = 1>(b)",
    "Expand": "big = Expand(seed, shape)",
    "Tile": "big = Tile(seed, shape)",
    "Pad": "big = Pad(seed, pads)",
    "edge": 'big = Pad<mode = "edge">(seed, pads)',
    "OneHot": "a = Range(zero, side, one) big = OneHot(a, side, pair)",
    "EyeLike": "a = Expand(seed, shape) big = EyeLike(a)",
    "Trilu": "a = Expand(seed, shape) big = Trilu(a)",
}
USES = {
    "slice": "r = Slice(big, first, second)",
    "product": "row = Expand(x, shape) r = MatMul(row, big)",
    "sum": "r = CumSum(big, one)",
}


def compile_in_little_memory(kiln):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))

    command = [kiln.program, "compile", "model.onnx", "-o", "model.kiln", "--target=host"]
    result = subprocess.run(command, cwd=kiln.folder, preexec_fn=limit, capture_output=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert (kiln.folder / "model.kiln").stat().st_size < 1 << 20


@pytest.mark.parametrize(
    ("big", "use"),
    [(big, "slice") for big in BIG]
    + [(big, use) for big in ("Expand", "Range") for use in ("product", "sum")],
)
def test_a_huge_constant_is_never_built(kiln, big, use):
    kiln.save(with_big(BIG[big], USES[use])(1 << 16))
    compile_in_little_memory(kiln)


@pytest.mark.parametrize("big", ["ConstantOfShape", "OneHot", "Pad"])
def test_what_is_too_large_to_fold_has_the_same_value(kiln, big):
    kiln.save(with_big(BIG[big], "r = Identity(big)")(1100))
    kiln.expect_like_onnx_runtime({"x": np.float32([1.5])})


def test_a_huge_filter_is_never_built(kiln):
    kiln.save("""(float[1, 4096, 16, 16] x) => (float[1, 4096, 16, 16] y)
        <float seed = {3}, int64[4] shape = {4096, 4096, 3, 3}>
        { w = Expand(seed, shape) y = Conv<pads = [1, 1, 1, 1]>(x, w) }""")
    compile_in_little_memory(kiln)


def test_shrinking_by_a_huge_factor_takes_few_nodes(kiln):
    def save(length):
        kiln.save(f"""(float[1, 2, {length}, 3] x) => (float[1, 2, 3, 3] y) <int64[4] sizes = {{1, 2, 3, 3}}>
            {{ y = Resize<mode = "linear", antialias = 1, exclude_outside = 1>(x, , , sizes) }}""")

    save(1 << 16)
    compile_in_little_memory(kiln)
    save(500)
    kiln.expect_like_onnx_runtime({"x": np.random.default_rng(0).random((1, 2, 500, 3), "float32")})


def test_a_huge_sparse_initializer_is_never_built(kiln):
    def save(size):
        model = kiln.save("(int64[3] at) => (float[3] y) { y = Gather(table, at) }")
        values = numpy_helper.from_array(np.float32([5, 7]), "table")
        indices = numpy_helper.from_array(np.int64([2, size - 1]))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [size]))
        kiln.save(model)

    save(1 << 32)
    compile_in_little_memory(kiln)
    save(1 << 21)
    kiln.expect_like_onnx_runtime({"at": np.int64([2, 3, -1])})


@pytest.mark.parametrize(
    ("use", "side", "message"),
    [
        ("r = ReduceSum(big, list)", 1 << 16, "a constant that is too large to compute"),
        ("r = Reshape(big, list)", 1 << 16, "at most 4096 sizes"),
        ("r = Tile(big, list)", 1000, "expected 2 repeats, got 1000000"),
        ("r, rest = Split(big, list)", 1000, "cannot split into 1000000 pieces for 2 outputs"),
    ],
)
def test_a_huge_constant_does_not_become_as_many_nodes(kiln, use, side, message):
    kiln.save(with_big(BIG["Expand"] + " list = Range(zero, count, one)", use)(side))
    assert message in kiln.refusal()


def test_a_sequence_of_very_many_pieces_stays_one_tensor(kiln):
    kiln.save(with_big(BIG["Expand"], "s = SplitToSequence(big) r = SequenceAt(s, one)")(1 << 19))
    compile_in_little_memory(kiln)

"""If, Loop, Scan, the recurrent operators and computed shapes, against ONNX Runtime."""

import numpy as np
import onnx
import pytest


def floats(*shape):
    return np.random.default_rng(sum(shape)).uniform(-1, 1, shape).astype(np.float32)


def expect_one_file_serves(kiln, graph, runs):
    kiln.save(graph)
    kiln.compile()
    for inputs in runs:
        kiln.expect_like_onnx_runtime({name: np.asarray(x) for name, x in inputs.items()}, "model.kiln")


def test_branches_see_outer_names_and_may_differ_in_shape(kiln):
    graph = """(bool c, float[n, 2] x) => (float[?, 2] y, float[2] z) <float[2] w = {2, 3}> {
        y = If(c) <then_branch = t () => (float[?, 2] a) { a = Mul(x, w) },
                   else_branch = e () => (float[?, 2] b) { b = Concat<axis = 0>(x, x) }>
        z = Neg(w)
    }"""
    expect_one_file_serves(kiln, graph, [{"c": c, "x": floats(3, 2)} for c in (True, False)])


def test_branches_of_different_ranks_serve_the_declared_rank(kiln):
    kiln.save("""(bool c, float[2] x) => (float[?] y) {
        y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) },
                   else_branch = e () => (float b) { b = ReduceSum<keepdims = 0>(x) }>
    }""")
    taken = {"c": np.array(True), "x": floats(2)}
    kiln.compile()
    kiln.expect_like_onnx_runtime(taken, "model.kiln")
    assert "the rank of 'y' is fixed" in kiln.attempt(taken | {"c": np.array(False)}, "model.kiln").stderr


def test_a_counted_loop_indexes_with_its_trip_number(kiln):
    graph = """(int64 m, bool c, float[n, 3] x) => (float[3] last, float[?, 3] all)
        <float[3] zero = {0, 0, 0}> {
        last, all = Loop(m, c, zero) <
                body = b (int64 i, bool go, float[3] s) => (bool on, float[3] t, float[3] u) {
            row = Gather(x, i)
            t = Add(s, row)
            u = Tanh(t)
            on = Identity(go)
        }>
    }"""
    runs = [{"m": m, "c": c, "x": floats(5, 3)} for m, c in [(5, True), (1, True), (0, True), (4, False)]]
    expect_one_file_serves(kiln, graph, runs)
    assert "must be in range" in kiln.attempt({**runs[0], "m": np.array(6)}, "model.kiln").stderr


def test_a_loop_that_ends_itself_grows_and_stacks(kiln):
    graph = """(int64 m, float limit, float[1] x) => (float[?] grown, float[?] sums) <bool yes = {1}> {
        grown, sums = Loop(m, yes, x) <
                body = b (int64 i, bool go, float[?] s) => (bool on, float[?] t, float u) {
            t = Concat<axis = 0>(s, x)
            u = ReduceSum<keepdims = 0>(t)
            on = Less(u, limit)
        }>
    }"""
    cases = [(2**63 - 1, 100), (3, 100), (9, 0)]
    runs = [{"m": m, "limit": np.float32(limit), "x": np.ones(1, np.float32)} for m, limit in cases]
    expect_one_file_serves(kiln, graph, runs)


def test_scan_takes_any_axes_and_directions(kiln):
    graph = """(float[2] s, float[2, t] x, float[t, 2] y) => (float[2] last, float[2, t] all) {
        last, all = Scan(s, x, y) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
                scan_input_directions = [0, 1], scan_output_axes = [1], scan_output_directions = [1],
                body = b (float[2] a, float[2] p, float[2] q) => (float[2] next, float[2] out) {
            out = Mul(a, p)
            next = Sub(out, q)
        }>
    }"""
    expect_one_file_serves(
        kiln, graph, [{"s": floats(2), "x": floats(2, t), "y": floats(t, 2)} for t in (1, 5)]
    )


def test_shapes_may_be_computed_from_data(kiln):
    graph = """(int64[b] lengths, float[12] x)
        => (int64[?] r, float[?] f, float[?, 12] e, float[?, 2] c, float[?, ?] s, float[?] p)
        <int64 zero = {0}, int64 one = {1}, int64[1] rest = {-1}, int64[1] two = {2}, float half = {0.5}> {
        k = ReduceMax(lengths)
        scalar = Squeeze(k)
        r = Range(zero, scalar, one)
        end = Cast<to = 1>(scalar)
        f = Range(half, end, half)
        rows = Concat<axis = 0>(k, two)
        c = ConstantOfShape(rows)
        width = Shape(x)
        wide = Concat<axis = 0>(k, width)
        e = Expand(x, wide)
        folded = Concat<axis = 0>(k, rest)
        s = Reshape(x, folded)
        from_end = Neg(k)
        p = Slice(x, from_end, width)
    }"""
    expect_one_file_serves(
        kiln, graph, [{"lengths": lengths, "x": floats(12)} for lengths in ([1], [3, 4, 2])]
    )


RECURRENT = [
    ("RNN", {}),
    (
        "RNN",
        {"direction": "bidirectional", "activations": ["LeakyRelu", "Softsign"], "activation_alpha": [0.2]},
    ),
    ("GRU", {"direction": "reverse", "clip": 0.5}),
    ("GRU", {"direction": "bidirectional", "linear_before_reset": 1}),
    ("LSTM", {"direction": "bidirectional", "clip": 0.7}),
    ("LSTM", {"input_forget": 1}),
    (
        "LSTM",
        {
            "activations": ["HardSigmoid", "ScaledTanh", "Affine"],
            "activation_alpha": [0.3, 1.5, 0.8],
            "activation_beta": [0.4, 0.6, 0.1],
        },
    ),
]


@pytest.mark.parametrize(("op", "attributes"), RECURRENT)
def test_recurrent(kiln, op, attributes):
    ways, hidden = 1 + (attributes.get("direction") == "bidirectional"), 5
    rows = hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    weights = {"w": floats(ways, rows, 3), "r": floats(ways, rows, hidden), "b": floats(ways, 2 * rows)}
    states = ["h", "c"] if op == "LSTM" else ["h"]
    if op == "LSTM":
        weights["p"] = floats(ways, 3 * hidden)
    declare = onnx.helper.make_tensor_value_info
    inputs = [declare("x", 1, ["time", "batch", 3]), declare("lengths", 6, ["batch"])]
    inputs += [declare(state, 1, [ways, "batch", hidden]) for state in states]
    outputs = ["y", *(f"last_{state}" for state in states)]
    operands = ["x", "w", "r", "b", "lengths", *states, *weights.keys() & {"p"}]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, operands, outputs, hidden_size=hidden, **attributes)],
        "g",
        inputs,
        [declare(name, 1, None) for name in outputs],
        [onnx.numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 21)])
    runs = [
        {"x": floats(time, len(lengths), 3), "lengths": np.array(lengths, np.int32)}
        | {state: floats(ways, len(lengths), hidden) * (i + 1) for i, state in enumerate(states)}
        for time, lengths in [(1, [1]), (6, [6, 2, 0])]
    ]
    expect_one_file_serves(kiln, model, runs)

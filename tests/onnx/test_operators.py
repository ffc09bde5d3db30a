"""What ONNX's node tests leave out: old opsets and free dimensions."""

import numpy as np
import pytest


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>() "


def scales(height, width):
    return f"s = Constant<value = float[4] {{1, 1, {height}, {width}}}>() "


BODIES = [
    (7, "y = Clip<min = -0.5>(x)"),
    (7, "y = Softmax(x)"),
    (7, "y = Slice<starts = [1, -3], ends = [1000, -1], axes = [3, 2]>(x)"),
    (7, "y = Pad<pads = [0, 0, 1, 2, 0, 0, 0, 1], value = 3.0>(x)"),
    (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)"),
    (7, "y, rest = Split<axis = 1, split = [1, 3]>(x)"),
    (7, "t = ReduceSum<axes = [1]>(x) u = Squeeze<axes = [1]>(t) y = Unsqueeze<axes = [3]>(u)"),
    (7, 'y = Conv<auto_pad = "SAME_LOWER", strides = [2, 3], group = 2>(x, w)'),
    (10, scales(2, 0.75) + 'y = Resize<mode = "linear">(x, s)'),
    (11, "y = LogSoftmax<axis = 2>(x)"),
    (11, "y = ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 2], dilations = [2, 1], group = 2>(x, w)"),
    (11, 'y = ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER", output_padding = [1, 0]>(x, w)'),
    (12, "m, y = MaxPool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 1], ceil_mode = 1>(x)"),
    (13, ints("a", -1) + ints("b", -(2**63)) + ints("c", -2) + "y = Slice(x, a, b, a, c)"),
    (13, ints("p", 0, 0, 2, 1, 0, 0, -1, 3) + 'y = Pad<mode = "reflect">(x, p)'),
    (
        13,
        ints("a", 0)
        + ints("b", -1)
        + "s = Shape(x) n = Gather(s, a) t = Concat<axis = 0>(n, b) y = Reshape(x, t)",
    ),
    (13, 'y = Einsum<equation = "bchw,bdhw,cj->dbj">(x, x, v)'),
    (18, "rest, y = Split<axis = 3, num_outputs = 2>(x)"),
    (19, "y = AveragePool<kernel_shape = [3, 3], strides = [2, 3], pads = [1, 1, 1, 0], ceil_mode = 1>(x)"),
    (19, "y = AveragePool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1, count_include_pad = 1>(x)"),
    (19, scales(2, 3) + "y = Resize(x, , s)"),
    (19, scales(0.7, 1.1) + 'y = Resize<mode = "linear">(x, , s)'),
    *(
        (
            19,
            scales(1 / 3, 1.2)
            + f'y = Resize<coordinate_transformation_mode = "{mapping}", nearest_mode = "{nearest}">(x, , s)',
        )
        for mapping in ("asymmetric", "half_pixel", "tf_half_pixel_for_nn")
        for nearest in ("floor", "round_prefer_floor")
    ),
    (
        19,
        scales(1.5, 0.25)
        + 'y = Resize<mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">(x, , s)',
    ),
    (
        19,
        scales(2, 2.5)
        + 'y = Resize<mode = "cubic", coordinate_transformation_mode = "align_corners">(x, , s)',
    ),
]


@pytest.mark.parametrize(("opset", "body"), BODIES)
def test_one_executable_matches_onnx_runtime_at_every_size(kiln, opset, body):
    inputs = "float[n, 4, height, width] x, float[4, 2, 3, 2] w, float[4, 3] v"
    model = kiln.save(f"({inputs}) => (float[] y) {{ {body} }}", opset)
    model.graph.output[0].ClearField("type")
    kiln.save(model)
    kiln.compile()
    random = np.random.default_rng(0)
    for shape in [(1, 4, 5, 4), (2, 4, 8, 7), (3, 4, 6, 13)]:
        shapes = {"x": shape, "w": (4, 2, 3, 2), "v": (4, 3)}
        values = {name: random.standard_normal(sizes, np.float32) for name, sizes in shapes.items()}
        kiln.expect_like_onnx_runtime(values, "model.kiln")


@pytest.mark.parametrize(
    ("constant", "body", "x", "expected"),
    [
        ("float {41}", "q = Div(x, c) y = Floor(q)", np.float32([41, 82, 123]), [1, 2, 3]),
        ("float {7}", "q = Div(x, c) y = Ceil(q)", np.float32([21, 22]), [3, 4]),
        ("float {7}", "y = QuantizeLinear(x, c)", np.float32([45.5, 87.5]), [6, 12]),
        ("float {1}", "m = ReduceMean(x) y = Equal(m, c)", np.ones(41, "f"), [True]),
        (
            "int64[1] {196}",
            'y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , , c)',
            np.arange(196, dtype="f"),
            np.arange(196),
        ),
        ("int64 {16777217}", "y = Pow(x, c)", np.float32([-1]), [-1]),
        ("int64[1] {0}", "y = ReduceL2(x, c)", np.int64([123456789012, 0]), [123456789012]),
    ],
)
def test_what_is_exact_stays_exact(kiln, constant, body, x, expected):
    dtype = "float" if x.dtype.kind == "f" else "int64"
    model = kiln.save(f"({dtype}[n] x) => (float[] y) {{ c = Constant<value = {constant}>() {body} }}")
    model.graph.output[0].ClearField("type")
    kiln.save(model)
    kiln.compile()
    assert kiln.attempt({"x": x}, "model.kiln").returncode == 0
    np.testing.assert_array_equal(kiln.output("y"), expected)


def test_local_functions_take_defaults_references_and_missing_inputs(kiln):
    kiln.save("""(float[3] x) => (float[3] y) { t = local.f(x) y = local.f<slope = 0.5>(t) }
        <domain: "local", opset_import: ["": 21]>
        f <slope: float = 0.25> (a, low) => (b)
        { c = LeakyRelu<alpha: float = @slope>(a) b = Clip(c, low) }""")
    assert kiln.attempt({"x": np.float32([-8, 0, 3])}).returncode == 0
    np.testing.assert_array_equal(kiln.output("y"), [-1, 0, 3])


def test_sequences_are_resolved_while_importing(kiln):
    kiln.save("""(float[5,2] x) => (float[?,2] joined, float[2] row, int64 length) {
        two = Constant<value = int64 {2}>()
        back = Constant<value = int64 {-2}>()
        pieces = SplitToSequence(x, two)
        fewer = SequenceErase(pieces, back)
        more = SequenceInsert(fewer, x, back)
        joined = ConcatFromSequence<axis = 0>(more)
        rows = SplitToSequence<keepdims = 0>(x)
        row = SequenceAt(rows, back)
        length = SequenceLength(rows)
    }""")
    kiln.expect_like_onnx_runtime({"x": np.arange(10, dtype=np.float32).reshape(5, 2)})


@pytest.mark.parametrize(("length", "phase_below_zero"), [(20, np.pi), (16, -np.pi)])
def test_the_exported_phase_of_a_spectrum(kiln, length, phase_below_zero):
    kiln.save(f"""(float[3,{length},1] x) => (float[3,1,?] y) {{
        length = Constant<value = int64 {{{length}}}>()
        first = Constant<value = int64 {{0}}>()
        second = Constant<value = int64 {{1}}>()
        zero = Constant<value = float {{0}}>()
        pi = Constant<value = float {{3.14159265}}>()
        spectrum = STFT(x, length, , length)
        run = Gather<axis = 3>(spectrum, first)
        rise = Gather<axis = 3>(spectrum, second)
        slope = Div(rise, run)
        angle = Atan(slope)
        is_above = Greater(rise, zero)
        upper = Add(angle, pi)
        lower = Sub(angle, pi)
        turned = Where(is_above, upper, lower)
        is_left = Less(run, zero)
        y = Where(is_left, turned, angle)
    }}""")
    x = np.random.default_rng(0).normal([[-2], [2], [0]], [[1], [1], [0]], (3, length)).astype(np.float32)
    assert kiln.attempt({"x": x[..., None]}).returncode == 0
    y, expected = kiln.output("y")[:, 0], np.angle(np.fft.rfft(x))
    np.testing.assert_allclose(y[:2, 1:-1], expected[:2, 1:-1], atol=1e-5)
    # These are ONNX Runtime's at the frequency 0.
    np.testing.assert_allclose(y[:2, 0], [phase_below_zero, 0], atol=1e-6)
    np.testing.assert_array_equal(y[2], 0 if length == 20 else np.nan)

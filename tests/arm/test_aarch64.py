"""Runs each kernel family's NEON code under qemu, and compares the results with ONNX Runtime's."""

import json
import subprocess
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime
import pytest

import kiln
from bench.models.llama import FORMATS
from kiln import ops


@dataclass
class Case:
    """A graph in ONNX's text syntax. Inputs named w... become random weights."""

    text: str
    kernels: list[str]
    """Kernels that the executable must have, lest a change in the passes leave a family untested."""
    free_sizes: list[dict[str, int]] = field(default_factory=lambda: [{}])


ONE_FREE_SIZE = [{"n": 1}, {"n": 4}, {"n": 13}, {"n": 70}]

CASES = {
    "functions": Case(
        """(float[3,n] x) => (float[3,n] smooth, float[3,n] periodic, float[3,n] rounded) {
            e = Exp(x)  l = Log(e)  t = Tanh(l)  g = Gelu(x)  s = Sigmoid(x)  r = Sqrt(e)  p = Pow(e, s)
            smooth = Sum(t, g, r, p)
            sine = Sin(x)  cosine = Cos(x)  periodic = Max(sine, cosine)
            nearest = Round(x)  below = Floor(x)  rounded = Add(nearest, below)
        }""",
        ["map"],
        ONE_FREE_SIZE,
    ),
    "element_types": Case(
        """(float[n,7] x, int64[n,7] i) => (float16[n,7] h, double[n,7] d, int8[n,7] narrow, bool[n,7] b,
                                            int64[n,7] chosen) {
            h = Cast<to=10>(x)
            wide = Cast<to=11>(x)  d = Mul(wide, wide)
            narrow = Cast<to=3>(x)
            f = Cast<to=1>(i)  b = Less(f, x)
            three = Constant<value=int64{3}>()  quotient = Div(i, three)  square = Mul(i, i)
            chosen = Where(b, quotient, square)
        }""",
        ["map"],
        ONE_FREE_SIZE,
    ),
    "movement": Case(
        """(float[5,n,3] x, int64[n] i, float[11,9] w) => (float[3,10,n] moved, float[n,9] rows,
                                                          float[8,?,4] padded) {
            both = Concat<axis=0>(x, x)  moved = Transpose<perm=[2,0,1]>(both)
            rows = Gather(w, i)
            pads = Constant<value_ints=[1,2,0,2,1,1]>()  padded = Pad(x, pads)
        }""",
        ["map"],
        ONE_FREE_SIZE,
    ),
    "rows": Case(
        """(float[3,n,37] x, float[37] w_gain, float[37] w_bias)
                => (float[3,n,37] along, float[3,n,37] across, float[3,n,37] normal,
                    float[3,1,37] sum, float[3,n,1] largest, int64[3,n,1] position) {
            along = Softmax(x)  across = Softmax<axis=1>(x)
            normal = LayerNormalization(x, w_gain, w_bias)
            middle = Constant<value_ints=[1]>()  sum = ReduceSum(x, middle)
            last = Constant<value_ints=[2]>()  largest = ReduceMax(x, last)
            position = ArgMax<axis=2>(x)
        }""",
        ["softmax", "normalize", "reduce"],
        ONE_FREE_SIZE,
    ),
    "dense": Case(
        """(float[n,131] x, float[131,203] w1, float[203] w_bias, float[5,203] w2) => (float[n,5] y) {
            product = Gemm(x, w1, w_bias)  hidden = Gelu(product)  y = Gemm<transB=1>(hidden, w2)
        }""",
        ["matmul"],
        ONE_FREE_SIZE,
    ),
    "matrix_vector": Case(
        "(float[1,301] x, float[301,1003] w) => (float[1,1003] y) { y = MatMul(x, w) }", ["matmul"]
    ),
    "product_of_inputs": Case(
        "(float[2,m,k] a, float[2,k,n] b) => (float[2,m,n] y) { y = MatMul(a, b) }",
        ["pack", "matmul"],
        [{"m": 1, "k": 1, "n": 1}, {"m": 9, "k": 35, "n": 67}, {"m": 0, "k": 3, "n": 5}],
    ),
    "convolutions": Case(
        """(float[n,3,h,21] x, float[22,3,5,5] w1, float[22] w_bias, float[14,11,3,3] w2, float[9,14,1,1] w3)
                => (float[n,9,?,?] y) {
            strided = Conv<strides=[2,2], pads=[2,2,2,2]>(x, w1, w_bias)  active = Relu(strided)
            grouped = Conv<group=2, dilations=[2,1], pads=[2,1,2,1]>(active, w2)
            y = Conv(grouped, w3)
        }""",
        ["conv"],
        [{"n": 1, "h": 1}, {"n": 3, "h": 19}],
    ),
    "winograd": Case(
        """(float[n,64,27,29] x, float[64,64,3,3] w) => (float[n,64,27,29] y) {
            branch = Conv<pads=[1,1,1,1]>(x, w)  sum = Add(branch, x)  y = Relu(sum)
        }""",
        ["winograd_input", "winograd_output"],
        [{"n": 1}, {"n": 2}],
    ),
    "windows": Case(
        """(float[2,19,11,n] x, float[19,1,3,3] w) => (float[2,19,?,?] largest, float[2,19,?,?] mean) {
            depthwise = Conv<group=19, pads=[1,1,1,1]>(x, w)
            largest = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(depthwise)
            mean = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(depthwise)
        }""",
        ["conv", "pool"],
        ONE_FREE_SIZE,
    ),
    "attention": Case(
        """(float[2,3,m,13] q, float[2,3,n,13] k, float[2,3,n,10] v, float[2,1,1,n] mask)
                => (float[2,3,m,10] y) {
            keys = Transpose<perm=[0,1,3,2]>(k)  scores = MatMul(q, keys)  masked = Add(scores, mask)
            shares = Softmax(masked)  y = MatMul(shares, v)
        }""",
        ["attention"],
        [{"m": 1, "n": 1}, {"m": 37, "n": 5}, {"m": 7, "n": 301}],
    ),
}


def random_tensor(value, sizes, random):
    """Integers lie in 0..10, so that they can be indices."""
    tensor = value.type.tensor_type
    shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
    if tensor.elem_type == onnx.TensorProto.INT64:
        return random.integers(0, 11, shape)
    return random.standard_normal(shape, np.float32)


def with_random_weights(text, random):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> g ' + text)
    for weight in [value for value in model.graph.input if value.name.startswith("w")]:
        model.graph.input.remove(weight)
        values = random_tensor(weight, {}, random)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, weight.name))
    return model


@pytest.fixture
def compile_for(build, tmp_path, output_of):
    def compile_model(target, model, *options):
        onnx.save(model, tmp_path / "model.onnx")
        executable = tmp_path / "model.kiln"
        output_of(
            build / "bin/kiln",
            "compile",
            tmp_path / "model.onnx",
            "-o",
            executable,
            "--target",
            target,
            *options,
        )
        return executable

    return compile_model


@pytest.fixture
def emulate(root, tmp_path):
    """Runs the aarch64 kiln-run, which leaves its outputs in tmp_path."""

    def run(executable, inputs, threads=2):
        for name, value in inputs.items():
            np.save(tmp_path / f"{name}.npy", value)
        # The oldest CPU that qemu has, so that an instruction beyond Armv8.0 would trap.
        command = ["qemu-aarch64", "-cpu", "cortex-a53", root / "build-arm/bin/kiln-run", executable]
        options = [f"--input={name}={tmp_path / name}.npy" for name in inputs]
        options += [f"--outputs={tmp_path}", f"--threads={threads}"]
        return subprocess.run(command + options, capture_output=True, text=True)

    return run


@pytest.fixture
def results_of(emulate, tmp_path):
    def run(executable, model, inputs, threads=2):
        result = emulate(executable, inputs, threads)
        assert result.returncode == 0, result.stderr
        return [np.load(tmp_path / f"{output.name}.npy") for output in model.graph.output]

    return run


def assert_like_onnx_runtime(results, model, inputs):
    reference = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for output, actual, expected in zip(model.graph.output, results, reference, strict=True):
        tolerance = 1e-4 * float(np.abs(expected).max(initial=0)) if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, strict=True, err_msg=output.name)


@pytest.mark.parametrize("sizes_are", ["free", "fixed"])
@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, sizes_are, build, compile_for, results_of, output_of):
    case, random = CASES[name], np.random.default_rng(0)
    model = with_random_weights(case.text, random)
    size_choices, options = case.free_sizes, []
    if sizes_are == "fixed":
        size_choices = [max(case.free_sizes, key=lambda sizes: sum(sizes.values()))]
        options = [f"--dim={symbol}={size}" for symbol, size in size_choices[0].items()]
    executable = compile_for("aarch64", model, *options)

    kernels = json.loads(output_of(build / "bin/kiln", "inspect", executable, "--json"))["kernels"]
    assert set(case.kernels) <= {kernel.rpartition("_")[0] for kernel in kernels}
    for sizes in size_choices:
        inputs = {value.name: random_tensor(value, sizes, random) for value in model.graph.input}
        assert_like_onnx_runtime(results_of(executable, model, inputs), model, inputs)


@pytest.fixture
def dense():
    random = np.random.default_rng(0)
    return with_random_weights(CASES["dense"].text, random), {
        "x": random.standard_normal((300, 131), np.float32)
    }


def test_a_compressed_file_for_both_architectures_gives_the_same_bits_at_any_thread_count(
    dense, compile_for, results_of
):
    model, inputs = dense
    executable = compile_for("x86-64-v3,aarch64", model, "--compress")
    alone, together = (results_of(executable, model, inputs, threads) for threads in (1, 3))
    assert_like_onnx_runtime(alone, model, inputs)
    assert alone[0].tobytes() == together[0].tobytes()


@pytest.mark.parametrize("page_bytes", [4096, 16384, 65536])
def test_weights_stream_under_a_budget_at_any_page_size(page_bytes, compile_for, results_of, monkeypatch):
    random = np.random.default_rng(0)
    text = """(float[3,701] x, float[701,1501] w1, float[1501,903] w2) => (float[3,903] y) {
        product = MatMul(x, w1)  hidden = Relu(product)  y = MatMul(hidden, w2)
    }"""
    model, inputs = with_random_weights(text, random), {"x": random.standard_normal((3, 701), np.float32)}
    executable = compile_for("aarch64", model, "--memory-budget=4MiB", "--worker-limit=2")
    monkeypatch.setenv("QEMU_PAGESIZE", str(page_bytes))
    assert_like_onnx_runtime(results_of(executable, model, inputs), model, inputs)


@pytest.mark.parametrize("rows", [1, 13])
def test_narrow_products_match_those_of_this_machine(rows, build, emulate, output_of, tmp_path):
    random = np.random.default_rng(0)
    x, w = random.standard_normal((rows, 256), np.float32), random.standard_normal((37, 256), np.float32)

    def products(x):
        weights, results = ops.constant(w), []
        for name in FORMATS:
            blocks = ops.quantize_blocks(weights, name)
            numbers = ops.dequantize_blocks(blocks)
            results += [ops.quantized_linear(x, blocks), ops.linear(x, numbers), x[:, :37] @ numbers]
        codes, scale, zero_point = ops.quantize_dynamically(x)
        byte_weights = ops.dequantize(ops.quantize(weights, 0.03, "int8"), 0.03)
        results += [
            ops.linear(ops.dequantize(codes, scale, zero_point), byte_weights),
            ops.linear(x, weights),
        ]
        return ops.concat([*results, ops.scaled_dot_product_attention(x, weights, weights)], 1)

    program = kiln.capture(products, (x,))
    program.save(tmp_path / "m.kir")
    options = ["-o", tmp_path / "m.kiln", "--target=aarch64", "--precision=bf16"]
    output_of(build / "bin/kiln", "compile", tmp_path / "m.kir", *options)
    result = emulate(tmp_path / "m.kiln", {"x": x})
    assert result.returncode == 0, result.stderr
    expected = kiln.compile(program, target="host", precision="bf16")(x)
    np.testing.assert_allclose(
        np.load(tmp_path / "output.npy"), expected, rtol=0, atol=1e-5 * np.abs(expected).max()
    )


def test_a_file_for_x86_alone_is_refused(dense, compile_for, emulate):
    model, inputs = dense
    result = emulate(compile_for("x86-64-v2", model), inputs)
    assert result.returncode == 1
    assert "needs x86_64" in result.stderr


def test_a_kernel_reports_an_index_out_of_range(compile_for, emulate):
    text = "(int64[2] i, float[11,9] w) => (float[2,9] y) { y = Gather(w, i) }"
    executable = compile_for("aarch64", with_random_weights(text, np.random.default_rng(0)))
    result = emulate(executable, {"i": np.array([3, 77])})
    assert result.returncode == 1
    assert "77" in result.stderr

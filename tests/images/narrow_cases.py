"""Products of narrow numbers, for which each level has instructions of its own.

ONNX Runtime may saturate on signed weights, so those here are unsigned, around a zero point of 128.
"""

import ml_dtypes
import numpy as np

from bench.models.llama import FORMATS
from kiln import ops
from tests.images.cases import ONE_FREE_SIZE, CapturedCase, OnnxCase
from tests.quantization.blocks import decoded, quantized, rounded_to_bytes


def bell(spread, extremes=0.002):
    """Weights as training leaves them, and a few neighbours at the ends of the range, which saturate."""

    def draw(drawn, random):
        weights = np.clip(random.normal(128, spread, drawn.shape).round(), 0, 255)
        depth = weights.reshape(-1, drawn.shape[-1]) if drawn.ndim == 2 else np.moveaxis(weights, 1, 0)
        for _ in range(int(extremes * weights.size / 8)):
            first, *others = (random.integers(size) for size in depth.shape)
            depth[(slice(first, first + 8), *others)] = random.choice([0, 255])
        return weights

    return draw


def after_relu(drawn, random):
    """Mostly small, with some large ones, and one run in which all are the largest."""
    values = np.minimum(random.exponential(25, drawn.shape), 255)
    values.flat[:40] = 255
    return values


def product_of_bytes(depth, shows, weights):
    return OnnxCase(
        f"""(uint8[n,{depth}] x, uint8[{depth},83] w) => (int32[n,83] y) {{
            zero = Constant<value=uint8{{7}}>()  middle = Constant<value=uint8{{128}}>()
            y = MatMulInteger(x, w, zero, middle)
        }}""",
        shows,
        ONE_FREE_SIZE,
        {"w": weights, "x": lambda drawn, _: np.where(drawn > 128, 255, drawn)},
    )


def convolution_of_bytes(image, weights, attributes, shows, spread=20):
    return OnnxCase(
        f"""(uint8{image} x, uint8{weights} w) => (int32[?,?,?,?] y) {{
            zero = Constant<value=uint8{{0}}>()  middle = Constant<value=uint8{{128}}>()
            y = ConvInteger<{attributes}>(x, w, zero, middle)
        }}""",
        shows,
        values={"w": bell(spread)},
    )


def rectified_layer(image, weights, product):
    """Its scales are 1 and its sums small, so the floats hold them exactly."""
    return OnnxCase(
        f"""(uint8{image} x, uint8{weights} w) => (float[{",".join("?" * (image.count(",") + 1))}] y) {{
            one = Constant<value_float=1.0>()  middle = Constant<value=uint8{{128}}>()
            rows = DequantizeLinear(x, one)  columns = DequantizeLinear(w, one, middle)
            y = {product}(rows, columns)
        }}""",
        ["mostly_small"],
        ONE_FREE_SIZE,
        {"w": bell(35), "x": after_relu},
        tolerance=0,
    )


def blocks(random):
    numbers = random.standard_normal((37, 256), np.float32)
    stored = [quantized(numbers, name) for name in FORMATS]

    def products(x):
        results = []
        for weights in map(ops.constant, stored):
            whole = ops.dequantize_blocks(weights)
            results += [ops.quantized_linear(x, weights), ops.linear(x, whole), x[:, :37] @ whole]
        return ops.concat(results, 1)

    def in_numpy(x):
        return np.hstack(
            [y for w in map(decoded, stored) for y in (rounded_to_bytes(x) @ w.T, x @ w.T, x[:, :37] @ w)]
        )

    return products, in_numpy


def bf16(random):
    w = random.standard_normal((127, 150), np.float32)

    def rounded(x):
        return x.astype(ml_dtypes.bfloat16).astype(np.float32)

    return lambda x: x @ ops.constant(w), lambda x: rounded(x) @ rounded(w)


def i16(random):
    w, keys, values = (random.standard_normal(shape, np.float32) for shape in [(127, 64), (70, 64), (70, 48)])

    def layers(x):
        queries = (x @ ops.constant(w / 11))[None, None]
        return ops.scaled_dot_product_attention(queries, keys[None, None], values[None, None])[0, 0]

    def in_numpy(x):
        weights = np.exp(x @ (w / 11) @ keys.T / 8)
        return weights / weights.sum(1, keepdims=True) @ values

    return layers, in_numpy


NARROW_CASES = {
    "any_bytes": product_of_bytes(70, ["in_words"], lambda drawn, _: drawn),
    "pairs_of_bytes": product_of_bytes(100, ["pairs_fit"], bell(26)),
    "quads_of_bytes": product_of_bytes(136, ["quads_fit"], bell(10)),
    "two_inputs_of_bytes": OnnxCase(
        "(uint8[2,n,45] a, uint8[2,45,19] b) => (int32[2,n,19] y) { y = MatMulInteger(a, b) }",
        ["in_words"],
        ONE_FREE_SIZE,
    ),
    "rectified_rows": rectified_layer("[n,96]", "[96,70]", "MatMul"),
    "rectified_image": rectified_layer("[1,32,n,5]", "[40,32,3,3]", "Conv<pads=[1,1,1,1], strides=[2,1]>"),
    "image_of_bytes": convolution_of_bytes(
        "[2,3,13,9]", "[21,3,5,5]", "pads=[2,1,2,0], strides=[2,1]", ["in_words"]
    ),
    "groups_of_bytes": convolution_of_bytes(
        "[1,40,9,8]", "[36,20,3,3]", "group=2, pads=[1,1,1,1]", ["in_words"]
    ),
    "depthwise_bytes": convolution_of_bytes(
        "[1,43,9,8]", "[43,1,3,3]", "group=43, pads=[1,1,1,1]", ["groups=43"]
    ),
    "winograd_of_bytes": convolution_of_bytes("[1,64,23,26]", "[70,64,3,3]", "pads=[1,1,1,0]", ["i8["], 60),
    "dynamic_quantization": OnnxCase(
        """(float[n,64] x, uint8[64,40] w) => (int32[n,40] y, float scale) {
            doubled = Add(x, x)  codes, scale, zero = DynamicQuantizeLinear(doubled)
            middle = Constant<value=uint8{128}>()  y = MatMulInteger(codes, w, zero, middle)
        }""",
        ["tracks_range"],
        ONE_FREE_SIZE,
    ),
    "table": OnnxCase(
        """(uint8[n,301] x) => (int8[n,301] y) {
            scale = Constant<value=float{0.043}>()  zero = Constant<value=uint8{120}>()
            next_scale = Constant<value=float{0.031}>()  next_zero = Constant<value=int8{-90}>()
            a = DequantizeLinear(x, scale, zero)  gate = Sigmoid(a)  b = Mul(a, gate)
            y = QuantizeLinear(b, next_scale, next_zero)
        }""",
        ["tabulated"],
        ONE_FREE_SIZE,
    ),
    "narrow_weights": OnnxCase(
        """(float[n,270] x, int8[270,245] w, float[245] w_scale) => (float[n,245] y) {
            columns = DequantizeLinear(w, w_scale)  y = MatMul(x, columns)
        }""",
        ["i8["],
        ONE_FREE_SIZE,
    ),
    "halves": OnnxCase(
        "(float16[n,131] x, float16[131,150] w) => (float16[n,150] y) { y = MatMul(x, w) }",
        ["matmul"],
        ONE_FREE_SIZE,
        tolerance=2**-10,
    ),
    "winograd_of_halves": OnnxCase(
        """(float[n,96,13,15] x, float16[90,96,3,3] w) => (float[n,90,13,15] y) {
            filter = Cast<to=1>(w)  y = Conv<pads=[1,1,1,1]>(x, filter)
        }""",
        ["winograd_product"],
        [{"n": 1}],
        {"w": lambda drawn, _: np.where(np.arange(90)[:, None, None, None] == 37, drawn.round(), drawn)},
    ),
    "blocks": CapturedCase(blocks, 256, ["pack_rows"]),
    "i16": CapturedCase(i16, 127, ["round_rows", "i16["], ["--precision=i16"], tolerance=1e-3),
    "bf16": CapturedCase(bf16, 127, ["bf16["], ["--precision=bf16"]),
}

"""One file for every size, however the model computes with its sizes and whatever it calls them."""

import numpy as np
import onnx
import pytest

import kiln
from tests.onnx.sessions import expect_one_file_agrees, parse

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def images(*sizes):
    return [{"x": floats(1, 2, *size)} for size in sizes]


def chain(step, count):
    """Each step makes {y} from {x}, and may number its other values with {i}."""
    names = ["x", *(f"v{i}" for i in range(1, count)), "y"]
    return "\n".join(step.format(x=names[i], y=names[i + 1], i=i) for i in range(count))


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize(
    "layer",
    [
        "Conv<strides=[2,2], auto_pad={mode}>({{x}}, w)",
        "AveragePool<kernel_shape=[3,5], strides=[3,2], count_include_pad=1, auto_pad={mode}>({{x}})",
        "AveragePool<kernel_shape=[3,4], strides=[2,2], auto_pad={mode}>({{x}})",
    ],
)
def test_same_padding_gives_plain_sizes(tmp_path, layer, mode):
    steps = chain("{y} = " + layer.format(mode=f'"{mode}"'), 5 if "Conv" in layer else 2)
    model = parse(f"(float[1,2,h,w] x) => (float[] y) {{ {steps} }}", w=floats(2, 2, 3, 3))
    expect_one_file_agrees(model, tmp_path, *images((65, 96), (2, 7), (35, 34)))
    if "Conv" in layer:
        assert kiln.load(tmp_path / "model.kiln").outputs["y"].shape[2] == "floordiv(h + 31, 32)"


def test_padding_that_is_computed_in_floats_is_known_before_the_run(tmp_path):
    step = """h{i} = Shape<start=2, end=3>({x})
        real{i} = Cast<to=1>(h{i})
        half{i} = Div(real{i}, stride)
        up{i} = Ceil(half{i})
        count{i} = Cast<to=7>(up{i})
        reach{i} = Mul(count{i}, two)
        short{i} = Sub(reach{i}, h{i})
        pads{i} = Concat<axis=0>(before, short{i}, zero)
        padded{i} = Pad({x}, pads{i})
        {y} = MaxPool<kernel_shape=[2,1], strides=[2,1]>(padded{i})"""
    model = parse(
        f"(float[1,2,h,3] x) => (float[] y) {{ {chain(step, 6)} }}",
        stride=np.float32(2),
        two=2,
        before=[0] * 6,
        zero=[0],
    )
    expect_one_file_agrees(model, tmp_path, *images((129, 3), (1, 3), (64, 3)))
    assert kiln.load(tmp_path / "model.kiln").outputs["y"].shape[2] == "floordiv(h + 63, 64)"


def test_windows_that_are_padded_by_a_remainder(tmp_path):
    step = """n{i} = Shape({x})
        over{i} = Mod(n{i}, seven)
        short{i} = Sub(seven, over{i})
        after{i} = Mod(short{i}, seven)
        pads{i} = Concat<axis=0>(zero, after{i})
        padded{i} = Pad({x}, pads{i})
        windows{i} = Reshape(padded{i}, rows)
        mixed{i} = Softmax(windows{i})
        flat{i} = Reshape(mixed{i}, all)
        {y} = Slice(flat{i}, zero, n{i})"""
    model = parse(
        f"(float[n] x) => (float[] y) {{ {chain(step, 24)} }}", seven=[7], zero=[0], rows=[-1, 7], all=[-1]
    )
    expect_one_file_agrees(model, tmp_path, *({"x": floats(n)} for n in (1, 7, 30)))
    assert kiln.load(tmp_path / "model.kiln").outputs["y"].shape == ("n",)


def test_repeated_differences(tmp_path):
    step = "tail{i} = Slice({x}, one, end)\n head{i} = Slice({x}, zero, last)\n {y} = Sub(tail{i}, head{i})"
    model = parse(
        f"(float[n] x) => (float[] y) {{ {chain(step, 12)} }}", zero=[0], one=[1], last=[-1], end=[2**63 - 1]
    )
    expect_one_file_agrees(model, tmp_path, *({"x": floats(n)} for n in (0, 5, 12, 40)))
    assert kiln.load(tmp_path / "model.kiln").outputs["y"].shape == ("max(n - 12, 0)",)


def test_sizes_whose_text_would_double_at_every_step_survive_each_format(tmp_path):
    step = """n{i} = Shape({x})
        third{i} = Div(n{i}, three)
        stop{i} = Sub(n{i}, third{i})
        head{i} = Slice({x}, one, stop{i})
        tail{i} = Slice({x}, stop{i}, most)
        {y} = Concat<axis=0>(tail{i}, head{i})"""
    model = parse(f"(float[n] x) => (float[] y) {{ {chain(step, 40)} }}", three=[3], one=[1], most=[90])
    x = floats(100)
    (expected,) = expect_one_file_agrees(model, tmp_path, {"x": x}, {"x": x[:7]}).run(None, {"x": x})
    program = kiln.capture(model)
    program.save(tmp_path / "model.kir")
    (tmp_path / "model.txt").write_text(str(program))
    assert len(str(program)) < 200_000
    for name in "model.kir", "model.txt":
        assert str(kiln.capture(tmp_path / name)) == str(program)
    np.testing.assert_array_equal(kiln.compile(tmp_path / "model.txt", target="host")(x), expected)


@pytest.mark.parametrize(("opset", "mode"), [(9, "nearest"), (10, "nearest"), (10, "linear"), (13, "linear")])
def test_scales_that_are_computed_from_shapes(tmp_path, opset, mode):
    resize = {9: "Upsample", 10: "Resize", 13: "Resize"}[
        opset
    ] + f'<mode="{mode}">(x, {"," * (opset > 10)} scales)'
    model = parse(
        f"""(float[1,2,h,w] x, float[1,2,p,q] like) => (float[] y) {{
            small = Shape(x)
            large = Shape(like)
            a = Cast<to=1>(small)
            b = Cast<to=1>(large)
            scales = Div(b, a)
            y = {resize}
        }}""",
        opset,
    )
    pairs = [((3, 5), (7, 11)), ((4, 4), (4, 8))] + [((9, 10), (4, 7))] * (opset > 9)
    expect_one_file_agrees(
        model, tmp_path, *({"x": floats(1, 2, *a), "like": floats(1, 2, *b)} for a, b in pairs)
    )


def test_axes_of_one_name_may_differ_unless_the_graph_ties_them(tmp_path):
    model = parse(
        "(float[n,n] a, float[n] b, float[n] c) => (float[] p, float[] q) { p = Neg(a)\n q = Add(b, c) }"
    )
    expect_one_file_agrees(model, tmp_path, {"a": floats(2, 3), "b": floats(4), "c": floats(4)})
    executable = kiln.load(tmp_path / "model.kiln")
    assert executable.dims == {"n": (0, None)}
    assert executable.inputs["b"].shape == ("n",)
    with pytest.raises(kiln.InputError, match="input 'c': expected f32\\[n\\]"):
        executable(floats(2, 3), floats(4), floats(5))


def test_a_bound_holds_for_every_axis_of_its_name(tmp_path):
    model = parse("(float[n] a, float[n] b) => (float[] p, float[] q) { p = Neg(a)\n q = Neg(b) }")
    for source in model, kiln.capture(model):
        assert kiln.compile(source, dims={"n": 3}, target="host").inputs["b"].shape == (3,)
        with pytest.raises(kiln.InputError, match="at most 4"):
            kiln.compile(source, dims={"n": (1, 4)}, target="host")(floats(2), floats(5))


def test_a_branch_ties_axes_only_while_it_runs(tmp_path):
    model = parse("""(float[b,n] hidden, float[b,n] past, float[b,n] mask, bool[1] cached) => (float[] y) {
        y = If(cached) <then_branch = later () => (float[] a) { a = Add(past, mask) },
                        else_branch = first () => (float[] b) { b = Mul(hidden, mask) }>
    }""")
    first = {"hidden": floats(2, 5), "past": floats(1, 0), "mask": floats(2, 5), "cached": np.array([False])}
    later = first | {"hidden": floats(1, 1), "past": floats(2, 5), "cached": np.array([True])}
    session = expect_one_file_agrees(model, tmp_path, first, later)
    assert "stretch" not in str(kiln.capture(model))
    with pytest.raises(kiln.Error, match="this branch needs the axes of that name to have one size"):
        session.run(None, later | {"past": floats(2, 4)})


UPSAMPLED = """(float[1,2,height,width] x) => (float[] y) {
    coarse = MaxPool<kernel_shape=[1,1], strides=[32,32]>(x)
    fine = MaxPool<kernel_shape=[1,1], strides=[4,4]>(x)
    large = Resize(coarse, , scales)
    y = Add(fine, large)
}"""


def test_a_size_that_does_not_fit_is_explained_in_the_users_terms():
    model = parse(UPSAMPLED, scales=np.float32([1, 1, 8, 8]))
    model.graph.node[-1].name = "merge"
    with pytest.raises(kiln.InputError) as refusal:
        kiln.compile(model, target="host")(floats(1, 2, 500, 500))
    assert str(refusal.value) == (
        "height must be a multiple of 32, got 500 on axis 2 of input 'x' "
        "(merge: sizes must be equal, or 1, to broadcast)"
    )


def test_the_tools_choose_sizes_that_fit_and_inspect_names_the_rule(build, output_of, tmp_path):
    model = parse(UPSAMPLED.replace("32,32", "48,48"), scales=np.float32([1, 1, 12, 12]))
    model.graph.node[-1].name = "very/long/name" * 20
    onnx.save(model, tmp_path / "model.onnx")
    command = build / "bin/kiln"
    output_of(command, "verify", tmp_path / "model.onnx", "--target", "host")
    output_of(command, "compile", tmp_path / "model.onnx", "-o", tmp_path / "model.kiln", "--target", "host")
    assert "f32[1, 2, 141, 141]" in output_of(command, "bench", tmp_path / "model.kiln", "--seconds", "0.01")
    lines = output_of(command, "inspect", tmp_path / "model.kiln").splitlines()[1:]
    assert max(map(len, lines)) <= 100
    assert any("height" in line and "must be a multiple of 48" in line for line in lines)


def test_inspect_makes_no_rule_of_a_limit_that_moves_with_another_size(build, output_of, tmp_path):
    model = parse("""(float[rows, width] x, float[count] y) => (float[] z) {
        zero = Constant<value_int = 0>()
        one = Constant<value_int = 1>()
        size = Size(x)
        half = Constant<value_int = 2>()
        halved = Div(size, half)
        some = Range(zero, halved, one)
        z = Gather(y, some)
    }""")
    onnx.save(model, tmp_path / "model.onnx")
    output_of(
        build / "bin/kiln", "compile", tmp_path / "model.onnx", "-o", tmp_path / "m.kiln", "--target=host"
    )
    report = output_of(build / "bin/kiln", "inspect", tmp_path / "m.kiln")
    assert "Checked in each call" in report
    assert "must be at" not in report


@pytest.mark.parametrize(("tokens", "total"), [("s1", 256), ("1", 129)])
def test_the_tools_give_a_decoder_a_mask_for_its_whole_cache(build, output_of, tmp_path, tokens, total):
    model = parse(
        f"""(float[1,s0] past, float[1,{tokens}] new, int64[1,s2] mask) => (float[] present, int64[] seen) {{
            present = Concat<axis=1>(past, new)
            count = Size(present)
            at = Range(zero, count, one)
            seen = Gather<axis=1>(mask, at)
        }}""",
        zero=0,
        one=1,
    )
    onnx.save(model, tmp_path / "model.onnx")
    command = build / "bin/kiln"
    assert "seen  error 0.0e+00" in output_of(command, "verify", tmp_path / "model.onnx", "--target", "host")
    assert f"i64[1, {total}]" in output_of(command, "bench", tmp_path / "model.onnx", "--seconds", "0.01")


@pytest.mark.parametrize("threshold", [", least", ""])
def test_suppression_with_every_size_and_setting_free(tmp_path, threshold):
    model = parse(
        f"""(float[b,n,4] boxes, float[b,c,n] scores, int64[1] limit, float[1] overlap, float[1] least)
            => (int64[?,3] y) {{ y = NonMaxSuppression(boxes, scores, limit, overlap{threshold}) }}"""
    )
    # A coarse grid brings ties, empty boxes and overlaps that meet the threshold exactly.
    calls = [
        {
            "boxes": RANDOM.integers(0, 7, (2, count, 4)).astype(np.float32),
            "scores": RANDOM.integers(0, 9, (2, 3, count)).astype(np.float32),
            "limit": np.array([limit]),
            "overlap": np.float32([overlap]),
            "least": np.float32([least]),
        }
        for count in (1, 16, 17, 200)
        for limit, overlap, least in ((0, 0.5, 0), (5, 0, 3), (2**63 - 1, 0.25, 1), (99, 1, 4), (9, 0.5, 8))
    ]
    expect_one_file_agrees(model, tmp_path, *calls)


def test_suppression_of_boxes_that_are_sorted_into_strips(tmp_path):
    model = parse(
        """(float[1,n,4] boxes, float[1,2,n] scores, int64[1] limit, float[1] overlap) => (int64[?,3] y) {
            y = NonMaxSuppression(boxes, scores, limit, overlap)
        }"""
    )

    def call(overlap, spread, largest):
        low = RANDOM.integers(-spread, spread + 1, (1, 3000, 2))
        sides = RANDOM.integers(0, 30, low.shape) * np.where(RANDOM.random((1, 3000, 1)) < 0.02, largest, 1)
        boxes, scores = np.concatenate([low, low + sides], 2), RANDOM.random((1, 2, 3000), np.float32)
        return {
            "boxes": np.float32(boxes),
            "scores": scores,
            "limit": np.array([3000]),
            "overlap": np.float32([overlap]),
        }

    expect_one_file_agrees(
        model, tmp_path, call(0.5, 300, 1), call(0, 2000, 100), call(0.3, 0, 3), call(0.1, 10**6, 10**4)
    )


def test_the_tools_follow_a_name_that_is_a_sum_and_a_check_within_a_branch(build, output_of, tmp_path):
    model = parse(
        """(float[past] old, float[length] new, float["past + length"] mask, bool c) => (float[] y) {
            all = Concat<axis=0>(old, new)
            count = Size(all)
            at = Range(zero, count, one)
            masked = Gather(mask, at)
            y = If(c) <then_branch = a () => (float[] p) { p, positions = TopK(masked, twenty) },
                       else_branch = b () => (float[] q) { q = Identity(masked) }>
        }""",
        zero=0,
        one=1,
        twenty=[20],
    )
    onnx.save(model, tmp_path / "model.onnx")
    assert "error 0.0e+00" in output_of(
        build / "bin/kiln", "verify", tmp_path / "model.onnx", "--target", "host"
    )
    assert "f32[256]" in output_of(build / "bin/kiln", "bench", tmp_path / "model.onnx", "--seconds", "0.01")

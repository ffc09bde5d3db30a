"""--max-error."""

import html
import itertools
import json

import numpy as np
import onnxruntime
import pytest

import kiln
from bench.models.synthetic import GraphWriter
from kiln import ops
from tests.quantization.blocks import error_of
from tests.quantization.layers import normal

WIDTH, ROWS = 256, 64
NAMES = ["/body/first", "/body/second", "/body/third", "<b>head</b>"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Residual layers that add ever less, and a head that carries the whole result."""
    graph, value = GraphWriter(), "x"
    for name, gain in zip(NAMES[:3], (1, 0.1, 0.01), strict=True):
        product = graph.op("MatMul", value, graph.constant(graph.normal(WIDTH, WIDTH) * gain / 16), name=name)
        value = graph.op("Add", value, graph.op("Tanh", product))
    value = graph.op("MatMul", value, graph.constant(graph.normal(WIDTH, WIDTH) / 16), name=NAMES[3])
    return graph.save(
        tmp_path_factory.mktemp("budget") / "model.onnx", ["batch", WIDTH], value, ["batch", WIDTH]
    )


def samples(count=9):
    random = np.random.default_rng(1)
    return [random.standard_normal((ROWS, WIDTH), np.float32) for _ in range(count)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("my samples")
    for number, x in enumerate(samples()):
        (root / str(number)).mkdir()
        np.save(root / str(number) / "x.npy", x)
    for stray in (".ipynb_checkpoints", "notes"):
        (root / stray).mkdir()
    np.save(root / "labels.npy", np.arange(9))
    return root


def unseen_error(model, compiled):
    x = normal(200, WIDTH)
    return error_of(compiled(x), onnxruntime.InferenceSession(model).run(None, {"x": x})[0])


@pytest.mark.parametrize(
    ("bound", "formats"),
    [
        (5e-6, [None, None, "i16", None]),
        (6e-4, ["i16", "i16", "int8", "i16"]),
        (3e-3, ["i16", "int8", "int8", "i16"]),
        (5e-2, ["int8"] * 4),
    ],
)
def test_the_bound_holds_on_other_inputs_and_is_spent_where_it_buys_most(model, bound, formats):
    compiled = kiln.compile(model, max_error=bound, calibration=iter(samples()))
    assert [compiled.options["format"].get(name) for name in NAMES] == formats
    (measured,) = compiled.options["measured"]["errors"].values()
    assert measured <= bound
    assert unseen_error(model, compiled) == pytest.approx(measured, rel=0.2)


def test_saved_options_give_the_same_bytes_without_samples(command, model, folder, tmp_path):
    first, second, config = tmp_path / "1.kiln", tmp_path / "2.kiln", tmp_path / "choices.json"
    summary = command(
        "compile", model, "-o", first, "--max-error=3e-3", "--calibration", folder, "--save-config", config
    )
    assert "Within an error of 3.0e-03" in summary
    assert "3 of the 9 samples" in summary
    assert command("compile", model, "-o", second, "--config", config) == summary
    assert first.read_bytes() == second.read_bytes()
    kiln.compile(model, **kiln.load(first).options).save(second)
    assert first.read_bytes() == second.read_bytes()
    kiln.compile(model, max_error=np.float64(3e-3), calibration=samples()).save(second)
    assert first.read_bytes() == second.read_bytes()

    assert "Their error has not been measured" in command(
        "compile", model, "-o", second, "--config", config, f"--format={NAMES[3]}=bf16"
    )
    assert "\nint8 " in command(
        "verify", model, "--config", config, "--inputs", folder / "0", "--target=host"
    )


def test_inspect_and_its_page_show_each_product(command, model, folder, tmp_path):
    file, page = tmp_path / "m.kiln", tmp_path / "m.html"
    summary = command("compile", model, "-o", file, "--max-error=3e-3", "--calibration", folder / "4")
    assert "the same sample" in summary
    report = command("inspect", file)
    assert summary in report
    assert all(name in report for name in NAMES)
    command("inspect", file, "--html", page)
    assert "times as fast as in f32" in page.read_text()
    assert "<b>head" in html.unescape(page.read_text())
    assert "<b>head" not in page.read_text()


def test_a_bound_that_only_f32_meets_gives_the_f32_file(command, model, folder, tmp_path):
    summary = command(
        "compile", model, "-o", tmp_path / "m.kiln", "--max-error=1e-9", "--calibration", folder
    )
    assert "Only f32 meets this bound" in summary
    (x,) = samples(1)
    np.testing.assert_array_equal(kiln.load(tmp_path / "m.kiln")(x), kiln.compile(model)(x))
    with pytest.warns(UserWarning, match="only f32 meets it"):
        kiln.compile(model, max_error=1e-9, calibration=[x], exempt="*first")


@pytest.mark.parametrize(("level", "formats"), [("aarch64", set()), ("aarch64-dot", {"int8"})])
def test_no_format_is_taken_that_is_slower_on_the_target(command, model, folder, tmp_path, level, formats):
    file = tmp_path / "m.kiln"
    summary = command(
        "compile", model, "-o", file, "--max-error=0.5", "--calibration", folder, "--target", level
    )
    assert (
        set(json.loads(command("inspect", file, "--json"))["options"].get("format", {}).values()) == formats
    )
    assert ("No product would be faster" in summary) == (not formats)


def test_one_row_against_large_weights_takes_blocks():
    w = normal(2048, 4096)
    x, *others = (normal(1, 2048) for _ in range(4))
    compiled = kiln.compile(lambda x: x @ ops.constant(w), (x,), max_error=0.15, calibration=others)
    assert list(compiled.options["format"].values()) == ["q4_K"]
    assert error_of(compiled(x), x @ w) < 0.15


def test_it_combines_with_exemptions_a_memory_budget_and_stages(model):
    options = {"max_error": 5e-2, "calibration": samples(), "exempt": ["/body/s*"]}
    plain = kiln.compile(model, **options)
    assert plain.options["format"] == dict.fromkeys([NAMES[0], *NAMES[2:]], "int8")
    (x,) = samples(1)
    for more in ({"memory_budget": "700KiB", "dims": {"batch": (1, ROWS)}}, {"stages": 2}):
        assert error_of(kiln.compile(model, **options, **more)(x), plain(x)) < 2e-3


def test_for_integers_it_bounds_the_share_that_change():
    w = normal(WIDTH, 100)

    def classify(x):
        return ops.argmax(x @ ops.constant(w), 1)

    x, *others = (normal(2000, WIDTH) for _ in range(7))
    for bound, wanted in ((5e-3, "i16"), (0.1, "int8")):
        compiled = kiln.compile(classify, (x,), max_error=bound, calibration=others)
        assert list(compiled.options["format"].values()) == [wanted]
        assert np.mean(compiled(x) != (x @ w).argmax(1)) <= bound


def test_a_small_output_is_bounded_by_its_own_size():
    w = normal(WIDTH, WIDTH)

    def two(x):
        return 1e6 * x, 1e-6 * (x @ ops.constant(w))

    x, *others = samples()
    assert error_of(kiln.compile(two, (x,), max_error=1e-3, calibration=others)(x)[1], 1e-6 * (x @ w)) < 1e-3


def test_products_in_loops_products_of_one_source_and_entry_points_without_samples():
    w, v = normal(WIDTH, WIDTH) / 16, normal(WIDTH, WIDTH) / 16

    def layers(x):
        for weights in (w, v):
            x = x @ ops.constant(weights)
        return ops.repeat(3, lambda _, given: [ops.tanh(given[0] @ ops.constant(w))], [x])[0]

    x, *others = samples()
    functions, examples = (
        {"other": lambda x: x @ ops.constant(v), "layers": layers},
        {"other": (x,), "layers": (x,)},
    )
    compiled = kiln.compile(functions, examples, max_error=0.1, calibration={"layers": others})
    assert sorted(compiled.options["format"].values()) == ["i16", "int8", "int8"]
    assert error_of(compiled.entries["layers"](x), kiln.jit(layers)(x)) < 0.1
    assert error_of(compiled(x), x @ v) < 1e-6


def test_state_carries_over_from_sample_to_sample():
    w, (x, *others) = normal(WIDTH, WIDTH), samples(13)
    kept = kiln.Variable("kept", np.zeros_like(x))
    functions = {"put": lambda x: kept.write(x @ ops.constant(w)), "get": kept.read}
    calls = [item for each in others for item in ({"put": each}, {"get": ()})]
    for given in (calls, {"put": others, "get": [()]}):
        compiled = kiln.compile(functions, {"put": (x,)}, max_error=1e-3, calibration=given)
        assert list(compiled.options["format"].values()) == ["i16"]
        compiled(x)
        (measured,) = compiled.options["measured"]["errors"].values()
        assert error_of(compiled.entries["get"](), x @ w) == pytest.approx(measured, rel=0.2)


def test_a_branch_that_no_sample_takes_stays_exact():
    w, v, (x, *others) = normal(WIDTH, WIDTH), normal(WIDTH, WIDTH), samples()

    def either(x, first):
        return ops.conditional(first, lambda: x @ ops.constant(w), lambda: x @ ops.constant(v))[0]

    compiled = kiln.compile(
        either, (x, np.True_), max_error=0.1, calibration=[(each, True) for each in others]
    )
    assert compiled.options["measured"]["untested"] == 1
    assert error_of(compiled(x, False), x @ v) < 1e-6 < error_of(compiled(x, True), x @ w)


@pytest.mark.parametrize(
    "useless", [np.zeros((0, WIDTH)), np.zeros((ROWS, WIDTH)), np.full((ROWS, WIDTH), np.nan)]
)
def test_samples_that_show_nothing_prove_nothing(model, useless):
    with pytest.warns(UserWarning, match="no output of the samples depends on one"):
        kiln.compile(model, max_error=0.1, calibration=[useless.astype("f")])


@pytest.mark.parametrize("masked", [-1e4, -1e9, -np.inf])
def test_masked_logits_hide_no_error(masked):
    w, (x, *others) = normal(WIDTH, WIDTH), samples()
    is_kept = np.arange(WIDTH) < 200
    compiled = kiln.compile(
        lambda x: ops.where(is_kept, x @ ops.constant(w), masked), (x,), max_error=1e-3, calibration=others
    )
    assert error_of(compiled(x)[:, is_kept], (x @ w)[:, is_kept]) < 1e-3


def test_any_iterable_will_do():
    w, buffer = normal(WIDTH, WIDTH), np.empty((ROWS, WIDTH), np.float32)

    def refilled():
        for x in samples():
            buffer[...] = x
            yield {"scale": 2, "x": buffer}

    first, *others = (
        kiln.compile(
            lambda x, scale: x @ ops.constant(w) * scale,
            (buffer, np.float32(1)),
            max_error=0.1,
            calibration=given,
        ).options
        for given in (
            [(x, 2) for x in samples()],
            [[x, 2.0] for x in samples()],
            refilled(),
            itertools.repeat((samples()[0], 2)),
        )
    )
    assert others[:2] == [first, first]
    assert others[2]["measured"]["samples"] == 256


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "max-error needs real inputs"),
        ({"calibration": []}, "there are no samples"),
        (
            {"calibration": [*samples(2), normal(3, 5)]},
            r"sample 2 does not fit .* 'x': expected f32\[batch,256\], got f32\[3,5\]",
        ),
        ({"calibration": [np.zeros((3, WIDTH))]}, r"got f64\[3,256\]"),
        ({"calibration": [{"y": normal(3, WIDTH)}]}, r"expected the inputs \['x'\], got \['y'\]"),
        ({"calibration": [(normal(3, WIDTH), 1)]}, "got 2 values"),
        ({"calibration": samples(1), "precision": "i16"}, "chooses the formats itself"),
        ({"calibration": samples(1), "format": {NAMES[0]: "f32"}}, "chooses the formats itself"),
        ({"calibration": samples(1), "max_error": 0}, "above 0 and below 1"),
        ({"calibration": samples(1), "max_error": "1%"}, "above 0 and below 1"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(kiln.CompileError, match=message):
        kiln.compile(model, **{"max_error": 1e-2, **options})


def test_a_sample_on_which_the_model_fails_is_named():
    table, w = normal(10, WIDTH), normal(WIDTH, WIDTH)
    with pytest.raises(kiln.CompileError, match=r"fails on sample 1: .*index 10"):
        kiln.compile(
            lambda ids: ops.embedding(ids, ops.constant(table)) @ ops.constant(w),
            (np.arange(3),),
            max_error=1e-2,
            calibration=[[1, 2, 3], [1, 10, 3]],
        )


def test_the_command_says_what_is_wrong_with_a_folder(command, model, tmp_path):
    def refusal(*more):
        return command("compile", model, "-o", tmp_path / "m.kiln", "--max-error=1e-2", *more, status=1)

    assert "--calibration DIR" in refusal()
    assert "cannot read" in refusal("--calibration", tmp_path / "none")
    assert "no .npy files" in refusal("--calibration", tmp_path)
    np.save(tmp_path / "y.npy", normal(2, WIDTH))
    assert "x.npy, which is missing" in refusal("--calibration", tmp_path)
    np.save(tmp_path / "x.npy", normal(2, 3))
    assert f"{tmp_path} does not fit the model: input 'x'" in refusal("--calibration", tmp_path)
    assert not (tmp_path / "m.kiln").exists()


def test_other_samples_miss_the_cache(model, tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE", str(tmp_path / "cache"))
    first, again, other = (
        kiln.compile(model, max_error=5e-2, calibration=[x * gain for x in samples(2)]).options
        for gain in (1, 1, 9)
    )
    assert first == again != other

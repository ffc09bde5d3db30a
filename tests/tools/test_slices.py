"""Slices as a user meets them: models from PyTorch, the process's size, and what the commands say."""

import re
import subprocess

import numpy as np
import onnx
import pytest

import kiln

torch = pytest.importorskip("torch", reason="these tests need PyTorch")
nn = torch.nn

from bench.models.unet import UNet  # noqa: E402
from bench.models.weights import randomized  # noqa: E402

MIB = 1 << 20


class Gated(nn.Module):
    """A global pool in the middle, and bilinear upsampling at the end."""

    def __init__(self):
        super().__init__()
        self.first, self.gate = nn.Conv2d(1, 32, 5, 2, 2), nn.Conv2d(32, 32, 1)
        self.second, self.last = nn.Conv2d(32, 32, 5, padding=2), nn.Conv2d(32, 1, 3, padding=1)

    def forward(self, x):
        x = self.second(self.first(x).relu())
        x = x * self.gate(x.mean((2, 3), keepdim=True)).sigmoid()
        return self.last(nn.functional.interpolate(x, scale_factor=2, mode="bilinear"))


class Decoder(nn.Module):
    """Gives only the best of many words."""

    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(100, 64), nn.Linear(64, 4000)
        self.project, self.wide, self.narrow = nn.Linear(64, 192), nn.Linear(64, 2048), nn.Linear(2048, 64)

    def forward(self, tokens):
        x = self.words(tokens)
        heads = self.project(x).unflatten(-1, (3, 2, 32)).permute(2, 0, 3, 1, 4)
        x = x + nn.functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
        return self.head(x + self.narrow(self.wide(x).relu())).log_softmax(-1).amax(-1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 8, batch_first=True)

    def forward(self, x):
        return self.lstm(x)[0]


def stylist():
    layers = [nn.ReflectionPad2d(2), nn.Conv2d(1, 24, 5), nn.InstanceNorm2d(24), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(24, 24, 3, padding=1), nn.GroupNorm(4, 24), nn.Conv2d(24, 1, 1))


def vocoder():
    layers = [nn.ConvTranspose1d(4, 64, 8, 4, 2), nn.LeakyReLU(), nn.Conv1d(64, 64, 5, padding=6, dilation=3)]
    return nn.Sequential(*layers, nn.Tanh(), nn.Conv1d(64, 1, 7, padding=3))


def made(model):
    torch.manual_seed(0)
    return randomized(model())


def compiled(model, shape, dtype="float32", **options):
    return kiln.compile(model, (kiln.TensorSpec(dtype, shape),), target="host", **options)


def expect_agrees(executable, model, x):
    with torch.no_grad():
        expected = model(x).numpy()
    actual = np.asarray(executable(x))
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())
    return actual


def savings(report, kind):
    return [saving["source"] for saving in report["memory_savings"] if saving["kind"] == kind]


def test_a_u_net_runs_in_one_loop_and_within_its_budget(build, output_of, report_of, tmp_path):
    model = made(lambda: UNet([16, 24, 32], classes=1))
    executable = compiled(model, (1, 3, 1000, 512), memory_budget="16MiB")
    assert len(savings(report_of(executable), "sliced")) == 1
    x = torch.randn(1, 3, 1000, 512)
    expected = expect_agrees(executable, model, x)

    def peak_bytes(*arguments):
        output_of("time", "--format=%M", f"--output={tmp_path}/peak", build / "bin/kiln-run", *arguments)
        return 1024 * int((tmp_path / "peak").read_text())

    np.save(tmp_path / "x.npy", x.numpy())
    for threads in 1, 3:
        options = [f"--input=x={tmp_path}/x.npy", f"--outputs={tmp_path}/out", f"--threads={threads}"]
        assert peak_bytes(tmp_path / "m.kiln", *options) - peak_bytes("--version") < 17 * MIB
        np.testing.assert_array_equal(np.load(next((tmp_path / "out").iterdir())), expected)


@pytest.mark.parametrize("spills", ["auto", "off"])
def test_a_global_pool_makes_a_second_loop(report_of, spills):
    model = made(Gated)
    dims = {"h": (8, 1024), "w": (8, 512)}
    executable = compiled(
        model, (1, 1, "h", "w"), dims=dims, memory_budget="9MiB", offload_activations=spills
    )
    report = report_of(executable)
    assert len(savings(report, "sliced")) == 2
    assert savings(report, "spilled in slices" if spills == "auto" else "recomputed")
    assert bool(report["remote_buffers"]) == (spills == "auto")
    for size in (1024, 512), (333, 9), (8, 511):
        expect_agrees(executable, model, torch.randn(1, 1, *size))


def test_a_norm_over_the_image_does_not_stop_it():
    model = made(stylist)
    executable = compiled(model, (2, 1, "h", 256), dims={"h": (4, 1024)}, memory_budget="8MiB")
    for height in 1024, 101, 4:
        expect_agrees(executable, model, 100 + torch.randn(2, 1, height, 256))


def test_tokens_are_sliced_where_one_sequence_is_too_large():
    model = made(Decoder)
    dims = {"batch": (1, 4), "length": (2, 2048)}
    executable = compiled(model, ("batch", "length"), "int64", dims=dims, memory_budget="8MiB")
    for shape in (1, 2048), (3, 777), (4, 2):
        expect_agrees(executable, model, torch.randint(100, shape))


def test_a_length_needs_no_bound_if_only_the_input_and_the_output_grow(build, output_of, report_of, tmp_path):
    model = made(vocoder)
    executable = compiled(model, (1, 4, "frames"), memory_budget="2MiB")
    left_out = [use["source"] for use in report_of(executable)["memory_uses"] if use["kind"] == "not covered"]
    assert [name.split()[0] for name in left_out] == ["input", "output"]
    assert "which has no bound" in output_of(build / "bin/kiln", "inspect", tmp_path / "m.kiln")
    output_of(build / "bin/kiln", "inspect", tmp_path / "m.kiln", "--html", tmp_path / "m.html")
    assert re.search(r"not covered.*sliced.*at a time", (tmp_path / "m.html").read_text(), re.DOTALL)
    for frames in 2, 50_001:
        expect_agrees(executable, model, torch.randn(1, 4, frames))


@pytest.mark.parametrize("most", [None, 16])
def test_an_item_of_a_batch_is_sliced_in_its_turn(report_of, most):
    model = made(lambda: UNet([16, 16], classes=1))
    dims = {"batch": (1, most), "h": (4, 512), "w": (4, 128)}
    report = report_of(executable := compiled(model, ("batch", 3, "h", "w"), dims=dims, slice_memory="2MiB"))
    assert len(savings(report, "sliced")) == 2
    assert report["arena_bytes"] < 3 * MIB
    expect_agrees(executable, model, torch.randn(3, 3, 200, 126))


def test_a_recurrent_model_runs_on_a_part_of_the_batch():
    model = made(Recurrent)
    executable = compiled(model, ("batch", 100, 4), memory_budget="1MiB")
    for batch in 1, 333:
        expect_agrees(executable, model, torch.randn(batch, 100, 4))


def test_a_dimension_that_more_grows_with_is_named():
    with pytest.raises(kiln.Error, match=r"upper bound on 'length', because the result of \S+ grows"):
        compiled(made(Decoder), (1, "length"), "int64", memory_budget="8MiB")


def test_the_smallest_budget_is_named_in_a_few_lines_and_works():
    model, options = made(Gated), {"dims": {"h": (8, 1024), "w": (8, 512)}}
    with pytest.raises(kiln.Error) as refusal:
        compiled(model, (1, 1, "h", "w"), memory_budget="1MiB", **options)
    lines = str(refusal.value).splitlines()
    assert len(lines) < 9
    assert max(map(len, lines[1:])) < 100
    smallest = re.search(r"the smallest that works is (\d+)KiB", lines[0])[1]
    assert int(smallest) < 6 * 1024
    executable = compiled(model, (1, 1, "h", "w"), memory_budget=f"{smallest}KiB", **options)
    expect_agrees(executable, model, torch.randn(1, 1, 67, 40))


@pytest.mark.parametrize("normalizes", [False, True])
def test_a_training_step_adds_up_the_gradients_of_its_slices(report_of, normalizes):
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16) if normalizes else nn.Identity(), nn.ReLU()]
    model = nn.Sequential(
        *layers, nn.Conv2d(16, 16, 3, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 5)
    )
    x, labels, loss = torch.randn(61, 1, 64, 64), torch.randint(5, (61,)), nn.functional.cross_entropy
    step = kiln.compile_training(model, loss, kiln.optim.SGD(lr=0.5), (x,), labels, memory_budget="6MiB")
    assert savings(report_of(step), "sliced")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(3):
        optimizer.zero_grad()
        expected = loss(model(x), labels)
        expected.backward()
        optimizer.step()
        assert float(step(x, labels)) == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize(
    ("shape", "options", "is_sliced"),
    [
        (("batch", 1, 256, 256), {}, True),
        (("batch", 1, 256, 256), {"slice": "off"}, False),
        ((1, 1, 128, 128), {}, False),
        ((1, 1, "h", "w"), {}, False),
        ((1, 1, 128, 128), {"slice": "on"}, True),
    ],
)
def test_with_no_budget_only_what_outgrows_the_cache_is_sliced(report_of, shape, options, is_sliced):
    model = made(Gated)
    executable = compiled(model, shape, **options)
    assert bool(savings(report_of(executable), "sliced")) == is_sliced
    expect_agrees(
        executable, model, torch.randn([{"batch": 3, "h": 30, "w": 40}.get(size, size) for size in shape])
    )


def test_a_bad_index_in_a_later_slice_fails_the_call_and_spoils_nothing():
    model = made(Decoder)
    executable = compiled(model, (40, 256), "int64", memory_budget="8MiB")
    tokens = torch.randint(100, (40, 256))
    with pytest.raises(kiln.Error, match="index 100 is out of range"):
        executable(torch.cat([tokens[1:], torch.full((1, 256), 100)]))
    expect_agrees(executable, model, tokens)


@pytest.mark.parametrize("options", ["--slice=off --slice-memory=1M", "--slice=on --stages=2"])
def test_slices_that_cannot_be_had_are_refused(build, tmp_path, options):
    model = build.parent / "examples/spirals.onnx"
    command = [build / "bin/kiln", "compile", model, "-o", tmp_path / "m.kiln", *options.split()]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    assert result.returncode == 1
    assert "--slice-memory" in result.stderr


class Ranges(nn.Module):
    """As transformers builds its masks."""

    def forward(self, x):
        return x.relu()[torch.arange(x.shape[0])[:, None, None], torch.arange(x.shape[1])[None, None]]


def test_axes_of_one_name_count_as_one_dimension():
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["b", 3])
    i = onnx.helper.make_tensor_value_info("i", onnx.TensorProto.INT64, ["b"])
    y = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["b", 3])
    graph = onnx.helper.make_graph([onnx.helper.make_node("Gather", ["x", "i"], ["y"])], "g", [x, i], [y])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])
    assert kiln.compile(model).batch_dim is None


@pytest.mark.parametrize(
    ("model", "shape", "expected"),
    [
        (Gated, ("batch", 1, "h", "w"), "batch"),
        (Gated, (1, 1, "h", "w"), None),
        (stylist, ("batch", 1, 8, 8), "batch"),
        (Recurrent, ("batch", "steps", 4), "batch"),
        (Ranges, ("batch", "length"), "batch"),
        (nn.ReLU, ("time", "batch"), "batch"),
        (lambda: nn.Softmax(0), ("n", "m"), "m"),
        (lambda: nn.BatchNorm1d(3, track_running_stats=False), ("batch", 3, 5), None),
    ],
)
def test_calls_can_be_split_along_the_dimension_that_the_file_names(report_of, model, shape, expected):
    executable = compiled(made(model), shape)
    assert executable.batch_dim == report_of(executable)["batch_dimension"] == expected
    if expected:
        x, axis = torch.randn([6 if isinstance(size, str) else size for size in shape]), shape.index(expected)
        parts = [np.asarray(executable(part.contiguous())) for part in x.split([2, 4], axis)]
        np.testing.assert_allclose(np.concatenate(parts, axis), executable(x), atol=1e-5)

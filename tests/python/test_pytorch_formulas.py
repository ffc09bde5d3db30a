"""Sizes that a model computes from its free ones."""

import math

import pytest

import kiln
from tests.python.modules import module_of

torch = pytest.importorskip("torch", reason="these tests need PyTorch")
nn, F = torch.nn, torch.nn.functional

IMAGE = kiln.TensorSpec("float32", (1, 2, "height", "width"))


def check(compiled, model, shapes):
    for shape in shapes:
        x = torch.rand(shape)
        got = [torch.from_numpy(each) for each in torch.utils._pytree.tree_leaves(compiled(x))]
        with torch.no_grad():
            torch.testing.assert_close(got, list(model(x)), rtol=1e-4, atol=1e-5)


def test_scales_round_as_floats_do():
    def model(x):
        return (
            F.interpolate(x, scale_factor=0.7, mode="bilinear"),
            F.interpolate(x, scale_factor=(1.1, 1 / 3)),
            F.interpolate(x, scale_factor=1.3, mode="bicubic", recompute_scale_factor=True),
            F.max_pool2d(F.interpolate(x, scale_factor=0.9, mode="nearest-exact"), 2).flatten(1),
            x.new_ones(math.ceil(x.shape[2] * (20 / x.shape[3])), round(x.shape[2] / 4)),
        )

    compiled = kiln.compile(
        module_of(model), IMAGE, dims={"height": (8, 200), "width": (8, 200)}, target="host"
    )
    assert int(90 * 0.7) == 62
    check(compiled, model, [(1, 2, 10, 12), (1, 2, 90, 170), (1, 2, 14, 9)])


def test_a_size_without_an_upper_bound_may_shrink():
    def model(x):
        return [F.interpolate(x, scale_factor=0.7).relu(), x[:, :, 1:] * 2]

    check(kiln.compile(module_of(model), IMAGE, target="host"), model, [(1, 2, 2, 3), (1, 2, 90, 11)])


def test_padding_to_whole_windows():
    def attend_in_windows(x, size):
        batch, height, width, channels = x.shape
        x = F.pad(x, (0, 0, 0, (size - width % size) % size, 0, (size - height % size) % size))
        rows, columns = x.shape[1] // size, x.shape[2] // size
        windows = x.roll((-1, -1), (1, 2)).view(batch, rows, size, columns, size, channels).transpose(2, 3)
        mixed = windows.reshape(-1, size * size, channels).softmax(1)
        x = mixed.view(batch, rows, columns, size, size, channels).transpose(2, 3).reshape(x.shape)
        return x[:, :height, :width].contiguous()

    def model(x):
        return [attend_in_windows(x.permute(0, 2, 3, 1), 4)]

    spec = kiln.TensorSpec("float32", (1, 2, 9, "width"))
    compiled = kiln.compile(module_of(model), spec, dims={"width": (8, 62)}, target="host")
    check(compiled, model, [(1, 2, 9, 24), (1, 2, 9, 14), (1, 2, 9, 17)])


@pytest.mark.parametrize("most", [15, 16])
def test_a_crop_serves_all_widths_unless_a_write_shows_its_copy(most):
    def crop(x):
        padded = F.pad(x, (0, -x.shape[1] % 4))
        return padded, padded[:, : x.shape[1]].contiguous()

    def writing(x):
        padded, cropped = crop(x)
        return padded, cropped.add_(1)

    spec, options = kiln.TensorSpec("float32", (3, "width")), {"dims": {"width": (2, most)}, "target": "host"}
    check(kiln.compile(module_of(crop), spec, **options), crop, [(3, 7), (3, 8)])
    compiled = kiln.compile(module_of(writing), spec, **options)
    check(compiled, writing, [(3, 7)])
    with pytest.raises(kiln.InputError, match="the model was traced where"):
        compiled(torch.ones(3, 8))


def test_same_padding():
    weight = torch.randn(2, 2, 3, 3)

    def same_conv(x):
        down, across = (max((math.ceil(size / 2) - 1) * 2 + 3 - size, 0) for size in x.shape[2:])
        return F.conv2d(
            F.pad(x, (across // 2, across - across // 2, down // 2, down - down // 2)), weight, stride=2
        )

    def model(x):
        return [same_conv(x)]

    compiled = kiln.compile(
        module_of(model), IMAGE, dims={"height": (4, 64), "width": (4, 64)}, target="host"
    )
    check(compiled, model, [(1, 2, 16, 16), (1, 2, 9, 14), (1, 2, 5, 63)])


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_takes_a_free_length(kind):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = kind(3, 4, 2, batch_first=kind is nn.LSTM, bidirectional=True)

        def forward(self, x):
            y, last = self.layer(x)
            return y.flatten(0, 1), last[0]

    model = Model().eval()
    compiled = kiln.compile(model, kiln.TensorSpec("float32", ("first", "second", 3)), target="host")
    check(compiled, model, [(2, 5, 3), (1, 1, 3), (7, 3, 3)])


class ByKeyword(nn.Module):
    def forward(self, scale, *more, **inputs):
        return F.max_pool2d(inputs["image"], 2) * scale + more[0]


@pytest.mark.parametrize("is_strict", [False, True])
def test_guards_find_their_inputs(is_strict):
    one, image = torch.ones(1), torch.rand(1, 1, 8, 8)
    free = torch.export.ShapesCollection()
    free[image] = {2: torch.export.Dim.AUTO}
    program = torch.export.export(
        ByKeyword(), (one, -one), {"image": image}, dynamic_shapes=free, strict=is_strict
    )
    taller = torch.rand(1, 1, 13, 8)
    got = kiln.compile(program, target="host")(one, -one, taller)
    torch.testing.assert_close(torch.from_numpy(got), F.max_pool2d(taller, 2) - 1)

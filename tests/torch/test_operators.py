"""Each test is one model with an output for each case."""

import math

import pytest

torch = pytest.importorskip("torch", reason="these tests export their models with PyTorch")
F = torch.nn.functional


def applying(namespace, names, *arguments):
    return {name: getattr(namespace, name)(*arguments) for name in names.split()}


def test_functions_of_one_tensor(check):
    def model(x, special, whole):
        return {
            **applying(torch, "neg abs sign square reciprocal floor ceil trunc frac round sqrt rsqrt", x),
            **applying(torch, "exp log erf sin cos tanh sigmoid relu logical_not", x),
            **applying(torch, "exp2 expm1 log2 log10 log1p atan sinh cosh asinh acosh", x),
            **applying(torch, "tan asin acos atanh", x / 8),
            **applying(torch, "isnan isinf isfinite nan_to_num", special),
            "sign_of_nan": special.sign(),
            "nan_replaced": special.nan_to_num(1, 2, 3),
            "decimals": x.round(decimals=1),
            "tens": (x * 100).round(decimals=-1),
            "inverted": ~whole,
            "root_of_integer": whole.abs().sqrt(),
        }

    check(
        model,
        x=torch.randn(3, 7) * 2,
        special=torch.tensor([math.nan, math.inf, -math.inf, -0.0, 2]),
        whole=torch.arange(-3, 4),
    )


def test_arithmetic(check):
    def model(a, b, i, j):
        return {
            **applying(
                torch, "add sub mul div remainder fmod floor_divide minimum maximum atan2 hypot", a, b
            ),
            **applying(torch, "eq ne lt le gt ge logical_and logical_or logical_xor", i, j),
            **applying(torch, "bitwise_and bitwise_or bitwise_xor true_divide", i, j),
            "alpha": torch.add(a, b, alpha=0.5) - torch.sub(a, 2, alpha=3),
            "reversed": torch.rsub(a, b, alpha=2) + (1 - a),
            "floored": torch.div(i, j, rounding_mode="floor"),
            "truncated": torch.div(i, j, rounding_mode="trunc"),
            "modulo": i % j,
            "shifted": (i << 2) + (i >> 1),
            "powers": a**2 + 2**a + a.abs() ** b,
            "clamped": a.clamp(-0.5, 0.5) + a.clamp(min=b) + a.clamp_max(0),
            "lerp": torch.lerp(a, b, 0.25) + torch.lerp(a, b, a),
            "addcmul": torch.addcmul(a, b, a, value=2) + torch.addcdiv(a, a, b, value=3),
            "where": torch.where(a > b, a, 0.5),
            "masked": a.masked_fill(b > 0, -math.inf),
        }

    check(
        model,
        a=torch.randn(3, 5),
        b=torch.randn(5),
        i=torch.arange(-7, 8).view(3, 5),
        j=torch.tensor([-3, -1, 2, 4, 7]),
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_logarithms_are_whole_at_the_powers_of_their_base(export, dtype):
    def model(twos, tens):
        return [
            rounding(y).long() for y in (twos.log2(), tens.log10()) for rounding in (torch.floor, torch.ceil)
        ]

    twos, tens = [2.0**n for n in range(-100, 100)] + [2**19 + 1, 2**20 - 1], [10.0**n for n in range(11)]
    export(model, {"twos": torch.tensor(twos, dtype=dtype), "tens": torch.tensor(tens, dtype=dtype)}).check()


def test_a_long_running_total_does_not_drift(export):
    export(lambda steps: steps.cumsum(0).sin(), {"steps": torch.full((50000, 2), 0.1)}).check()


def test_type_promotion(check):
    def model(small, half, wide, truth):
        return {
            "wraps": small + 200,
            "scalar_tensor_is_weak": small + torch.tensor(3),
            "integer_and_float": small * 0.5,
            "half_with_large_number": half * 100000.0 / 1000.0,
            "mixed": half + wide,
            "compared_in_half": half == torch.tensor(0.1),
            "compared_as_floats": small < 1.5,
            "bools": (truth + ~truth) * truth,
            "counted": truth.sum(),
            "converted": wide.to(torch.int16).type_as(half).double().bool(),
        }

    check(
        model,
        small=torch.tensor([1, 2, 100], dtype=torch.uint8),
        half=torch.tensor([0.1, -0.25, 0.5]).half(),
        wide=torch.tensor([0.3, -2.9, 7], dtype=torch.float64),
        truth=torch.tensor([True, False, True]),
    )


def test_activations(check):
    def model(x):
        return {
            **applying(F, "relu6 hardtanh gelu selu silu mish logsigmoid hardsigmoid hardswish", x),
            **applying(F, "leaky_relu elu celu softplus glu hardshrink softshrink", x),
            "with_parameters": F.leaky_relu(x, 0.2) + F.elu(x, 2) + F.celu(x, 2) + F.softplus(x, 2, 1),
            "elu_scaled": torch.ops.aten.elu(x, 2, 3, 0.5),
            "prelu": F.prelu(x[..., None], x[0]) + F.prelu(x, x[0, :1])[..., None],
            "threshold": F.threshold(x, 1, -7),
            **applying(F, "softmax log_softmax", x, 0),
            "hardtanh_limits": F.hardtanh(x, -2, 0.5),
            "gelu_tanh": F.gelu(x, approximate="tanh"),
            "softmax_in_double": x.softmax(-1, dtype=torch.float64),
        }

    check(model, x=torch.randn(3, 8) * 4)


def test_creation(check):
    def model(x):
        return {
            "filled": torch.zeros(2, 3) + torch.ones(3) + torch.full((2, 1), 2.5) + torch.full_like(x, 7),
            "new": x.new_ones(2, dtype=torch.int32) + x.new_full((2,), 3).int() + x.new_zeros(()).int(),
            "counted": torch.arange(5) + torch.arange(9, -1, -2),
            "fractions": torch.arange(0.5, 2, 0.3),
            "spaced": torch.linspace(-1, 2, 7),
            "eye": torch.eye(2, 3) * x,
            "literal": torch.tensor([[1, 2, 3]]) * x,
        }

    check(model, x=torch.randn(2, 3))


def test_views(check):
    def model(x):
        return {
            "reshaped": x.view(6, -1).flatten().unflatten(0, (2, -1)).unsqueeze(1).squeeze(),
            "permuted": x.permute(2, 0, 1).transpose(0, -1).reshape(4, 6).t().T.mT,
            "moved": x.movedim((0, 1), (2, 0)).swapaxes(0, 1),
            "expanded": x[:, :1].expand(2, -1, 5, -1) + x[0, 0].expand_as(x[0])[0],
            "sliced": x[-1:, 1:100, ::3].narrow(1, -2, 2).select(2, -1),
            "empty": x[:, 2:1],
            "split": x.split(3, -1)[1] + x.split([1, 3], 2)[0],
            "chunk": x.chunk(2, 1)[1] + x.tensor_split(2, 1)[1],
            "unbound": x.unbind(1)[2],
            "diagonals": x.diagonal(1, 1, 2) + x.diagonal(-1, 2, 1),
            "windows": x.unfold(2, 2, 2),
            "strided": x[1].as_strided((2, 2), (5, 2), 3),
        }

    check(model, x=torch.randn(2, 3, 4))


def test_joining_and_repeating(check):
    def model(x, row):
        return {
            "cat": torch.cat([x, x.long()[:, :1], torch.empty(0)], 1),
            "stack": torch.stack([x, -x], -1),
            "repeat": x.repeat(2, 1, 2, 1) + x.tile(2, 1),
            "interleaved": x.repeat_interleave(2, 1),
            "interleaved_flat": x.repeat_interleave(2),
            "flip": x.flip(0, 2),
            "roll": x.roll((1, -5), (1, 2)) + x.roll(7),
            "diff": x.diff(2, -1, prepend=x[..., :1], append=x),
            "grid": torch.stack(torch.meshgrid(row, row[:3], indexing="ij")),
            "grid_xy": torch.stack(torch.meshgrid(row, row[:3], indexing="xy")),
            "shuffled": F.channel_shuffle(x.view(1, 6, 2, 2), 3),
            "triangles": x.tril(1) + 2 * x.triu(-1),
            "padded": F.pad(x, (1, -2, 0, 2), value=1.5),
            **{mode: F.pad(x, (2, 1, 1, 0), mode) for mode in ("reflect", "replicate", "circular")},
            "reflected_and_cropped": F.pad(x, (2, -2), "reflect"),
            "pixels": F.pixel_shuffle(x.view(4, 3, 2), 2),
            "unshuffled": F.pixel_unshuffle(x.view(1, 4, 6), 2),
            "slice_scatter": x.slice_scatter(-x[..., :2], 2, -3, None, 2),
            "select_scatter": x.select_scatter(x[:, 0], 1, -1),
        }

    check(model, x=torch.randn(2, 3, 4), row=torch.randn(4))


def test_indexing(check):
    def model(x, i, j):
        replaced = x.clone()
        replaced[x[..., 0] > 0] = 9
        return {
            "embedding": F.embedding(i, x[0], padding_idx=1),
            "index_select": x.index_select(2, i[0]),
            "gather": x[0].gather(1, i),
            "take_along_dim": x.take_along_dim(i[None, :1], 2),
            "take": x.take(j),
            "one": x[:, j],
            "adjacent": x[:, i, j],
            "apart": x[i, :, j],
            "replaced": replaced,
        }

    check(model, x=torch.randn(3, 4, 5), i=torch.tensor([[2, 0, 1], [1, 1, 0]]), j=torch.tensor([-1, 3, -4]))


def test_one_hot(export):
    exported = export(lambda i: F.one_hot(i, 4), {"i": torch.tensor([[3, 0, 1]])})
    exported.check()
    assert "index 4 is out of range" in exported.error({"i": torch.tensor([[3, 4, 1]])})


def test_reductions(check):
    def model(x):
        return {
            **applying(torch, "sum prod mean min max var std argmax", x),
            **applying(torch, "amin amax cumsum argmin logsumexp", x, 1),
            **applying(torch, "all any", x > 0, -1),
            "kept": x.sum((0, 2), keepdim=True, dtype=torch.float64),
            "of_scalar": x[0, 0, 0].sum(0),
            "largest": x.max(1).values + torch.min(x[:, 0], x[:, 1]),
            "where_smallest": x.min(2, keepdim=True).indices,
            "biased": x.var(1, unbiased=False) + x.std(1, correction=2),
            "var_mean": torch.stack(torch.var_mean(x, (0, 1))),
            "norms": torch.stack(
                [torch.linalg.vector_norm(x, p, 1) for p in (0, 1, 2, 3, math.inf, -math.inf)]
            ),
            "normalized": F.normalize(x, dim=-1),
            "cosine": F.cosine_similarity(x, x[:1]),
            "running_count": (x > 0).cumsum(-1),
        }

    check(model, x=torch.randn(2, 3, 4))


def test_products_and_attention(check):
    def model(x, w):
        attend = F.scaled_dot_product_attention
        return {
            "linear": F.linear(x, w, w[:, 0]),
            "matmul": x @ w.T @ x @ w[0],
            "vectors": torch.outer(w.mv(w[0]), w[1]) * w[0].dot(w[1]),
            "addmm": torch.addmm(w[0], w.T, w, beta=0.5, alpha=2),
            "addmm_without_self": torch.addmm(w[0] / 0, w.T, w, beta=0),
            "baddbmm": torch.baddbmm(w[:, 0], x[0], x[1].mT, alpha=3),
            "einsum": torch.einsum("b...qd,kd->...bkq", x, w),
            "cross": torch.linalg.cross(w[:, :3], w[:, 3:]),
            "attention": attend(x, x, x, scale=0.3),
            "causal": attend(x[:, :, :3], x, x, is_causal=True),
            "masked": attend(x, x, x, w[:, :1] + w[:, :5].abs() > 0.2),
            "biased": attend(x, x, x, w[:, :5]),
            "grouped": attend(x, x[:, :2], x[:, 2:], enable_gqa=True),
        }

    check(model, x=torch.randn(2, 4, 5, 6), w=torch.randn(5, 6))


def test_normalization(check):
    def model(x, w):
        return {
            "batch": F.batch_norm(x, w, w.abs(), w, -w, eps=0.1),
            "batch_statistics": F.batch_norm(x, None, None, w, training=True),
            "instance": F.instance_norm(x, weight=w, bias=w),
            "layer": F.layer_norm(x, (4, 3, 4), eps=0.1) + F.layer_norm(x, (4,), w, w),
            "rms": F.rms_norm(x, (4,), w),
            "group": F.group_norm(x, 2, w, w),
            "weight": torch._weight_norm(x, w.view(1, 4, 1, 1), 1),
            "dropout": F.dropout(x, 0.5, training=False) + F.dropout(x, 0),
        }

    check(model, x=torch.randn(2, 4, 3, 4), w=torch.randn(4))


def test_convolution(check):
    def model(x, w):
        return {
            "plain": F.conv2d(x, w, w[:, 0, 0, 0]),
            "strided": F.conv2d(x, w, stride=(2, 1), padding=(1, 2), dilation=(1, 2)),
            "same": F.conv2d(x, w, padding="same", dilation=(2, 1)),
            "valid": F.conv2d(x[0], w, padding="valid"),
            "grouped": F.conv2d(x, w[:, :2], groups=2),
            "line": F.conv1d(x[:, :, 0], w[:, :, 0], padding=1),
            "transposed": F.conv_transpose2d(x, w[:4], x[0, 0, 0, :8], (2, 3), 1, (1, 0), groups=2),
            "transposed_line": F.conv_transpose1d(x[0, :, 0], w[:4, :, 0], dilation=2),
            "columns": F.unfold(x, (3, 2), (1, 2), (1, 0), (2, 1)),
            "volume": F.conv3d(x[:, None], w[:, None], stride=2),
        }

    check(model, x=torch.randn(2, 4, 7, 9), w=torch.randn(6, 4, 3, 2))


def test_pooling(check):
    def model(x):
        return {
            "max": F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            "max_dilated": F.max_pool2d(x[0], 2, dilation=2),
            "max_indices": F.max_pool2d(x, 3, 2, 1, return_indices=True)[1],
            "max_line": F.max_pool1d(x[0], 2),
            "max_volume": F.max_pool3d(x, 2),
            "average": F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            "average_inside": F.avg_pool2d(x, (3, 2), padding=1, count_include_pad=False),
            "average_line": F.avg_pool1d(x[0], 3),
            "global": F.adaptive_avg_pool2d(x, 1),
            "even": F.adaptive_avg_pool2d(x, (4, None)),
            "uneven": F.adaptive_avg_pool2d(x, (3, 11)),
            "uneven_line": F.adaptive_avg_pool1d(x[0], 4),
            "uneven_max": F.adaptive_max_pool2d(x, (5, 2)),
        }

    check(model, x=torch.randn(2, 4, 8, 9))


def test_resampling(check):
    def model(x, grid):
        resize = F.interpolate
        return {
            **{
                f"{mode}_{name}": resize(x, mode=mode, **target)
                for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
                for name, target in [
                    ("twice", {"scale_factor": 2}),
                    ("scaled", {"scale_factor": (1.7, 0.6)}),
                    ("sized", {"size": (4, 82)}),
                ]
            },
            "corners": resize(x, (9, 5), mode="bilinear", align_corners=True),
            "smoothed": resize(x, (3, 5), mode="bilinear", antialias=True)
            + resize(x, (3, 5), mode="bicubic", antialias=True),
            "line": resize(x[0], scale_factor=1.5, mode="linear"),
            "volume": resize(x[None], (3, 4, 5), mode="trilinear"),
            "grid": F.grid_sample(x, grid, align_corners=False),
            "grid_reflected": F.grid_sample(x, grid, "bicubic", "reflection", align_corners=True),
            "affine": F.affine_grid(grid[:, 0].mT, [1, 2, 3, 4], align_corners=False),
        }

    check(model, x=torch.randn(1, 2, 6, 14), grid=torch.randn(1, 4, 3, 2))


def test_solvers(export):
    def model(root, b):
        a, solve = root @ root.mT + torch.eye(5), torch.linalg.solve_triangular
        solved = solve(a, b, upper=True), solve(a, b.mT, upper=False, left=False, unitriangular=True)
        return *solved, torch.linalg.cholesky(a), torch.linalg.cholesky(a, upper=True), torch.linalg.det(root)

    export(model, {"root": torch.randn(2, 5, 5), "b": torch.randn(5, 3)}).check()


def test_losses(check):
    def model(x, y, classes):
        losses = torch.nn.functional
        return (
            losses.mse_loss(x, y),
            losses.l1_loss(x, y, reduction="none"),
            losses.cross_entropy(x, classes, y[0].abs(), ignore_index=1),
            losses.nll_loss(x[0], classes[0], reduction="none"),
        )

    check(model, x=torch.randn(3, 5), y=torch.randn(3, 5), classes=torch.tensor([4, 1, 0]))


def test_statistics_of_norms_and_other_rarities(check):
    def model(x):
        largest, at = torch.nn.functional.max_pool2d(x, 2, return_indices=True)
        return (
            *torch.native_layer_norm(x, [6, 8], None, None, 0.1),
            *torch.native_group_norm(x, None, None, 2, 4, 48, 2, 0.1),
            torch.nn.functional.max_unpool2d(largest, at, 2),
            torch.nn.functional.interpolate(x, (4, 13), mode="lanczos", antialias=True),
            x.copysign(x[0]),
            x.clone().resize_(5, 7),
        )

    check(model, x=torch.randn(2, 4, 6, 8))

"""Gradients where a function has a corner, or where the steps that compute it have one, against PyTorch's."""

import numpy as np
import pytest

import kiln
from kiln import ops

torch = pytest.importorskip("torch", reason="these tests compare with PyTorch")
F = torch.nn.functional

X = [0, 1, -1, 0.5, -0.5, 3, -3, 6, 1e-30, -1e-30, 40, -40, 800, -800]
Y = [0, 1, 1, -0.5, 0, 2, -3, 0, 1, 0, 40, 1, -2, 0.5]


def overwritten(z, write):
    write(z)
    return z


def read_late(z):
    detached = z.detach()
    z.add_(1)
    return z * detached


OF_ONE = {
    torch: "abs sign square reciprocal trunc frac sqrt rsqrt exp exp2 expm1 log log2 log10 log1p erf "
    "sin cos tan tanh sigmoid asin acos atan sinh cosh asinh acosh atanh nan_to_num relu",
    F: "elu celu selu gelu silu mish softplus softsign logsigmoid hardsigmoid hardswish hardtanh relu6 "
    "leaky_relu tanhshrink softshrink hardshrink",
}
OF_TWO = "minimum maximum atan2 hypot logaddexp copysign fmod remainder"
OTHERS = {
    "clamp": lambda x, _: x.clamp(-1, 1) + x.clamp(min=0) + x.clamp(max=3),
    "clamp between equal bounds": lambda x, y: x.clamp(y, y.clone() * 1.0) + 2 * x.clamp(y, x.abs()),
    "clamp by tensors": lambda x, y: x.clamp(min=y) + 2 * x.clamp(max=y),
    "gelu by tanh": lambda x, _: F.gelu(x, approximate="tanh"),
    "prelu": lambda x, y: F.prelu(x[None], y),
    "threshold": lambda x, _: F.threshold(x, 1, 7),
    "softplus with beta": lambda x, _: F.softplus(x, 2, 5),
    "powers": lambda x, y: x**2 + x**3 + x.abs() ** y,
    "norms of zero": lambda x, y: (
        (x * 0).norm() + (y * 0).norm(3) + (y * 0).norm(1) + F.normalize(x * 0, dim=0) * 1e-12
    ),
    "deviation of zero": lambda x, y: (x * 0).std() + y.std(),
    "logsumexp": lambda x, y: torch.stack([x, y]).logsumexp(0),
    "extremes with ties": lambda x, y: (
        torch.stack([x, y]).amax(0) + 2 * torch.stack([x, y]).max(0).values + y.clamp(max=1).max()
    ),
    "masked softmax": lambda x, y: x.masked_fill(y < 0, -torch.inf).softmax(0) * y,
    "cosine": lambda x, y: F.cosine_similarity(x, y, 0) + F.cosine_similarity(x * 0, y, 0) * 1e-8,
    "binary cross entropy": lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid(), reduction="none"),
    "norm below one": lambda x, y: x.clamp(-9, 9).round().norm(0.5) + y.norm(0.5),
    "complex magnitude": lambda x, y: torch.complex(x, y).abs(),
    **{
        f"grid at whole pixels, {padding}": lambda x, y, padding=padding: F.grid_sample(
            x[:9].view(1, 1, 3, 3), torch.stack([y, y.flip(0)], 1)[None, None], "bilinear", padding, True
        )
        for padding in ("zeros", "border")
    },
    "write through detach": lambda x, y: overwritten(x * y, lambda z: z.detach()[2:].clamp_(-1, 1)) ** 2,
    "write under no_grad": lambda x, y: overwritten(x * y, torch.no_grad()(lambda z: z.mul_(3))) ** 2,
    "read through detach after a write": lambda x, y: read_late(x * y),
    "ties with constants": lambda x, y: (
        torch.maximum(x, torch.zeros(14))
        + 3 * torch.min(y, torch.tensor(1.0))
        + 7 * x.clamp(min=torch.ones(14))
    ),
    **{
        f"ties in {name}": lambda x, y, pool=pool: pool(
            (y.clamp(max=0).detach() - y.detach() + y + x * 0).view(1, 1, 2, 7)
        )
        for name, pool in {
            "a pool": lambda z: F.max_pool2d(z, 2, 1).sum(),
            "an adaptive pool": lambda z: F.adaptive_max_pool2d(z, (1, 3)).sum(),
            "a global pool": lambda z: F.adaptive_max_pool2d(z, 1),
        }.items()
    },
    "running maximum": lambda x, y: torch.stack([x, y]).cummax(1).values.sum(0),
    "writes to one index": lambda x, y: (
        x.index_put((torch.tensor([1, 1, 2]),), y[:3]) + x.index_fill(0, torch.tensor([3, 3]), y[5])
    ),
    "scatters to one index": lambda x, y: (
        x.scatter(0, torch.tensor([4, 4]), y[:2]) + 2 * x.index_copy(0, torch.tensor([5, 5]), y[2:4])
    ),
    "unpools to one index": lambda x, y: (
        torch.nn.functional.max_unpool1d(y[None, :2], torch.tensor([[1, 1]]), 2) * torch.arange(4)
    ).sum(),
    "singular determinant": lambda x, y: (
        torch.stack([y[:3], y[1:4], y[:3] + y[1:4]]).det() + x[:4].abs().clamp(max=0).view(2, 2).det()
    ),
    "cholesky": lambda x, y: torch.linalg.cholesky(y[:4].view(2, 2) + torch.eye(2) * x[7]).sum(),
    "cholesky_inverse": lambda x, y: sum(
        torch.cholesky_inverse(y[:4].view(2, 2) + torch.eye(2) * x[7], upper).sum() for upper in (False, True)
    ),
    "cholesky_solve": lambda x, y: torch.cholesky_solve(
        y[2:6].view(2, 2), y[:4].view(2, 2) + torch.eye(2) * x[7]
    ).sum(),
    "a norm's statistics": lambda _, y: sum(
        each.sum()
        for each in torch.native_layer_norm(y[:6].view(2, 3), [3], None, None, 1e-5)
        + torch.native_group_norm(y[:6].view(1, 6), None, None, 1, 6, 1, 2, 1e-5)
        + torch.native_batch_norm(y[:6].view(3, 2), None, None, None, None, True, 0.1, 1e-5)
    ),
    "lerp": lambda x, y: torch.lerp(x, y, y.sigmoid()),
}
CASES = {
    **{
        name: lambda x, _, home=home, name=name: getattr(home, name)(x)
        for home, names in OF_ONE.items()
        for name in names.split()
    },
    **{name: getattr(torch, name) for name in OF_TWO.split()},
    **OTHERS,
}


@pytest.mark.parametrize("name", CASES)
def test_a_gradient_is_pytorchs_wherever_that_is_finite(name):
    module = type("Function", (torch.nn.Module,), {"forward": lambda _, x, y: CASES[name](x, y)})()
    x, y = (torch.tensor(values, dtype=torch.float64, requires_grad=True) for values in (X, Y))
    result = module(x, y)
    expected = torch.autograd.grad(result.sum(), (x, y), materialize_grads=True)
    program = kiln.capture(module, (x.detach(), y.detach()))
    gradients = kiln.jit(kiln.grad(lambda x, y: ops.sum(program(x, y)), (0, 1)))(x.detach(), y.detach())
    for got, wanted in zip(gradients, expected, strict=True):
        matters = (wanted.isfinite() & result.isfinite().reshape(-1)).numpy()
        np.testing.assert_allclose(
            np.where(matters, got, 0), np.where(matters, wanted, 0), rtol=1e-6, atol=1e-8
        )

"""Where PyTorch's result is not the one that a formula suggests."""

import numpy as np
import pytest

import kiln

torch = pytest.importorskip("torch", reason="these tests need PyTorch")
F = torch.nn.functional


def assert_same(functions, x):
    """Leaves out the functions that PyTorch itself refuses."""
    expected = {}
    for name, function in functions.items():
        try:
            expected[name] = function(x.clone())
        except (RuntimeError, OverflowError):
            continue
    assert expected
    module = type(
        "Model", (torch.nn.Module,), {"forward": lambda _, x: [functions[name](x) for name in expected]}
    )()
    for (name, right), got in zip(expected.items(), kiln.compile(module, x, target="host")(x), strict=True):
        np.testing.assert_array_equal(got, right.numpy(), err_msg=str(name), strict=True)


WITH_NUMBER = {
    "clamp min": lambda x, n: x.clamp(min=n),
    "clamp max": lambda x, n: x.clamp(max=n),
    "clamp_min": lambda x, n: x.clamp_min(n),
    "hardtanh": lambda x, n: F.hardtanh(x, min(n, 0), max(n, 1)),
    "threshold": lambda x, n: F.threshold(x, n, 3),
    "add": lambda x, n: x + n,
    "multiply": lambda x, n: x * n,
    "equal": lambda x, n: x == n,
    "less": lambda x, n: x < n,
    "where": lambda x, n: torch.where(x > 1, x, n),
    "masked_fill": lambda x, n: x.masked_fill(x > 1, n),
    "full_like": torch.full_like,
}


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32, torch.float16])
def test_numbers_beyond_a_type(dtype):
    functions = {
        (name, number): lambda x, function=function, number=number: function(x, number)
        for name, function in WITH_NUMBER.items()
        for number in (-1, 256, -129, 2**31, 1.5)
    }
    assert_same(functions, torch.tensor([0, 1, 2, 127, -1, -128]).to(dtype))


def test_powers_that_are_square_roots():
    functions = {exponent: lambda x, exponent=exponent: x**exponent for exponent in (0.5, -0.5)}
    assert_same(functions, torch.tensor([-np.inf, -0.0, 0.0, 4.0, np.inf]))


def test_integer_linspace():
    functions = {
        arguments: lambda x, arguments=arguments: x + torch.linspace(*arguments, dtype=torch.int64)
        for arguments in [(0.5, 9.7, 7), (-3.9, 4.2, 6), (10, -10, 8), (0, 100, 34), (2.9, 7, 1), (0, 1, 0)]
    }
    assert_same(functions, torch.tensor(0))


@pytest.mark.parametrize(
    ("shape", "order"),
    [
        ((1, 1, 7), torch.contiguous_format),
        ((1, 1, 4, 9), torch.contiguous_format),
        ((1, 2, 3, 70), torch.contiguous_format),
        ((1, 4, 3, 70), torch.channels_last),
        ((1, 1, 2, 4, 3), torch.contiguous_format),
    ],
    ids=str,
)
def test_nearest_interpolation(shape, order):
    functions = {
        (mode, scale): lambda x, mode=mode, scale=scale: F.interpolate(x, scale_factor=scale, mode=mode)
        for mode in ("nearest", "nearest-exact")
        for scale in (0.6, 1.01, 1.1, 2, 2.01, 2.1, 10 / 3)
    }
    assert_same(functions, torch.arange(float(np.prod(shape))).view(shape).contiguous(memory_format=order))


def test_numbers_and_sizes_that_leave_a_graph_of_the_back_end():
    def function(x):
        count, mean, any_large, where = (
            x.sum().item(),
            (x / 4).mean().item(),
            (x > 1).any().item(),
            x.nonzero(),
        )
        torch._dynamo.graph_break()
        return count, mean, any_large, where.tolist()

    compiled = torch.compile(function, backend="kiln")
    with torch._dynamo.config.patch(capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True):
        for x in torch.tensor([[1, 2], [3, 0]]), torch.tensor([[0, 1], [0, 0]]):
            assert compiled(x) == function(x)


def test_a_float_of_the_back_end_takes_several_values():
    def function(x, temperature):
        return (x / temperature).softmax(-1) * x.max().item()

    compiled = torch.compile(function, backend="kiln")
    for temperature in 1.5, 0.7, 0.3:
        x = torch.arange(3.0) * temperature
        torch.testing.assert_close(compiled(x, temperature), function(x, temperature))

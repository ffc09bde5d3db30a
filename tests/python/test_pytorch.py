import copy

import numpy as np
import pytest

import kiln
from kiln import TensorSpec
from tests.python.modules import Function

torch = pytest.importorskip("torch", reason="these tests need PyTorch")
nn = torch.nn


def assert_matches(actual, expected):
    torch.testing.assert_close(torch.as_tensor(actual), expected.detach(), rtol=1e-4, atol=1e-5)


def small_network():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(36, 5)
    return nn.Sequential(*layers).eval()


def test_a_module_becomes_a_file_for_any_batch(tmp_path):
    model = small_network()
    kiln.compile(model, (torch.randn(1, 3, 5, 5),), dims={"batch": (1, 32)}).save(tmp_path / "model.kiln")
    loaded = kiln.load(tmp_path / "model.kiln")
    assert loaded.dims == {"batch": (1, 32)}
    for batch in 1, 7:
        x = torch.randn(batch, 3, 5, 5)
        assert_matches(loaded(x), model(x))


def test_specs_name_the_dimensions_of_keyword_inputs():
    model = Function(lambda left, right, scale: {"product": left @ right * scale})
    examples = {
        "right": TensorSpec("float32", ("k", "n")),
        "left": TensorSpec("float32", ("m", "k")),
        "scale": 3,
    }
    executable = kiln.compile(model, examples, dims={"n": 5, "m": (1, 9)}, target="host")
    assert executable.inputs["left"].shape == ("m", "k")
    assert executable.outputs == {"product": TensorSpec("float32", ("m", 5))}
    left, right = torch.randn(2, 7), torch.randn(7, 5)
    assert_matches(executable(left=left, right=right), left @ right * 3)
    assert_matches(executable(left, right), left @ right * 3)


def test_one_tensor_can_be_the_example_for_two_inputs():
    x = torch.ones(2)
    assert_matches(kiln.compile(Function(lambda a, b: a - b), (x, x), target="host")(3 * x, x), 2 * x)


def test_a_buffer_that_is_written_becomes_a_variable():
    class Accumulator(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x):
            return self.total.add_(x) * 2

    model, x = Accumulator(), torch.tensor([1.0, 2.0])
    executable = kiln.compile(torch.export.export(model, (x,)), target="host")
    executable(x)
    assert_matches(executable(x), 4 * x)
    assert_matches(executable.variables["total"], 2 * x)
    assert not model.total.any()


def test_a_buffer_that_a_submodule_assigns_to_becomes_a_variable():
    class Accumulator(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x):
            self.total = self.total + x
            return self.total

    x = torch.tensor([1.0, 2.0])
    executable = kiln.compile(nn.Sequential(Accumulator()), x, target="host")
    executable(x)
    assert_matches(executable(x), 2 * x)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_numbers_are_rounded_to_a_half_type_where_pytorch_rounds_them(dtype):
    model = Function(lambda x: torch.stack([x % 0.3, x.fmod(0.3), x**1.7, 1.1**x]).float())
    x = torch.linspace(1, 90, 50).to(dtype)
    assert_matches(kiln.compile(model, x, target="host")(x), model(x))


def test_tensors_are_read_as_pytorch_reads_them():
    same = kiln.jit(lambda x: x + 0)
    x = torch.randn(3, 2, requires_grad=True)
    for tensor in x.T, x[:, :1].expand(3, 2), torch.tensor([1 + 2j]).conj().imag:
        assert_matches(same(tensor), tensor.resolve_neg())
    assert_matches(same(x.bfloat16()).astype(np.float32), x.bfloat16().float())
    with pytest.raises(kiln.InputError, match="on the CPU"):
        same(x.to("meta"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Function(lambda x: x if x.sum() > 0 else -x), r"torch\.export cannot trace"),
        (Function(lambda x: torch.special.zeta(x, x)), "zeta"),
        (lambda x: torch.relu(x), r"torch\.nn\.Module"),
    ],
)
def test_a_model_that_cannot_be_compiled_says_why(model, message):
    with pytest.raises(kiln.CompileError, match=message):
        kiln.compile(model, (torch.ones(2),))


def test_the_back_end_follows_shapes_and_weights():
    model = small_network()
    compiled = torch.compile(model, backend="kiln")
    with torch.no_grad():
        for batch in 2, 2, 3:
            x = torch.randn(batch, 3, 5, 5)
            assert_matches(compiled(x), model(x))
            model[0].weight.data += 0.1


def test_the_back_end_keeps_mutation_aliasing_and_strides():
    def function(x, y):
        x.mul_(2)
        return x[0], (x + y).T

    x, y = torch.ones(2, 3), torch.randn(2, 3)
    row, total = torch.compile(function, backend="kiln")(x, y)
    assert_matches(total, (2 + y).T)
    assert total.stride() == y.T.stride()
    row.zero_()
    assert x.tolist() == [[0, 0, 0], [2, 2, 2]]


def test_the_back_end_compiles_gradients_too():
    eager, x = nn.Linear(3, 2), torch.randn(4, 3)
    compiled = copy.deepcopy(eager)
    torch.compile(lambda x: compiled(x).sin().sum(), backend="kiln")(x).backward()
    eager(x).sin().sum().backward()
    assert_matches(compiled.weight.grad, eager.weight.grad)


def test_the_back_end_takes_norms_with_gradients_on():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.LayerNorm(3)).eval()
    x = torch.randn(2, 3, 5, 5)
    assert_matches(torch.compile(model, backend="kiln")(x).detach(), model(x).detach())


def test_the_back_end_takes_norms_of_half_tensors():
    norm, x = nn.LayerNorm(8).half(), torch.randn(3, 8).half()
    torch.testing.assert_close(torch.compile(norm, backend="kiln")(x), norm(x))


def test_the_back_end_draws_from_pytorchs_seed():
    noisy = torch.compile(lambda x: x + torch.randn_like(x), backend="kiln")
    x = torch.zeros(5)
    draws = []
    for seed in [0, 1, 2, 1]:
        torch.manual_seed(seed)
        draws.append(noisy(x).tolist())
    assert draws[1] == draws[3] != draws[2]

"""Free sizes take the model's own branch, at 1 and 0 as well."""

import numpy as np
import pytest

import kiln
from kiln import TensorSpec
from tests.python.modules import Function

torch = pytest.importorskip("torch", reason="these tests need PyTorch")
pytestmark = pytest.mark.filterwarnings("error:dims asks")
nn, F = torch.nn, torch.nn.functional
AUTO = torch.export.Dim.AUTO
ROWS = TensorSpec("float32", ("n", 3))


def assert_matches(executable, module, *shape):
    x = torch.randn(shape)
    torch.testing.assert_close(torch.as_tensor(executable(x)), module(x).detach())


BRANCHES = {
    "one": lambda x: x * 2 if x.shape[0] == 1 else x + 1,
    "several": lambda x: x - x.mean(0) if x.shape[0] > 1 else x,
    "truth": lambda x: x.sum(0) if x.shape[0] - 1 else x[0] * 5,
    "empty": lambda x: x.amax(0) if x.numel() else x.new_full((3,), 7),
    "whole shape": lambda x: -x if x.shape == (1, 3) else x,
    "squeeze": lambda x: x.squeeze(0).softmax(0).flatten(),
    "slice": lambda x: x[-2:] / x[-2:].shape[0],
    "bounded": lambda x: x * min(x.shape[0], 2) / max(x.shape[0] - 1, 1) + max(x.shape[0], 2),
    "view or copy": lambda x: (y := x * 1) + y.T.contiguous().add_(1).T * 0 + y,
    "layout": lambda x: x * (3 if x.T.is_contiguous() else 1),
    "other size": lambda x: x.repeat(4, 1) if x.shape[0] < 2 else x,
}


@pytest.mark.parametrize("name", BRANCHES)
def test_each_size_takes_its_branch(name):
    module = Function(BRANCHES[name])
    executable = kiln.compile(module, ROWS, dims={"n": (0, 8)}, target="host")
    assert executable.dims == {"n": (0, 8)}
    for rows in 0, 1, 2, 8:
        assert_matches(executable, module, rows, 3)


@pytest.mark.parametrize("dims", [{}, {"n": (1, 2)}])
def test_other_ranges(dims):
    module = Function(BRANCHES["one"])
    executable = kiln.compile(module, ROWS, dims=dims, target="host")
    assert executable.outputs["output"].shape == ("n", 3)
    for rows in 1, 2:
        assert_matches(executable, module, rows, 3)


def test_two_dimensions_that_are_one_together():
    module = Function(
        lambda x: x + (3 if x.shape[0] == 1 and x.shape[1] == 1 else 2 if x.shape[1] == 1 else 1)
    )
    executable = kiln.compile(module, TensorSpec("float32", ("a", "b")), target="host")
    for shape in (1, 1), (1, 3), (3, 1), (2, 2):
        assert_matches(executable, module, *shape)


def test_an_empty_batch_passes_a_branch_that_would_not_fit_it():
    module = Function(lambda x: x * 3 if x.shape == (1, 1) else x)
    spec, dims = TensorSpec("float32", ("a", "b")), dict.fromkeys("ab", (0, 4))
    executable = kiln.compile(module, spec, dims=dims, target="host")
    for shape in (0, 3), (0, 1), (1, 0), (1, 1), (1, 3):
        assert_matches(executable, module, *shape)


DERIVED = {
    "differences": lambda x: x[1:] - x[:-1],
    "shifted": lambda x: x[:-1].contiguous().view(-1, 3).log_softmax(-1),
    "strided": lambda x: F.avg_pool1d(F.conv1d(x.T[None], torch.ones(2, 3, 3), None, 2, 1), 1, 2).relu(),
}


@pytest.mark.parametrize("name", DERIVED)
def test_a_size_within_the_model_may_be_one(name):
    module = Function(DERIVED[name])
    executable = kiln.compile(module, ROWS, dims={"n": (2, 16)}, target="host")
    for rows in 2, 3, 4, 5, 16:
        assert_matches(executable, module, rows, 3)


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: (y := x[1:] - x[:-1]) * (2 if y.shape[0] == 1 else 3),
        lambda x: (x[1:] - x[:-1]).squeeze(0).softmax(0),
        lambda x: (y := x[1:] * 1) + y.T.contiguous().add_(1).T * 0 + y,
    ],
)
def test_such_a_size_is_refused_where_it_would_matter(forward):
    module = Function(forward)
    with pytest.warns(UserWarning, match="n to be 2 to 16, but it cannot be 2"):
        executable = kiln.compile(module, ROWS, dims={"n": (2, 16)}, target="host")
    assert_matches(executable, module, 3, 3)
    with pytest.raises(kiln.InputError):
        executable(torch.ones(2, 3))


class Attention(nn.Linear):
    def forward(self, x):
        h = super().forward(x)[None]
        return F.scaled_dot_product_attention(h, h, h, is_causal=bool(x.shape[0] > 1))


def test_a_branch_that_computes_the_same_leaves_one_graph():
    module = Attention(256, 256)
    program = kiln.capture(module, TensorSpec("float32", ("n", 256)), dims={"n": (1, 8)})
    assert "conditional" not in str(program)
    assert_matches(kiln.compile(program, target="host"), module, 1, 256)


def test_branches_share_weights_and_variables(tmp_path):
    class Model(nn.Linear):
        def __init__(self):
            super().__init__(512, 512)
            self.register_buffer("total", torch.zeros(()))

        def forward(self, x):
            self.total += 10 if x.shape[0] == 1 else 1
            return super().forward(x) + self.total

    module = Model()
    executable = kiln.compile(module, TensorSpec("float32", ("n", 512)), target="host")
    with torch.no_grad():
        for rows in 1, 3, 1:
            assert_matches(executable, module, rows, 512)
    executable.save(tmp_path / "model.kiln")
    assert (tmp_path / "model.kiln").stat().st_size < 1.5 * module.weight.nbytes


def fails_at_one(x):
    if x.shape[0] == 1:
        raise ValueError("one row is too few")
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [(fails_at_one, "one row is too few"), (lambda x: x.squeeze(0), "n cannot be 1")],
)
def test_a_size_that_cannot_join_the_others_is_refused(function, message):
    executable = kiln.compile(Function(function), ROWS, target="host")
    assert_matches(executable, Function(function), 2, 3)
    with pytest.raises(kiln.Error, match=message):
        executable(torch.ones(1, 3))


def test_a_training_step_refuses_the_size_that_takes_another_branch():
    module = nn.Sequential(nn.Linear(3, 3), Function(BRANCHES["one"]))
    step = kiln.compile_training(module, torch.sum, kiln.optim.SGD(), ROWS, target="host")
    np.testing.assert_allclose(step(torch.ones(2, 3)), module(torch.ones(2, 3)).sum().item(), rtol=1e-5)
    with pytest.raises(kiln.Error, match="takes another branch"):
        step(torch.ones(1, 3))


def test_a_squeeze_that_leaves_the_loss_alone_lets_a_batch_be_one():
    module, x, y = nn.Linear(3, 1), torch.ones(4, 3), torch.ones(4)
    step = kiln.compile_training(
        module,
        lambda out, y: F.mse_loss(out.squeeze(), y.squeeze()),
        kiln.optim.SGD(),
        x,
        y,
        dims={"batch": (1, 4)},
        target="host",
    )
    np.testing.assert_allclose(step(x[:1], y[:1]), (module(x[0]).item() - 1) ** 2, rtol=1e-5)


def test_an_exported_squeeze_refuses_the_size_that_it_would_drop():
    program = torch.export.export(
        Function(lambda x: x.squeeze()), (torch.ones(2, 3),), dynamic_shapes=({0: AUTO},)
    )
    with pytest.raises(kiln.Error, match="squeeze would drop"):
        kiln.compile(program, target="host")(torch.ones(1, 3))


def test_an_exported_length_of_one_must_be_asked_for():
    program = torch.export.export(Function(lambda x: x + 1), (torch.ones(2, 3),), dynamic_shapes=({1: AUTO},))
    with pytest.raises(kiln.Error, match="traced for sizes from 2"):
        kiln.compile(program, target="host")(torch.ones(2, 1))
    assert kiln.compile(program, dims={"x_dim1": (1, None)}, target="host")(torch.ones(2, 1)).sum() == 4


def parity(x, t):
    return x.sum() + (t.sum() if t.shape[0] % 2 == 0 else -t.sum())


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("forward", "nest"),
    [
        (lambda _, T, t: parity(T, t), lambda a, b: (a, b)),  # noqa: N803
        (lambda _, a_0, a: parity(a_0, a[0]), lambda a, b: (a, [b])),
        (lambda _, d: parity(d["a.b"], d["a_b"]), lambda a, b: ({"a.b": a, "a_b": b},)),
        (lambda _, *rest: parity(*rest), lambda a, b: (a, b)),
    ],
)
def test_a_guard_checks_the_input_that_it_names(forward, nest, strict):
    first, second, free = torch.ones(4), torch.ones(6), torch.export.ShapesCollection()
    free[first] = free[second] = {0: AUTO}
    module = type("Model", (nn.Module,), {"forward": forward})()
    program = torch.export.export(module, nest(first, second), dynamic_shapes=free, strict=strict)
    executable = kiln.compile(program, target="host")
    assert executable(torch.ones(3), torch.ones(4)) == 7
    with pytest.raises(kiln.Error, match="traced where"):
        executable(torch.ones(4), torch.ones(3))


@pytest.mark.parametrize(
    ("function", "asked", "example", "kept", "warning"),
    [
        (lambda x: x + 1 if x.shape[0] > 4 else x, (1, 8), 4, (1, 4), "1 to 8, .* 5: .* batch <= 4"),
        (lambda x: x + 1 if x.shape[0] > 4 else x, (1, 8), 1, (1, 4), "cannot be 5"),
        (lambda x: x + 1 if x.shape[0] > 4 else x, (1, 8), 6, (5, 8), "cannot be 2: .* batch > 4"),
        (lambda x: x + 1 if x.shape[0] > 4 else x, (1, None), 6, (5, None), "1 or more"),
        (lambda x: x + 1 if x.shape[0] % 2 else x, (1, 8), 3, (1, 8), "cannot be 2"),
        (lambda x: x + 1 if x.shape[0] == 8 else x, (1, 8), 4, (1, 8), "cannot be 8"),
        (lambda x: x[:5] * 2, (1, 8), 4, (1, 4), "cannot be 5"),
        (lambda x: x[3], (1, None), 4, (4, None), "cannot be 2"),
    ],
)
def test_the_example_takes_its_branch_and_lost_sizes_are_reported(function, asked, example, kept, warning):
    module = Function(function)
    with pytest.warns(UserWarning, match=warning + r".*test_pytorch_sizes.py:\d+: ") as caught:
        executable = kiln.compile(module, torch.ones(example, 3), dims={"batch": asked}, target="host")
    assert [each.filename for each in caught if "dims asks" in str(each.message)] == [__file__]
    assert executable.dims == {"batch": kept}
    assert_matches(executable, module, example, 3)


def test_a_range_within_one_branch_gives_no_warning():
    module = Function(lambda x: x + 1 if x.shape[0] > 4 else x)
    assert kiln.compile(module, ROWS, dims={"n": (5, 8)}, target="host").dims == {"n": (5, 8)}


def test_a_training_step_takes_its_example():
    def step_for(branch, x):
        module = nn.Sequential(nn.Linear(3, 3), Function(branch))
        step = kiln.compile_training(
            module, torch.sum, kiln.optim.SGD(), x, dims={"batch": (1, 8)}, target="host"
        )
        np.testing.assert_allclose(step(x), module(x).sum().item(), rtol=1e-5)

    with pytest.warns(UserWarning, match="cannot be 5"):
        step_for(lambda x: x + 1 if x.shape[0] > 4 else x, torch.ones(4, 3))
    with pytest.warns(UserWarning, match="cannot be 1: the model takes another branch"):
        step_for(BRANCHES["one"], torch.ones(4, 3))
    with pytest.raises(kiln.CompileError, match="batch cannot be 1, as it is in the example"):
        step_for(BRANCHES["one"], torch.ones(1, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 1 if x.sum() > 0 else x,
        lambda x: x + 1 if torch.equal(x, -x) else x,
        lambda x: sum(x for _ in range(x.long().sum())),
    ],
)
def test_a_branch_on_elements_names_its_line_and_the_remedy(function):
    with pytest.raises(
        kiln.CompileError, match=r"test_pytorch_sizes.py:\d+: lambda x: .*torch.cond"
    ) as refusal:
        kiln.capture(Function(function), torch.ones(4, 3))
    assert "_torch/sizes.py" not in f"{refusal.value} {refusal.value.__cause__}"

"""Which results are views, which shows once the model writes to them."""

import re

import numpy as np
import pytest

import kiln

torch = pytest.importorskip("torch", reason="these tests need PyTorch")
aten = torch.ops.aten

# The arguments that each needs after a tensor of [2, 2].
ARGUMENTS = {
    "_unsafe_view view reshape": ([4],),
    "as_strided": ([2], [3]),
    "broadcast_to expand": ([1, 2, 2],),
    "chunk split tensor_split unsafe_chunk unsafe_split": (2,),
    "split_with_sizes unsafe_split_with_sizes": ([1, 1],),
    "expand_as reshape_as type_as view_as": (torch.ones(2, 2),),
    "movedim moveaxis select swapaxes swapdims transpose": (0, 1),
    "narrow slice unfold": (0, 1, 1),
    "permute": ([1, 0],),
    "to": (torch.float32,),
    "unflatten": (0, [1, 2]),
    "unsqueeze": (0,),
    "alpha_dropout dropout feature_alpha_dropout feature_dropout": (0.5, False),
}
CALLS = {
    **{
        name: lambda x, name=name, rest=rest: getattr(aten, name)(x, *rest)
        for names, rest in ARGUMENTS.items()
        for name in names.split()
    },
    "einsum": lambda x: torch.einsum("ii->i", x),
    "meshgrid": lambda x: torch.meshgrid(x[0], x[1, :1], indexing="ij"),
    "broadcast_tensors": lambda x: torch.broadcast_tensors(x[0], x[:1]),
    "ravel": lambda x: x[:, 0].ravel(),
}
NEED_ROWS = {"_unsafe_view", "view"}
# Complex tensors have a test of their own, and a write to the lazily negated ones is refused.
COMPLEX = {"_conj", "_neg_view", "conj", "imag", "real", "view_as_complex", "view_as_real"}


def is_view(name):
    packet = getattr(aten, name, None)
    results = [each for overload in packet or () for each in getattr(packet, overload)._schema.returns]
    return any(each.alias_info and not each.alias_info.is_write for each in results)


def written_through(name):
    def forward(_, x):
        results = [x.clone()] if name in NEED_ROWS else [x.clone(), x.clone().T]
        for base in results:
            view = CALLS.get(name, getattr(aten, name))(base)
            (view[0] if isinstance(view, tuple | list) else view).add_(10)
        return torch.stack(results)

    return type("Model", (torch.nn.Module,), {"forward": forward})()


def test_every_operator_that_its_schema_calls_a_view(root):
    """CALLS adds the operators that return views although their schemas do not say so."""
    listed = (root / "docs/operations.md").read_text().partition("## PyTorch operators")[2]
    views = {name for name in re.findall(r"`(\w+)`", listed) if is_view(name)}
    assert {"view", "diagonal", "unbind"} < views
    names = sorted((views - COMPLEX - {"lift_fresh"}) | CALLS.keys())
    models = {name: written_through(name) for name in names}
    together = type(
        "All", (torch.nn.Module,), {"forward": lambda _, x: [each(x) for each in models.values()]}
    )()
    x = torch.arange(4.0).view(2, 2)
    for name, got, right in zip(names, kiln.compile(together, x, target="host")(x), together(x), strict=True):
        np.testing.assert_array_equal(got, right, err_msg=name)


def test_writes_through_complex_views():
    class Model(torch.nn.Module):
        def forward(self, x):
            y = x.clone()
            z = torch.view_as_complex(y)
            z.real.add_(1)
            z.imag.mul_(2)
            torch.view_as_real(z)[0].neg_()
            return y

    x = torch.arange(4.0).view(2, 2)
    np.testing.assert_array_equal(kiln.compile(Model(), x, target="host")(x), Model()(x))


class WritesToReshape(torch.nn.Module):
    def forward(self, x):
        y = x * 2
        y.reshape(-1).add_(10)
        return y


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_result_that_depends_on_strides_follows_the_example_and_refuses_others(is_transposed):
    plain = torch.arange(6.0).view(2, 3)
    x, other = (plain, plain.T.contiguous().T)[:: -1 if is_transposed else 1]
    executable = kiln.compile(WritesToReshape(), x, target="host")
    np.testing.assert_array_equal(executable(x), WritesToReshape()(x))
    np.testing.assert_array_equal(executable(x=x.numpy()), WritesToReshape()(x))
    with pytest.raises(kiln.InputError, match="'x': the model's result depends on its strides"):
        executable.new_context()(other)


def test_strides_are_free_where_they_change_nothing():
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 1), torch.nn.Flatten(), torch.nn.ReLU(inplace=True))
    x = torch.randn(2, 3, 4, 4)
    last = x.to(memory_format=torch.channels_last)
    executable = kiln.compile(model, last, dims={"batch": (1, 4)}, target="host")
    for each in x, last, x[:1]:
        np.testing.assert_allclose(executable(each), model(each).detach(), atol=1e-6)

"""Operators that the importer lacks are replaced with those that PyTorch writes them from."""

import copy

import pytest

import kiln
from tests.python.modules import module_of

torch = pytest.importorskip("torch", reason="these tests need PyTorch")
nn, F = torch.nn, torch.nn.functional


def assert_close(got, expected):
    got = [torch.from_numpy(each) for each in (got if isinstance(got, tuple) else [got])]
    torch.testing.assert_close(got, torch.utils._pytree.tree_leaves(expected), rtol=1e-4, atol=1e-5)


def rare_operators(x):
    return (
        torch.hstack([x, x]),
        torch.linalg.norm(x, dim=1),
        torch.logit(x, 1e-3),
        torch.rot90(x),
        *torch.aminmax(x, dim=0),
        torch.tensordot(x, x, ([0], [0])),
        torch.argwhere(x > 0.5),
        torch.atleast_2d(x),
    )


def test_a_module_with_a_free_size():
    spec = kiln.TensorSpec("float32", ("rows", 3))
    compiled = kiln.compile(module_of(rare_operators), spec, target="host")
    for rows in 1, 2, 7:
        x = torch.rand(rows, 3)
        assert_close(compiled(x), rare_operators(x))


def test_an_exported_program_is_left_as_it_is():
    x = torch.rand(4, 3)
    program = torch.export.export(module_of(rare_operators), (x,))
    before = str(program)
    assert_close(kiln.compile(program, target="host")(x), rare_operators(x))
    assert str(program) == before


def test_writes_and_views_keep_their_meaning():
    def model(x):
        y = x.clone()
        left, right = torch.hsplit(y, 2)
        left.logit_(1e-3)
        copied = torch.t_copy(right)
        torch.atleast_3d(right).mul_(2)
        y[0].xlogy_(x[1])
        return y, copied

    x = torch.rand(2, 4)
    assert_close(kiln.compile(module_of(model), x, target="host")(x), model(x))


def test_branches_are_decomposed_too():
    def model(x):
        return torch.cond(x.sum() > 0, lambda x: x.fliplr().sinc(), lambda x: x.deg2rad(), (x,))

    x = torch.rand(2, 3)
    compiled = kiln.compile(module_of(model), x, target="host")
    assert_close(compiled(x), x.fliplr().sinc())
    assert_close(compiled(-x), -x.deg2rad())


def test_a_training_step_keeps_no_grad():
    class Model(nn.Linear):
        def forward(self, input):
            y = super().forward(input)
            with torch.no_grad():
                scale = torch.linalg.norm(y)
            return F.soft_margin_loss(torch.vstack([y, y.sinc()]) / scale, torch.ones(8, 2))

    model, x = Model(3, 2), torch.randn(4, 3)
    step = kiln.compile_training(copy.deepcopy(model), None, kiln.optim.SGD(1.0), (x,), target="host")
    step(x)
    model(x).backward()
    assert_close(step.variables["weight"], (model.weight - model.weight.grad).detach())


def test_what_a_decomposition_assumes_about_sizes_is_checked():
    library = torch.library.Library("kiln_test", "DEF")
    library.define("by_parity(Tensor x) -> Tensor")
    torch.library.register_fake("kiln_test::by_parity", torch.empty_like, lib=library)
    op = torch.ops.kiln_test.by_parity.default
    program = torch.export.export(
        module_of(op), (torch.ones(4),), dynamic_shapes=({0: torch.export.Dim.AUTO},)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(torch._decomp.decomposition_table, op, lambda x: -x if x.shape[0] % 2 else x * 2)
        compiled = kiln.compile(program, target="host")
    assert compiled(torch.ones(6)).tolist() == [2] * 6
    with pytest.raises(kiln.InputError, match="the model was traced where"):
        compiled(torch.ones(5))


def test_an_operator_without_a_usable_decomposition_is_named():
    with pytest.raises(kiln.CompileError, match=r"operators: aten.lgamma.default \(1 node, 'lgamma'\)$"):
        kiln.compile(module_of(lambda x: x.lgamma().fliplr()), torch.ones(2, 2))

import numpy as np
import pytest

import kiln
from kiln import ops


def test_bodies_are_python_functions():
    @kiln.jit
    def collatz(start):
        def step(carried):
            (n,) = ops.conditional(carried[0] % 2 == 0, lambda: carried[0] // 2, lambda: 3 * carried[0] + 1)
            return [n, carried[1] + 1]

        return ops.while_loop(lambda carried: carried[0] > 1, step, [start, 0])[1]

    assert collatz(np.array(27)) == 111


def test_an_index_and_a_late_size_are_dims():
    @kiln.jit
    def sum_of_positives(x):
        kept = ops.take_prefix(x, ops.sum(x > 0))
        return kept, ops.repeat(kept.shape[0], lambda i, carried: carried[0] + x[i], [0.0])[0]

    kept, total = sum_of_positives(np.array([3, 4, -1], np.float32))
    assert (kept.tolist(), total) == ([3, 4], 7)


def test_a_custom_op_is_bound_when_its_program_loads():
    def model(x):
        kiln.custom_op("test.unused", x, effects=[kiln.Effect("read", "external", "table")])
        return kiln.custom_op("test.power", x + 1, results=[(x.dtype, x.shape)], scalars=[2], effects=[])[0]

    x = np.array([1, 2], np.float32)
    with pytest.raises(kiln.LoadError, match=r"^these custom ops are not registered: 'test.power'$"):
        kiln.compile(model, (x,))
    kiln.register_custom_op("test.power", lambda x, exponent: x**exponent)
    assert kiln.compile(model, (x,))(x).tolist() == kiln.jit(model)(x).tolist() == [4, 9]


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda x: x[1:], r"expected result 0 to be f32\[2\], got f32\[1\]"), (lambda x: x[5], "IndexError")],
)
def test_a_custom_op_that_goes_wrong_fails_the_run(function, message):
    kiln.register_custom_op("test.wrong", function)
    with pytest.raises(kiln.RunError, match=message):
        kiln.jit(lambda x: kiln.custom_op("test.wrong", x, results=[x]))(np.ones(2, np.float32))


@pytest.mark.parametrize("length", [0, 1, 37])
def test_loops_that_stack_their_results(length):
    @kiln.jit
    def totals(x, n):
        scanned = ops.scan(lambda given: [given[0] + given[1]] * 2, [0], [x])[1]
        squares = ops.repeat_stacking(ops.to_size(n), lambda i, _: ops.full((), i * i), [])[0]
        down = ops.while_stacking(lambda given: [given[1] > 1, given[1] - 1, given[1]], [n > 0, n])[2]
        return scanned, squares, down, ops.call(lambda given: given[0][ops.to_dim(-n // 2) :], [x])[0]

    x = np.arange(length)
    expected = x.cumsum(), x**2, length - x, x[-length // 2 :]
    for actual, wanted in zip(totals(x, np.array(length)), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


def test_an_if_on_a_tensor_points_to_the_control_flow_functions():
    with pytest.raises(kiln.CompileError, match=r"kiln\.ops\.conditional.*kiln\.ops\.while_loop"):
        kiln.jit(lambda x: x if x > 0 else -x)(np.array(1))


def test_print_tensor_prints_on_each_trip(capfd):
    kiln.jit(lambda x: ops.repeat(2, lambda _, given: ops.print_tensor(given[0], "so far") * 3, [x]))(
        np.array([7])
    )
    first, second = capfd.readouterr().err.splitlines()
    assert (first.startswith("so far"), "7" in first, "21" in second) == (True, True, True)


def test_check_numerics_names_the_first_line_that_gives_a_nan():
    def model(x):
        return ops.exp(ops.log(x)) + 1

    checked = kiln.compile(model, (np.ones(2, np.float32),), target="host", check_numerics=True)
    line = model.__code__.co_firstlineno + 1
    with pytest.raises(kiln.RunError, match=rf"test_control_flow\.py:{line}: .*element 1 is NaN"):
        checked([1, -1])
    assert checked([1, 1]).tolist() == [2, 2]


def test_parallel_trips_give_what_trips_in_turn_give():
    weights = np.random.default_rng(0).standard_normal((6, 6), np.float32)

    def model(x):
        def trip(i, carried):
            row = ops.tanh(ops.sum(x[: i + 1], 0, keepdims=True) @ weights)
            return ops.slice_scatter(carried[0], row, 0, i)

        return ops.repeat_in_parallel(x.shape[0], trip, [x])[0]

    compiled = kiln.compile(model, (kiln.TensorSpec("float32", ("n", 6)),), dims={"n": (1, 9)})
    for x in weights[:1], weights:
        np.testing.assert_allclose(compiled(x), np.tanh(x.cumsum(0) @ weights), atol=1e-5)

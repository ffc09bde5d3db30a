"""A small network that is written with Kiln's ops, and batches for it."""

import numpy as np

import kiln
from kiln import ops

WIDTH, LAYERS, CLASSES = 24, 6, 5


def network(marks=(), checkpoints=(), dtype=np.float32, is_tied=False):
    random = np.random.default_rng(0)
    shapes = {f"w{i}": (WIDTH, WIDTH) for i in range(LAYERS)} | {f"b{i}": (WIDTH,) for i in range(LAYERS)}
    variables = {
        name: kiln.Variable(name, (random.standard_normal(shape) / 5).astype(dtype))
        for name, shape in shapes.items()
    }

    def forward(x):
        first = x
        for i in range(LAYERS):
            if i in marks:
                x = ops.ipu_copy(x, marks.index(i) + 1)
            weight = variables["w0" if is_tied and i == LAYERS - 1 else f"w{i}"].read()
            x = ops.layer_norm(x + ops.tanh(x @ weight + variables[f"b{i}"].read()))
            if i in checkpoints:
                x = ops.checkpoint(x)
        return (x + first)[:, :CLASSES]

    return forward


def batches(count, size=12, dtype=np.float32):
    random = np.random.default_rng(1)
    return [
        (random.standard_normal((size, WIDTH)).astype(dtype), random.integers(CLASSES, size=size))
        for _ in range(count)
    ]


def step_for(model=None, optimizer=None, example=None, target="host", **options):
    x, y = example or batches(1)[0]
    optimizer = optimizer or kiln.optim.SGD(0.3, momentum=0.5)
    return kiln.compile_training(
        model or network(), ops.cross_entropy, optimizer, (x,), y, target=target, **options
    )


def assert_same_state(step, expected, names=None):
    for name in names or expected.state_dict():
        wanted = expected.variables[name]
        np.testing.assert_allclose(
            step.variables[name], wanted, rtol=0, atol=1e-4 * np.abs(wanted).max(), err_msg=name
        )

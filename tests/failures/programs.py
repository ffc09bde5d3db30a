"""Seeded programs that write their state and can fail, in every order and nesting."""

import os

import numpy as np

import kiln
from kiln import ops

WIDTH, FAULTS = 48, 6
TABLE = np.linspace(0, 1, 5 * WIDTH, dtype=np.float32).reshape(5, WIDTH)


def refuse(flag):
    if flag:
        raise ValueError("refused")
    return np.zeros((), np.float32)


kiln.register_custom_op("refuse", refuse)


class StatefulProgram:
    """Takes x, and a flag for each point at which it can fail. With `stages`, each has state of its own."""

    def __init__(self, seed, stages=1, has_custom_op=True):
        self.seed, self.stages = seed, stages
        self.faults = [self.gather, self.scatter, self.divide, self.take_prefix, self.update_window]
        self.faults.append(self.call_host if has_custom_op else self.gather)
        self.writes = [self.add_up, self.decay, self.append, self.set_row, self.remember]
        shapes = {"small": (4,), "large": (WIDTH, WIDTH), "cache": (3, 32, WIDTH), "length": ()}
        self.variables = [
            {
                name: kiln.Variable(f"{name}{stage}", np.ones(shape, "float32" if shape else "int64"))
                for name, shape in shapes.items()
            }
            for stage in range(stages)
        ]

    def __call__(self, x, flags):
        random = np.random.default_rng(self.seed)
        steps = [*enumerate(self.faults), *((None, write) for write in self.writes * self.stages)]
        for stage, some in enumerate(np.array_split(random.permutation(len(steps)), self.stages)):
            self.stage, self.state = stage, self.variables[stage]
            x = ops.ipu_copy(x, stage) if stage else x
            for number, step in (steps[i] for i in some):
                flag = None if number is None else flags[number]
                # A flag that depends on x can be checked only after the writes before it.
                if flag is not None and (random.random() < 0.5 or stage):
                    flag = flag + (x[0] > 9).astype("int64")
                x = self.nested(random.integers(6), step, x, flag)
        return x

    @staticmethod
    def nested(kind, step, x, flag):
        def run(x):
            return ops.tanh(step(x) if flag is None else step(x, flag))

        if kind == 0:
            return ops.repeat(2, lambda _, carried: run(carried[0]), [x])[0]
        if kind == 1:
            return ops.conditional(x[1] < 9, lambda: run(x), lambda: x)[0]
        return ops.call(lambda given: run(given[0]), [x])[0] if kind == 2 else run(x)

    def gather(self, x, flag):
        return x + ops.take(TABLE, 1 + flag * 9, 0)

    def scatter(self, x, flag):
        return ops.scatter(x, (flag * WIDTH).reshape(1), x[1:2], 0)

    def divide(self, x, flag):
        return x + (2 // (1 - flag)).astype("float32") / 8

    def take_prefix(self, x, flag):
        return x + ops.sum(ops.take_prefix(x, 3 + flag * WIDTH)) / 4

    def update_window(self, x, flag):
        return ops.dynamic_update(x, x[:2] / 2, 0, 3 + flag * WIDTH)

    def call_host(self, x, flag):
        return x + kiln.custom_op("refuse", flag, results=[x[0]], effects=[])[0]

    def add_up(self, x):
        self.state["small"].write(self.state["small"].read() + x[:4])
        return x + ops.mean(self.state["small"].read()) / 16

    def decay(self, x):
        large = self.state["large"]
        large.write(large.read() / 2 + x[:, None] * x)
        return x @ large.read() / WIDTH - x

    def append(self, x):
        cache, length = self.state["cache"], self.state["length"]
        length.write(length.read() + (x[0] < 9).astype("int64"))
        cache.write(ops.dynamic_update(cache.read(), ops.tile(x, (3, 1, 1)), 1, length.read() % 32))
        return ops.mean(cache.read(), [0, 1]) - x

    def set_row(self, x):
        large = self.state["large"]
        large.write(ops.scatter(large.read(), ops.tile(ops.argmax(x, 0), (1, WIDTH)), x[None], 0))
        return x

    def remember(self, x):
        earlier = ops.remote_load(f"latest{self.stage}", "float32", (WIDTH,))
        ops.remote_store(f"latest{self.stage}", x)
        return x - earlier

    def compile(self, **options):
        return kiln.compile(self.__call__, element(0), target="host", **options)


def seeds(usual_count):
    return range(int(os.environ.get("KILN_SEED_COUNT", usual_count)))


def element(number, fault=None):
    x = np.random.default_rng(number).standard_normal(WIDTH, np.float32) / 2
    return x, (np.arange(FAULTS) == fault).astype(np.int64)


def assert_same_variables(model, unharmed):
    for name, expected in unharmed.variables.items():
        assert model.variables[name].tobytes() == expected.tobytes(), name

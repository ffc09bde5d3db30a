"""Whatever a module keeps from call to call is kept or refused by name."""

import importlib
import itertools
import random
import sys
import types
from collections import deque

import numpy as np
import pytest

import kiln

torch = pytest.importorskip("torch", reason="these tests need PyTorch")
nn = torch.nn

CALLS = [torch.tensor([value, -2 * value]) for value in (0.5, 2.0, 3.0, -4.0, 5.0)]


class Stateful(nn.Module):
    """`buffers` are registered, and the other keywords become plain attributes."""

    def __init__(self, step, buffers=None, **attributes):
        super().__init__()
        self.step = step
        for name, value in (buffers or {}).items():
            self.register_buffer(name, value)
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.step(self, x)


class Cache:
    __slots__ = ("a",)

    def __init__(self):
        self.a = torch.ones(2)


def pair():
    return {"a": torch.ones(2), "b": torch.full((2,), 7.0)}


def shift(m, x):
    y, m.b, m.a = m.b, m.a, x
    return y


def swap(m, x):
    m.a.add_(x)
    m.a, m.b = m.b, m.a
    return m.a - 2 * m.b


def return_a_view(m, x):
    old, m.a = m.a, m.a + x
    return old[:1]


def add_in_place(m, x):
    m.a += 1
    m.b[0] = m.b[1] + x[0]
    return m.a * m.b


def through_data(m, x):
    m.a.data.mul_(0.5).add_(x)
    return m.a + m.b.data


def in_containers(m, x):
    h, c = m.pair
    m.pair = (c + x, h * 2)
    m.layers[0]["total"] = m.layers[0]["total"] + h
    m.cache.a = m.cache.a - m.layers[0]["total"]
    m.space.a = m.space.a * m.cache.a
    m.window.append(x)
    return m.space.a + m.window[0]


def containers():
    return Stateful(
        in_containers,
        pair=tuple(pair().values()),
        layers=[{"total": torch.zeros(2)}],
        cache=Cache(),
        space=types.SimpleNamespace(a=torch.ones(2)),
        window=deque([torch.zeros(2)] * 3, maxlen=3),
    )


def in_a_closure():
    total = torch.zeros(2)

    def step(_, x):
        nonlocal total
        total = total + x
        return total

    return Stateful(step)


class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.hidden = nn.LSTM(2, 2), (torch.zeros(1, 2), torch.zeros(1, 2))

    def forward(self, x):
        y, self.hidden = self.lstm(x[None], self.hidden)
        return y


def in_a_stranger():
    stranger = Stateful(add_in_place, pair())
    return Stateful(lambda _, x: stranger(x))


KEPT = {
    **{
        f"{step.__name__} {kind}": lambda step=step, make=make: make(step)
        for step in (shift, swap, return_a_view, add_in_place, through_data)
        for kind, make in (
            ("buffers", lambda step: nn.Sequential(Stateful(step, pair()))),
            ("own buffers", lambda step: Stateful(step, pair())),
            ("attributes", lambda step: nn.Sequential(Stateful(step, **pair()))),
        )
    },
    "one tensor as two buffers": lambda: Stateful(shift, dict.fromkeys("ab", torch.ones(2))),
    "one tensor as two attributes": lambda: Stateful(shift, **dict.fromkeys("ab", torch.ones(2))),
    "containers": containers,
    "closure": in_a_closure,
    "recurrent layer": Streaming,
    "module that is no submodule": in_a_stranger,
}


def assert_calls_match(executable, module):
    for x in CALLS:
        np.testing.assert_allclose(executable(x), module(x.clone()).detach(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", KEPT)
def test_tensors_are_kept_and_the_module_is_left_as_it_was(name):
    module = KEPT[name]()
    assert_calls_match(kiln.compile(module, CALLS[0], target="host"), module)


def test_variables_are_named_after_their_paths():
    executable = kiln.compile(nn.Sequential(containers()), CALLS[0], target="host")
    assert {"0.pair.0", "0.layers.0.total", "0.cache.a"} < {*executable.variables}


def fill_once(m, x):
    if m.table is None:
        with torch.no_grad():
            m.table = torch.arange(2) * torch.tensor([1.0, 3.0])
    return x * m.table


def grow_once(m, x):
    if len(x) > m.length:
        m.length, m.table = len(x), torch.arange(len(x) * 2.0)
    return x + m.table[: len(x)]


def convert(m, x):
    m.a, m.b = m.a.to(x.device), m.b.to(torch.float64)
    return x * m.a + m.b


def record(m, x):
    m.calls += 1
    m.log.append(x * 2)
    m.last, m.latest = x.sin(), x.cos()
    return x + 1


WITHOUT_EFFECT = {
    "lazy table": lambda: Stateful(fill_once, table=None),
    "table that grows once": lambda: Stateful(grow_once, length=0, table=torch.zeros(0)),
    "conversion": lambda: Stateful(convert, **pair()),
    "records": lambda: Stateful(record, calls=0, log=[], last=torch.zeros(2)),
    "spectral norm": lambda: nn.utils.spectral_norm(nn.Linear(2, 2)).eval(),
    "weight norm": lambda: nn.utils.weight_norm(nn.Linear(2, 2)),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", WITHOUT_EFFECT)
def test_changes_that_no_later_call_sees_need_no_variables(name):
    module = nn.Sequential(WITHOUT_EFFECT[name]())
    executable = kiln.compile(module, CALLS[0], target="host")
    assert not executable.variables
    assert_calls_match(executable, module)


def test_tracing_leaves_no_trace():
    module = WITHOUT_EFFECT["records"]()
    log, last = module.log, module.last
    kiln.capture(module, CALLS[0])
    assert (module.calls, log, hasattr(module, "latest")) == (0, [], False)
    assert module.log is log
    assert module.last is last


def test_a_dict_that_makes_its_values_is_left_as_it_was():
    class Makers(dict):
        def __getitem__(self, key):
            return super().__getitem__(key)()

        def __iter__(self):
            return super().__iter__()

    module = Stateful(lambda self, x: self.makers["activation"](x), makers=Makers(activation=nn.Tanh))
    kiln.capture(module, CALLS[0])
    assert dict.get(module.makers, "activation") is nn.Tanh


def test_a_lazy_table_beside_a_variable():
    module = nn.Sequential(Stateful(fill_once, table=None), Stateful(swap, pair()), Stateful(shift, **pair()))
    assert_calls_match(kiln.compile(module, CALLS[0], target="host"), module)


def count(m, x):
    m.a += 1
    return x * 2 if m.a > 100 else x


def append(m, x):
    m.a = torch.cat([m.a, x])
    return m.a.sum()


def accumulate(m, x):
    m.a = x if m.a is None else m.a + x
    return m.a


def first_call_differs(m, x):
    y, m.a = x if m.a else -x, False
    return y


def draw_once(m, x):
    m.a = torch.rand(2) if m.a is None else m.a
    return x + m.a


def remember(m, x):
    m.a.append(x)
    return m.a[-4] if len(m.a) > 3 else x


def late_chain(m, x):
    y, m.c, m.b, m.a = m.c, m.b, m.a, x
    return x if y is None else y


def reset(m, x):
    y = m.a.add_(x) * 1
    m.a = m.b
    return y


def set_data(m, x):
    m.a.data = x
    return x


REFUSED = {
    "counter": lambda: Stateful(count, a=0),
    "NumPy counter": lambda: Stateful(count, a=np.zeros(1)),
    "iterator": lambda: Stateful(lambda m, x: x * (next(m.a) // 50), a=itertools.count()),
    "growing buffer": lambda: Stateful(append, {"a": torch.zeros(1)}),
    "retyped buffer": lambda: Stateful(accumulate, {"a": torch.zeros(2, dtype=torch.int64)}),
    "reshaped buffer": lambda: Stateful(accumulate, {"a": torch.zeros(1)}),
    "starts as None": lambda: Stateful(accumulate, a=None),
    "flag": lambda: Stateful(first_call_differs, a=True),
    "random table": lambda: Stateful(draw_once, a=None),
    "list": lambda: Stateful(remember, a=[]),
    "chain": lambda: Stateful(late_chain, a=None, b=None, c=None),
    "transposed in place": lambda: Stateful(lambda m, x: m.a.t_() @ x, {"a": torch.rand(2, 2)}),
    "generator": lambda: Stateful(lambda m, x: x * next(m.a), a=(n // 50 for n in range(99))),
    "shared storage": lambda: Stateful(reset, pair()),
    "data": lambda: Stateful(set_data, pair()),
    "branch on a tensor": lambda: Stateful(count, a=torch.zeros(())),
}


@pytest.mark.parametrize("name", REFUSED)
def test_state_that_no_variable_can_hold_is_refused_by_name(name):
    with pytest.raises(kiln.CompileError, match=r"'0\.a'"):
        kiln.capture(nn.Sequential(REFUSED[name]()), CALLS[0])


@pytest.mark.parametrize(("draw", "name"), [(random.random, "random"), (np.random.rand, "numpy.random")])
def test_numbers_that_tracing_would_draw_only_once_are_refused(draw, name):
    module = Stateful(lambda m, x: -x if draw() < 0.5 and m.training else x + 1)
    with pytest.raises(kiln.CompileError, match=f"'{name}'"):
        kiln.capture(module, CALLS[0])
    assert_calls_match(kiln.compile(module.eval(), CALLS[0], target="host"), module)


@pytest.mark.parametrize("draw", [random.random, np.random.rand])
@pytest.mark.parametrize("is_rare", [lambda number: number < 1e-4, lambda number: number > 1 - 1e-4])
def test_a_branch_that_a_draw_rarely_takes_is_found(draw, is_rare):
    module = Stateful(lambda m, x: -x if is_rare(draw()) else x + 1).eval()
    with pytest.raises(kiln.CompileError, match="random'"):
        kiln.capture(module, CALLS[0])


def test_draws_without_effect_may_come_from_any_sampler():
    def step(m, x):
        random.normalvariate(), random.randrange(5), np.random.normal(), np.random.randint(5)
        return x + 1

    module = Stateful(step).eval()
    assert_calls_match(kiln.compile(module, CALLS[0], target="host"), module)


def keep_first_length(m, x):
    m.a = x.shape[0] if m.a is None else m.a
    return x / m.a


def test_a_free_size_that_the_first_call_stores_is_refused():
    with pytest.raises(kiln.CompileError, match="'a'"):
        kiln.capture(Stateful(keep_first_length, a=None), kiln.TensorSpec("float32", ("length",)))


def test_a_table_that_grows_with_a_free_size_needs_no_variable():
    def step(m, x):
        if x.shape[0] > m.length:
            m.length, m.table = x.shape[0], torch.arange(x.shape[0]) * 3.0
        return x + m.table[: x.shape[0]]

    module = Stateful(step, length=0, table=None)
    executable = kiln.compile(module, kiln.TensorSpec("float32", ("length",)), target="host")
    for x in map(torch.ones, (3, 7, 1)):
        np.testing.assert_array_equal(executable(x), module(x))


def test_a_seed_in_the_forward_is_refused():
    module = Stateful(lambda _, x: (torch.manual_seed(0), x @ torch.randn(2, 2))[1])
    with pytest.raises(kiln.CompileError, match="manual_seed"):
        kiln.capture(module, CALLS[0])


HELPERS = """
import torch

total, calls = torch.zeros(2), 0

def add(x):
    global total
    total = total + x
    return total

def tick():
    global calls
    calls += 1
    return calls

def add_to_defaults(x, sums=[torch.zeros(2)], count=torch.zeros(()), *, last=torch.zeros(2)):
    sums[0] = sums[0] + x + last
    last.copy_(x)
    return sums[0] / count.add_(1)

def add_to_attribute(x):
    add_to_attribute.total = add_to_attribute.total + x
    return add_to_attribute.total

add_to_attribute.total = torch.zeros(2)
"""


@pytest.fixture
def helpers(tmp_path, monkeypatch):
    """Another file of the user's."""
    (tmp_path / "stateful_helpers.py").write_text(HELPERS)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("stateful_helpers")
    del sys.modules["stateful_helpers"]


def test_tensors_in_another_file_are_kept(helpers):
    def step(_, x):
        y = helpers.add(x) + helpers.add_to_defaults(x) + sum(helpers.add_to_attribute(x) for _ in range(2))
        return y * helpers.total

    module = Stateful(step)
    assert_calls_match(kiln.compile(module, CALLS[0], target="host"), module)


def test_a_counter_in_another_file_is_refused(helpers):
    with pytest.raises(kiln.CompileError, match="calls'"):
        kiln.capture(Stateful(lambda _, x: x * helpers.tick()), CALLS[0])
    assert helpers.calls == 0


def test_a_counter_in_the_class_is_refused():
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            Counting.calls += 1
            return x * Counting.calls

    with pytest.raises(kiln.CompileError, match="'calls'"):
        kiln.capture(Counting(), CALLS[0])
    assert Counting.calls == 0


@pytest.mark.parametrize("is_exported", [False, True])
def test_conjugate_and_negative_bits_count(is_exported):
    spectrum = torch.tensor([1 + 2j, 3 - 4j])
    module = Stateful(
        lambda m, x: (m.a * x).imag + m.b + (m.c * x).imag,
        {"a": spectrum.conj()},
        b=(spectrum * 2).conj().imag,
        c=nn.Parameter((spectrum * 3).conj()),
    )
    model = (torch.export.export(module, (CALLS[0],)), ()) if is_exported else (module, CALLS[0])
    assert_calls_match(kiln.compile(*model, target="host"), module)


def test_control_flow_beside_state():
    def step(m, x):
        m.a = torch.cond(x[0] > 1, lambda a: a + 1, lambda a: a * 2, (m.a,))
        return fill_once(m, m.a)

    module = Stateful(step, a=torch.ones(2), table=None)
    assert_calls_match(kiln.compile(module, CALLS[0], target="host"), module)

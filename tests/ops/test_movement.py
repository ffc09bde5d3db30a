"""Ops that make, move and pick elements, against NumPy."""

import numpy as np
import pytest

from kiln import ops


def replaced(x, where, values):
    result = x.copy()
    result[where] = values
    return result


@pytest.mark.parametrize(("rows", "dtype"), [(0, np.float32), (1, np.bool_), (3, np.float16), (3, np.int64)])
def test_shapes_and_slices(cases, rows, dtype):
    x = cases.values((rows, 5, 7), dtype)
    cases.add(x.reshape(rows, 7, 5), ops.reshape, x, (rows, 7, 5))
    cases.add(x.reshape(rows, 35), ops.flatten, x, -2)
    cases.add(x[:, :, None], ops.unflatten, x, -1, (1, 7))
    cases.add(x[:, None], ops.unsqueeze, x, -3)
    cases.add(x, ops.squeeze, x[..., None], -1)
    cases.add(x.transpose(2, 0, 1), ops.permute, x, (-1, 0, 1))
    cases.add(x.mT, ops.transpose, x)
    cases.add(np.moveaxis(x, 0, -1), ops.moveaxis, x, 0, -1)
    cases.add(np.broadcast_to(x, (2, *x.shape)), ops.broadcast_to, x, (2, *x.shape))
    cases.add(np.tile(x, (2, 3)), ops.tile, x, (2, 3))
    cases.add(np.repeat(x, 3, -2), ops.repeat_interleave, x, 3, -2)
    cases.add(x[..., -2:0:-2], ops.slice, x, -1, -2, 0, -2)
    cases.add(x[:, 1:4], ops.narrow, x, -2, 1, 3)
    cases.add(x[:, -1], ops.select, x, 1, -1)
    cases.add(x[::-1, :, ::-1], ops.flip, x, (0, -1))
    cases.add(np.split(x, [0, 3], -1), ops.split, x, (0, 3, 4), -1)
    cases.add(np.concat([x, x[:, :1]], -2), lambda x: ops.concat([x, x[:, :1]], -2), x)
    cases.add(np.stack([x, x], -1), lambda x: ops.stack([x, x], -1), x)
    cases.add(np.roll(x, -9, -1), ops.roll, x, -9, -1)
    cases.add(np.lib.stride_tricks.sliding_window_view(x, 3, 1)[:, ::2], ops.unfold, x, -2, 3, 2)
    cases.add(replaced(x, np.s_[..., 1::2], x[..., :3]), ops.slice_scatter, x, x[..., :3], -1, 1, 2)
    for mode in ["constant", "edge", "reflect", "wrap"]:
        expected = np.pad(x, [(0, 0), (2, 0), (1, 3)], mode)
        cases.add(expected, ops.pad, x, (0, 2, 1), (0, 0, 3), False if mode == "constant" else mode)
    cases.add(np.tril(x, 1), ops.tril, x, 1)
    cases.add(np.triu(x, -1), ops.triu, x, -1)
    cases.add(np.diagonal(x, 1, -2, -1), ops.diagonal, x, 1, -2, -1)
    cases.add(np.diff(x, axis=-2), ops.diff, x, -2)
    steps = np.arange(5)
    diagonal = replaced(x, np.s_[:, steps, steps + 1], x[:, 0, :5])
    cases.add(diagonal, ops.diagonal_scatter, x, x[:, 0, :5], 1, -2, -1)
    cases.add(replaced(x, np.s_[:, 2:4], x[:, :2]), ops.dynamic_update, x, x[:, :2], -2, np.array(2))
    cases.add(x[:, :3], ops.take_prefix, x, np.array(3), -2)
    cases.add(x, lambda x: ops.slice_scatter(ops.empty(x.shape, x.dtype), x, -1, 0), x)
    mask = cases.values((5, 1), np.bool_)
    cases.add(replaced(x, np.s_[:, mask[:, 0]], 1), ops.masked_fill, x, mask, True)
    cases.add(np.broadcast_arrays(x, mask), lambda *both: ops.broadcast_tensors(both), x, mask)
    cases.add(np.ones_like(x), ops.ones_like, x)
    cases.add(np.zeros_like(x), ops.zeros_like, x)
    cases.check()


@pytest.mark.parametrize("count", [0, 1, 19])
def test_indexing(cases, count):
    x, at = cases.values((3, 5, 7)), cases.values((count, 2), np.int64, -3, 3)
    each = cases.values((3, count, 7), np.int32, -5, 5)
    cases.add(x[:, at], ops.take, x, at, -2)
    cases.add(x[at % 3], ops.embedding, at % 3, x)
    cases.add(np.take_along_axis(x, each, 1), ops.gather, x, each, -2)
    cases.add(x[tuple(at.T)], ops.gather_nd, x, at)
    cases.add(x[at, :, at], lambda x, at: ops.index(x, [at, None, at]), x, at)
    cases.add(np.eye(3, dtype=bool)[at], ops.one_hot, at, 3)
    cases.add(x[:, 2:5], ops.dynamic_slice, x, -2, np.array(2), 3)
    cases.add(np.full((count, 2), 3), ops.full_like, at, 3)
    cases.add(np.arange(count, 0, -2), ops.arange, count, 0, -2)
    cases.add(np.linspace(-1, 2, count, dtype=np.float32), ops.linspace, -1, 2, count)
    cases.add(np.eye(count, 4, 1, np.float32), ops.eye, count, 4, 1)
    cases.check()


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_padding_a_large_tensor_in_place(cases, mode):
    x = cases.values((3, 150, 161))
    expected = np.pad(x * 2, [(0, 0), (3, 0), (2, 5)], mode)
    cases.add(expected, lambda x: ops.pad(x * 2, [0, 3, 2], [0, 0, 5], mode), x)
    cases.check()

"""Sorting, running totals and selection, against NumPy."""

import numpy as np
import pytest

import kiln
from kiln import ops
from tests.ops.cases import FLOATS, NUMBERS, by_torch

SHAPES_AND_AXES = [((0, 3), 0), ((0, 3), 1), ((1,), 0), ((3, 37), -1), ((37, 19), -2), ((2, 5, 3), 1)]
SPECIAL = np.array([np.nan, 0.0, -np.inf, -0.0, 1, np.inf, -np.nan, 0.0, -1, 1e-40], np.float32)


def descending_order(x, axis):
    return np.flip(x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, stable=True), axis)


def test_sort_is_stable(cases):
    samples = [(cases.values((2, 45), dtype), -1) for dtype in [*NUMBERS, np.bool_]]
    samples += [(cases.values(shape, np.int32), axis) for shape, axis in SHAPES_AND_AXES]
    samples += [
        (SPECIAL, 0),
        (SPECIAL.astype(np.float64), 0),
        (np.array([2**63, 1, 2**64 - 1], np.uint64), 0),
    ]
    for x, axis in samples:
        cases.add(np.argsort(x, axis, stable=True), ops.argsort, x, axis)
        cases.add(np.take_along_axis(x, descending_order(x, axis), axis), ops.sort, x, axis, True)
    cases.add(descending_order(SPECIAL, 0), ops.argsort, SPECIAL, 0, True)
    cases.check()


def test_long_rows_sort_by_every_byte_that_differs(cases):
    bits = cases.random.integers(0, 2**64, (2, 301), np.uint64)
    for x in [bits, bits & np.uint64(0xFF00_0300), bits.view(np.int16), bits.view(np.float32), bits * 0]:
        cases.add(np.argsort(x, stable=True), ops.argsort, x)
    cases.check()


def test_topk(cases):
    ascending = np.arange(1001, dtype=np.float32)
    for x in [cases.values((2, 1001)), cases.values((2, 1001), np.int64), ascending, ascending * np.nan]:
        for k in [0, 1, 7, 300]:
            indices = descending_order(x, -1)[..., :k]
            cases.add((np.take_along_axis(x, indices, -1), indices), ops.topk, x, k)
    cases.check()


def test_sorting_takes_free_sizes(cases):
    smallest = kiln.compile(
        lambda x, k: ops.topk(x, ops.to_size(k, x.shape[1]), largest=False).indices,
        (kiln.TensorSpec("float32", ("rows", "length")), np.array(0)),
        target="host",
    )
    for rows, length, k in [(2, 0, 0), (0, 5, 2), (1, 1, 1), (3, 500, 9), (3, 67, 67)]:
        x = cases.values((rows, length))
        np.testing.assert_array_equal(smallest(x, k), np.argsort(x, stable=True)[:, :k], strict=True)


def test_median_and_search(cases):
    for length in [1, 6, 7]:
        x = cases.values((length, 3))
        cases.add(np.sort(x, 0)[(length - 1) // 2], ops.median, x, -2)
    cases.add(np.float32(np.nan), ops.median, SPECIAL)
    for length in [0, 1, 4, 11]:
        levels, x = np.sort(cases.values(length, np.int32)), cases.values((3, 9), np.int32, -6, 6)
        cases.add(np.searchsorted(levels, x), ops.searchsorted, levels, x)
        cases.add(np.bincount(np.digitize(x, levels).ravel(), minlength=length + 1), ops.histogram, x, levels)
    cases.add(
        np.searchsorted(np.sort(SPECIAL), SPECIAL, "right"), ops.searchsorted, np.sort(SPECIAL), SPECIAL, True
    )
    cases.check()


def test_running_totals(cases):
    samples = [(cases.values(shape, low=-1.5, high=1.5), axis) for shape, axis in SHAPES_AND_AXES]
    samples += [
        (cases.values((2, 35), dtype, 1, 2), -1) for dtype in [np.float64, np.int8, np.uint64, np.bool_]
    ]
    for x, axis in [*samples, (SPECIAL[::-1][1:].copy(), 0)]:
        with np.errstate(invalid="ignore"):
            cases.add(np.cumsum(x, axis), ops.cumsum, x, axis)
            cases.add(np.cumprod(x, axis), ops.cumprod, x, axis)
        cases.add(np.minimum.accumulate(x, axis), ops.cummin, x, axis)
        cases.add(np.maximum.accumulate(x, axis), ops.cummax, x, axis)
    cases.add(np.arange(1, 5001).astype(np.float16), ops.cumsum, np.ones(5000, np.float16), 0)
    for dtype in FLOATS:
        x = cases.values((35, 3), dtype, -500, 500)
        x[:2] = -np.inf
        for axis in [0, 1]:
            cases.add(np.logaddexp.accumulate(x.astype(float), axis).astype(dtype), ops.logcumsumexp, x, axis)
    cases.check()


@pytest.mark.parametrize("shape", [(0, 2), (1, 1), (37, 2)])
def test_selection(cases, shape):
    x, mask = cases.values(shape, np.int32, 0, 3), cases.values(shape[:1], np.bool_)
    cases.add(np.argwhere(x), ops.nonzero, x)
    cases.add(x[mask], ops.compress, x, mask, -2)
    cases.add(x[mask].ravel(), ops.masked_select, x, mask[:, None])
    cases.add(np.unique(x.ravel(), True, True, True), ops.unique, x.ravel())
    cases.add(np.unique(x, True, True, True, axis=0), ops.unique, x)
    cases.check()


@pytest.mark.parametrize(
    ("count", "dtype"), [(0, np.float32), (1, np.float64), (37, np.float32), (900, np.float32)]
)
def test_non_max_suppression(cases, count, dtype):
    vision = pytest.importorskip("torchvision.ops")
    boxes = np.sort(cases.values((count, 2, 2), dtype), 1).reshape(-1, 4)
    scores = cases.values(count, dtype)
    expected = np.pad(by_torch(vision.nms, boxes, scores, 0.25)[: count // 4 + 1, None], [(0, 0), (2, 0)])
    cases.add(expected, ops.non_max_suppression, boxes[None], scores[None, None], count // 4 + 1, 0.25)
    cases.check()

"""Products, solvers and Fourier transforms, against NumPy."""

import numpy as np
import pytest

from kiln import ops


def as_pairs(z, dtype=np.float32):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def test_products(cases):
    for left, right in [((3,), (3,)), ((2, 1, 5, 3), (4, 3, 7)), ((2, 0), (0, 3)), ((0, 2), (2,))]:
        for dtype in [np.float32, np.int32]:
            a, b = cases.values(left, dtype), cases.values(right, dtype)
            cases.add(a @ b, ops.matmul, a, b)
    a, b, bias = cases.values((5, 3)), cases.values((7, 3)), cases.values(7)
    cases.add(a @ b.T + bias, ops.linear, a, b, bias)
    cases.add(np.outer(bias, bias), ops.outer, bias, bias)
    cases.add(np.cross(a, b[:1]), ops.cross, a, b[:1])
    cases.add(np.einsum("ik,jk->ji", a, b), lambda *both: ops.einsum("ik,jk->ji", both), a, b)
    cases.check()


@pytest.mark.parametrize(
    ("order", "dtype"), [(0, np.float32), (1, np.float32), (7, np.float64), (70, np.float32)]
)
def test_solvers(cases, order, dtype):
    root, b = cases.values((2, order, order), dtype, -1, 1), cases.values((order, 3), dtype)
    a = root @ root.mT + order * np.eye(order, dtype=dtype)
    cases.add(np.linalg.cholesky(a), ops.cholesky, np.tril(a))
    cases.add(np.linalg.solve(np.tril(a), b), ops.solve_triangular, a, b)
    cases.add(np.linalg.solve(np.triu(a), b), ops.solve_triangular, a, b, True)
    shuffled = cases.random.permutation(a / dtype(max(order, 1)), axis=1)
    cases.add(np.linalg.det(shuffled), ops.det, shuffled)
    cases.check()


def test_singular_matrices_have_a_determinant_of_zero(cases):
    cases.add(np.float32([0, 0]), ops.det, np.float32([[[0, 1], [0, 2]], [[1, 2], [2, 4]]]))
    cases.check()


@pytest.mark.parametrize(
    ("length", "dtype"),
    [(15, np.float64), *((length, np.float32) for length in (1, 2, 134, 400, 521, 945, 1024, 10_000))],
)
def test_fourier_transforms(cases, length, dtype):
    x = cases.values((length, 3, 2), dtype)
    z, real = x[..., 0].astype(float) + 1j * x[..., 1], x[..., 0].copy()
    half = np.fft.rfft(z.real, axis=0)
    cases.add(as_pairs(np.fft.fft(z, axis=0), dtype), ops.fft, x, 0)
    cases.add(as_pairs(np.fft.ifft(z, axis=0), dtype), ops.ifft, x, -3)
    cases.add(as_pairs(half, dtype), ops.rfft, real, -2)
    cases.add(real, ops.irfft, as_pairs(half, dtype), length, 0)
    cases.check()


@pytest.mark.parametrize("length", [3, 64, 11 * 13, 4096])
def test_fourier_transforms_of_many_signals(cases, length):
    x = cases.values((37, length, 2))
    z, real = x[..., 0].astype(float) + 1j * x[..., 1], x[..., 0].copy()
    cases.add(as_pairs(np.fft.ifft(z)), ops.ifft, x, 1)
    cases.add(as_pairs(np.fft.rfft(z.real)), ops.rfft, real, 1)
    cases.check()


def test_stft(cases):
    x, window = cases.values((2, 50)), np.hanning(16).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(x, 16, -1)[:, ::5]
    cases.add(as_pairs(np.fft.rfft(frames * window)), ops.stft, x, window, 5)
    cases.check()

import pytest

torch = pytest.importorskip("torch", reason="these tests export their models with PyTorch")
F = torch.nn.functional


def test_views_of_another_type(export):
    def model(x):
        rounded = x.clone()
        rounded.view(torch.int32)[1:].bitwise_and_(-(1 << 20))
        bits = rounded.view(torch.int32)
        rounded.neg_()
        pieces = x.view(torch.uint8)
        wider = pieces.flip(-1).view(torch.int64), x.view(torch.int16).view(torch.float32)
        return rounded, bits, pieces, *wider, (x > 0).view(torch.int32), (pieces & 1).view(torch.bool)

    exported = export(model, {"x": torch.randn(3, 4)}, {"x": {0: torch.export.Dim.AUTO}})
    exported.check({"x": torch.randn(5, 4)})


def test_repeats_from_a_tensor(export):
    def model(x, counts):
        return (
            x.repeat_interleave(counts, 1),
            x.repeat_interleave(counts[2]),
            x.repeat_interleave(counts, -1, output_size=4),
            torch.repeat_interleave(counts.int()),
        )

    x = torch.randn(2, 3)
    exported = export(model, {"x": x, "counts": torch.tensor([1, 0, 3])})
    exported.check()
    exported.check({"x": x, "counts": torch.tensor([0, 4, 0])})
    assert "must not be negative" in exported.error({"x": x, "counts": torch.tensor([-1, 2, 3])})
    assert "output_size must be the sum" in exported.error({"x": x, "counts": torch.tensor([1, 2, 3])})


def test_counting(export):
    def model(x, labels):
        holed = torch.where(x > 1, torch.nan, x)
        return (
            holed.unique(return_counts=True),
            labels.unique(return_inverse=True),
            labels.unique(dim=0, return_inverse=True, return_counts=True),
            labels.unique_consecutive(return_inverse=True, return_counts=True),
            labels.flatten().bincount(minlength=2),
            (x.histc(4), x.histc(3, -1, 0.5), labels.mode(0), holed.nanmedian(1)),
            torch.searchsorted(labels.sort().values, labels, right=True),
            labels.nonzero_static(size=17),
        )

    export(model, {"x": torch.randn(3, 7), "labels": torch.randint(3, (8, 2))}).check()


def test_solvers(export):
    def model(a, b):
        factor, info = torch.linalg.cholesky_ex(a @ a.mT + torch.eye(3))
        return (
            (torch.linalg.inv(a), torch.linalg.solve(a, b), torch.linalg.solve(a, b[..., 0])),
            (torch.linalg.solve(a, b.mT, left=False), torch.linalg.slogdet(a * 1e20)),
            (torch.cholesky_solve(b, factor), torch.cholesky_inverse(factor), info),
            (torch.linalg.inv_ex(a * torch.tensor([1, 0, 1])).info, torch.linalg.cholesky_ex(-a.abs()).info),
        )

    export(model, {"a": torch.randn(2, 3, 3), "b": torch.randn(2, 3, 4)}).check()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-6), (torch.float64, 1e-12)])
def test_special_functions_are_accurate_in_their_tails(export, dtype, tolerance):
    def model(x, share):
        mantissa, exponent = x.frexp()
        return (
            *(x.erfc(), torch.special.erfcx(x), (x * 4).i0(), share.erfinv(), mantissa, exponent),
            x.nextafter(x.flip(0) * 2) - x,
            torch.kaiser_window(9, dtype=dtype),
        )

    x = torch.cat([torch.linspace(-2, 9, 89, dtype=dtype), torch.tensor([0, 1e-30, torch.nan])])
    small = torch.logspace(-15, 0, 90, dtype=dtype)
    inputs = {"x": x, "share": torch.cat([small, small - 1, 1 + small[-2:]])}
    outputs = export(model, inputs).outputs()
    for i, expected in enumerate(model(**inputs)):
        got = torch.from_numpy(outputs[f"output{i}"])
        torch.testing.assert_close(
            got, expected, rtol=tolerance, atol=0, equal_nan=True, msg=lambda text, i=i: f"{i}: {text}"
        )


def test_scalars_have_an_axis_to_work_along(export):
    def model(x, index):
        return x.gather(0, index), x.index_select(0, index), x.index_fill(0, index, 2), x.cummax(0), x.sort()

    export(model, {"x": torch.tensor(1.5), "index": torch.tensor(0)}).check()


def test_a_divisor_of_its_own_for_pooling(export):
    def model(x):
        return F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, divisor_override=5), F.avg_pool2d(
            x, 4, divisor_override=1
        )

    export(model, {"x": torch.randn(2, 6, 9)}).check()


def test_resampling_by_area_and_with_aligned_antialiasing(export):
    def model(x):
        return (
            [
                F.interpolate(x, size, mode="inter-area")
                for size in [(4, 5), (13, 20), (3, 20), (9, 7), (1, 1)]
            ],
            [F.interpolate(x, scale_factor=scale, mode="inter-area") for scale in (0.3, 0.5, 1.7, (0.4, 2))],
            [
                F.interpolate(x, size, mode=mode, align_corners=True, antialias=True)
                for size in [(4, 5), (13, 14)]
                for mode in ("bilinear", "bicubic")
            ],
        )

    export(model, {"x": torch.randn(1, 2, 9, 14)}).check()


def test_an_embedding_with_a_largest_norm(export):
    export(torch.nn.Embedding(5, 3, max_norm=1.2), {"input": torch.tensor([[0, 3], [3, 4]])}).check()

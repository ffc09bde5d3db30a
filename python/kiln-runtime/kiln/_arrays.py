"""Element types, and how values are made ready for native/arrays.cpp."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from kiln._runtime import BLOCK_BYTES

Array: TypeAlias = npt.NDArray[Any]
DTypeLike: TypeAlias = npt.DTypeLike

# The types that NumPy gets from the package ml_dtypes.
ML_DTYPES = {"bfloat16", "float4_e2m1fn", "int4", "int2", "uint4", "uint2"} | {
    f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")
}


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """Takes whatever NumPy does, PyTorch's types, and names such as "bfloat16", "int4" and "q4_0"."""
    if dtype is None:
        raise TypeError("expected an element type, got None")
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype in BLOCK_BYTES:
        dtype = [(dtype, f"V{BLOCK_BYTES[dtype]}")]
    if isinstance(dtype, str) and dtype in ML_DTYPES:
        try:
            import ml_dtypes
        except ImportError as error:
            raise ImportError(f"NumPy needs the package ml_dtypes for {dtype}") from error
        dtype = getattr(ml_dtypes, dtype)
    resolved: np.dtype[Any] = np.dtype(dtype)
    return resolved


def dtype_name(dtype: Any) -> str:
    """The name that `numpy_dtype` takes. A block format is a structure of one field, which has its name."""
    resolved = numpy_dtype(dtype)
    field = resolved.names[0] if resolved.names else ""
    return field if field in BLOCK_BYTES and resolved == numpy_dtype(field) else resolved.name


@dataclass(frozen=True, init=False)
class TensorSpec:
    """A tensor's type: `TensorSpec("float32", ("batch", 3))`. A string in the shape is a free size."""

    __module__ = "kiln"

    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]

    def __init__(self, dtype: DTypeLike, shape: Iterable[int | str]) -> None:
        if isinstance(shape, str):
            raise TypeError(f"expected a tuple of sizes, got {shape!r}")
        object.__setattr__(self, "dtype", numpy_dtype(dtype).newbyteorder("="))
        object.__setattr__(self, "shape", tuple(shape))

    def __repr__(self) -> str:
        return f"TensorSpec({dtype_name(self.dtype)!r}, {self.shape})"


def is_array(value: object) -> bool:
    return isinstance(value, np.generic) or hasattr(value, "__dlpack__")


def spec_of(array: Any) -> TensorSpec:
    if isinstance(array, TensorSpec):
        return array
    described = array if hasattr(array, "dtype") else np.from_dlpack(array)
    return TensorSpec(described.dtype, described.shape)


def exportable(value: Any, wanted: str | None) -> tuple[object, str]:
    """`value` in a form that crosses by DLPack, or else as a dense NumPy array with the name of its type."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        if not value.is_cpu or value.layout is not torch.strided:
            raise TypeError(f"expected a dense tensor on the CPU, got a {value.layout} one on {value.device}")
        if value.element_size() == 1 and value.is_floating_point():
            return exportable(value.detach().view(torch.uint8).numpy().view(numpy_dtype(value.dtype)), wanted)
        return torch.to_dlpack(value.resolve_neg() if value.is_neg() else value), ""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; use its filled()")
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
    elif is_array(value):
        return value, ""
    else:
        array = from_numbers(value, wanted)
    if (name := dtype_name(array.dtype)) in ML_DTYPES or name in BLOCK_BYTES:
        return np.require(array, requirements=["C", "A"]), name
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise TypeError(f"Kiln has no element type for {array.dtype}")
    # DLPack knows no other byte order, and no strides that split an element.
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False), ""


def from_numbers(value: Any, wanted: str | None) -> Array:
    """A number or nested lists of them, which must fit `wanted` but for rounding."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise TypeError(str(error)) from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected an array or numbers, got {type(value).__name__}")
    if wanted is None:
        return array
    with np.errstate(invalid="ignore"):
        converted = array.astype(numpy_dtype(wanted))
    if "float" not in wanted and not np.array_equal(converted, array):
        raise TypeError(f"{array[converted != array].flat[0]} does not fit in {wanted}")
    return converted

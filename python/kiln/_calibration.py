"""From an iterable of inputs to the compiler's samples."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from kiln import _compiler
from kiln._arrays import dtype_name, from_numbers, is_array
from kiln._errors import CompileError
from kiln._executable import registered_custom_ops

Calibration: TypeAlias = Iterable[Any] | Mapping[str, Iterable[Any]]


def with_samples(
    options: _compiler.Options, module: _compiler.Module, given: Calibration
) -> _compiler.Options:
    signatures = _compiler.signatures_of(module)
    by_entry = given if isinstance(given, Mapping) else {next(iter(signatures)): given}
    if (
        isinstance(given, str | bytes)
        or not isinstance(given, Iterable)
        or by_entry.keys() - signatures.keys()
    ):
        raise TypeError(
            "calibration: expected an iterable with the inputs of one call in each item, or a dict of those "
            f"for the entry points {list(signatures)}"
        )
    samples = []
    for entry, calls in by_entry.items():
        for number, call in enumerate(islice(calls, _compiler.MOST_SAMPLES)):
            label = f"sample {number}" + (f" of {entry}" if len(signatures) > 1 else "")
            try:
                inputs = _compiler.copies_of(inputs_of(call, *signatures[entry]))
            except TypeError as error:
                raise CompileError(f"calibration: {label} does not fit the model: {error}") from None
            samples.append((label, list(signatures).index(entry), inputs))
    return options.with_samples(samples, registered_custom_ops())


def inputs_of(call: Any, dtypes: Mapping[str, np.dtype[Any]], frozen: list[str]) -> list[object]:
    """In the order of the signature. A DataLoader gives lists of arrays, where others give tuples."""
    if not isinstance(call, Mapping):
        are_several = isinstance(call, tuple) or (
            isinstance(call, list) and (len(dtypes) > 1 or any(map(is_tensor, call)))
        )
        values = call if are_several else [call]
        if len(values) != len(dtypes):
            raise TypeError(
                f"expected the inputs {list(dtypes)}, got {len(values)} value{'s' * (len(values) != 1)}"
            )
        call = dict(zip(dtypes, values, strict=True))
    if call.keys() - set(frozen) != dtypes.keys():
        raise TypeError(f"expected the inputs {list(dtypes)}, got {list(call)}")
    return [
        call[name] if is_array(call[name]) else from_numbers(call[name], dtype_name(dtype))
        for name, dtype in dtypes.items()
    ]


def is_tensor(value: object) -> bool:
    return is_array(value) and not isinstance(value, np.generic)

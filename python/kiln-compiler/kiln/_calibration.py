"""From an iterable of inputs to the compiler's samples."""

import warnings
from collections.abc import Iterable, Mapping, Set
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
    entries = list(signatures)
    is_by_entry = isinstance(given, Mapping) and given.keys() <= signatures.keys()
    if not is_by_entry and (isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable)):
        raise TypeError(
            "calibration: expected an iterable with the inputs of one call in each item, or a dict of those "
            f"for the entry points {entries}"
        )
    samples = []
    for usual, calls in given.items() if isinstance(given, Mapping) else [(entries[0], given)]:
        for number, item in enumerate(islice(calls, _compiler.MOST_SAMPLES)):
            entry, call = entry_and_call(item, usual, signatures.keys() - signatures[usual][0].keys())
            label = f"sample {number}" + (f" of {entry}" if len(entries) > 1 else "")
            try:
                inputs = _compiler.copies_of(inputs_of(call, *signatures[entry]))
            except TypeError as error:
                raise CompileError(f"calibration: {label} does not fit the model: {error}") from None
            samples.append((label, entries.index(entry), inputs))
    return options.with_samples(samples, registered_custom_ops())


def entry_and_call(item: Any, usual: str, entries: Set[str]) -> tuple[str, Any]:
    """An item may name its entry point, as `{"decode": inputs}` does."""
    if isinstance(item, Mapping) and len(item) == 1 and item.keys() <= entries:
        return next(iter(item.items()))
    return usual, item


def warn_of_outcome(chosen: Mapping[str, Any], *, is_new: bool) -> None:
    """What the command would say in its summary, where that is not what the caller hoped for."""
    measured = chosen.get("measured")
    if measured is None:
        warnings.warn(
            "the error of these formats was measured for another model or other options", stacklevel=3
        )
    elif is_new and "format" not in chosen:
        reason = (
            "no output of the samples depends on one" if measured["untested"] else "no format would be faster"
        )
        reason = "only f32 meets it" if measured["has_faster_formats"] else reason
        warnings.warn(f"max_error leaves every product as it was, since {reason}", stacklevel=3)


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

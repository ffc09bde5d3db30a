"""Writes docs/operations.md from the op headers and the importers' tables. `make docs` runs it."""

import re
import sys
import textwrap
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "python"))

from generator.declarations import Declarations, Function, Member, read_declarations  # noqa: E402

INTRODUCTION = """\
# Operations

This page lists the ops from which you can [build a model yourself](capture.md), and then the
[ONNX](#onnx-operators) and [PyTorch](#pytorch-operators) operators that Kiln can import. Each op is a
function in `kiln.ops` in Python, and in `kiln::ops` in C++:

```python
import numpy as np

import kiln
from kiln import ops

column_totals = kiln.jit(lambda x: ops.sum(ops.relu(x), 0))
assert column_totals(np.float32([[1, -2], [3, 4]])).tolist() == [4, 4]
```

These conventions hold for all the tables:

- A parameter in square brackets is optional.
- The parameters after a `*` are options. Pass them as keywords in Python, and as fields of a struct in C++.
- A negative axis counts from the end.
- An op never changes its operands. The compiler reuses an operand's memory once nothing else needs it.

`make docs` generates this page from the headers in `capture/ops/` and the importers' tables, so make any
corrections there.
"""

ONNX_OPERATORS = """\
## ONNX operators

Kiln imports these operators. [ONNX models](onnx.md) gives the supported opsets and the restrictions.
"""

PYTORCH_OPERATORS = """\
## PyTorch operators

Kiln imports these operators directly. The Python package also accepts the operators that PyTorch can
decompose into them, as [PyTorch models](pytorch.md) explains.
"""


def header_of(function: Function) -> Path:
    return Path(function.place.rpartition(":")[0])


def spelled(member: Member) -> str:
    if member.default is None:
        return member.name
    value = member.default.rpartition("::")[2].replace("- ", "-")
    return f"[{member.name}]" if value == "{ }" else f"{member.name}={value}"


def signature(function: Function, declarations: Declarations) -> str:
    parameters = []
    for parameter in function.parameters:
        fields = declarations.structs.get(parameter.type.name)
        parameters += ["*", *map(spelled, fields)] if fields else [spelled(parameter)]
    return f"{function.name}({', '.join(parameters)})"


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def families(declarations: Declarations) -> Iterator[str]:
    for header, group in groupby(sorted(declarations.functions, key=header_of), header_of):
        summary = re.sub(r"(?m)^// ?", "", header.read_text().partition("#pragma")[0]).strip()
        yield f"## {header.stem.capitalize()}\n"
        if summary:
            yield f"{summary}\n"
        yield "| Op | Meaning |\n|---|---|"
        for doc, functions in groupby(group, lambda function: function.doc):
            signatures = "<br>".join(f"`{signature(function, declarations)}`" for function in functions)
            yield f"| {signatures} | {cell(doc.removesuffix(summary))} |"
        yield ""


def operator_names(importer: str) -> str:
    tables = (
        table
        for source in (ROOT / "capture" / importer / "operators").rglob("*.cpp")
        for table in re.findall(r"(?ms)^Operators \w+\(\) \{$.*?^\}$", source.read_text())
    )
    rows = (row for table in tables for row in re.findall(r'(?m)^ {6}\{((?:\s*"[^"]*")+),', table))
    names = sorted({name for row in rows for name in row.replace('"', " ").split()})
    return textwrap.fill(", ".join(f"`{name}`" for name in names), 110) + "\n"


def page() -> str:
    importers = [ONNX_OPERATORS, operator_names("onnx"), PYTORCH_OPERATORS, operator_names("torch")]
    return "\n".join([INTRODUCTION, *families(read_declarations(ROOT / "capture/ops.h")), *importers])


if __name__ == "__main__":
    sys.stdout.write(page())

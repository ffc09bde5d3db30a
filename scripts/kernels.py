"""Writes docs/kernels.md from the lists of kernel families and block formats. `make docs` runs it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

FAMILIES = """\
# Kernel families and block formats

`make docs` writes this page from `target/schedule.h` and `support/block_table.h`.

Each family is written once, and is instantiated for a fused body, its element types and a CPU. The names in
the last column are members of the family's schedule.

| Family | Source | Computes | Lanes lie | A work item is |
|---|---|---|---|---|"""

FORMATS = """
## Block formats

A format is one row of a table. The block product, decoded product and contraction families decode it, and so
can every pointwise expression, which serves the sums of the row family and lookups.

| Format | Numbers in a block | Bytes | Bits for a number | Numbers with one scale | Offset | ggml's type |
|---|---:|---:|---:|---:|---|---:|"""


def only(pattern: str, text: str, what: str) -> re.Match[str]:
    return re.search(pattern, text) or sys.exit(f"cannot find {what}")


def families() -> Iterator[str]:
    header = (ROOT / "target/schedule.h").read_text()
    sources = {path.name: path.read_text() for path in sorted((ROOT / "codegen/families").glob("*.cpp"))}
    for name in sorted(
        re.findall(r"(\w+)Schedule", only(r"std::variant<([^>]*)>", header, "the families")[1])
    ):
        comment = only(rf"((?:///.*\n)+)struct {name}Schedule", header, f"the comment on {name}Schedule")[1]
        parts = only(
            r"(.*)\. The lanes lie (.*)\. A work item is (.*?)\.( |$)",
            " ".join(comment.replace("///", "").split()),
            f"what {name}Schedule computes, where its lanes lie and what its work item is",
        )
        source = next(
            file for file, text in sources.items() if f"(Kernel& kernel, const {name}Schedule&" in text
        )
        title = re.sub(r"\B(?=[A-Z])", " ", name).capitalize()
        yield f"| {title} | `{source}` | {parts[1]} | {parts[2]} | {parts[3]} |"


def formats() -> Iterator[str]:
    row = r'(?m)^  \{"(\w+)", +(-?\d+), +(\d+), +(\d+), +(\d+), +\d+, +(\{\}|\d+),'
    for name, ggml, numbers, size, group, offset in re.findall(
        row, (ROOT / "support/block_table.h").read_text()
    ):
        bits, has_offset = 8 * int(size) / int(numbers), "no" if offset == "{}" else "yes"
        ggml = ggml.replace("-1", "none")
        yield f"| `{name}` | {numbers} | {size} | {bits:g} | {group} | {has_offset} | {ggml} |"


if __name__ == "__main__":
    print(FAMILIES, *families(), FORMATS, *formats(), sep="\n")

"""The loader as an application meets it: a small shared library with a C interface."""

import re
from collections.abc import Callable
from pathlib import Path

import pytest

ALLOWED_LIBRARIES = {"ld", "libc", "libm", "libgcc_s", "libstdc++", "libxxhash", "libzstd"}


@pytest.fixture
def library(build: Path) -> Path:
    return build / "lib/libkiln_runtime.so"


def test_it_is_at_most_300_kib(library: Path, tmp_path: Path, output_of: Callable[..., str]) -> None:
    output_of("strip", "-o", tmp_path / "stripped.so", library)
    assert (tmp_path / "stripped.so").stat().st_size <= 300 * 1024


def test_it_exports_exactly_the_c_api(library: Path, root: Path, output_of: Callable[..., str]) -> None:
    declared = re.findall(r"\b(kiln_\w+)\(", (root / "runtime/include/kiln/runtime.h").read_text())
    exported = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert sorted(exported) == sorted(declared)


@pytest.mark.parametrize("binary", ["lib/libkiln_runtime.so", "bin/kiln-run"])
def test_it_needs_only_small_libraries(binary: str, build: Path, output_of: Callable[..., str]) -> None:
    needed = set(re.findall(r"NEEDED\s+([^.\-]+)", output_of("objdump", "--private-headers", build / binary)))
    assert "libc" in needed
    assert needed <= ALLOWED_LIBRARIES


def test_it_uses_no_iostreams(library: Path, output_of: Callable[..., str]) -> None:
    imported = output_of("nm", "--dynamic", "--undefined-only", "--demangle", library)
    assert not re.search(r"ios_base|stream<", imported)


def test_only_the_os_folder_calls_the_operating_system(root: Path) -> None:
    portable = {"fmt/core.h", "stdbool.h", "stddef.h", "stdint.h", "xxhash.h", "xxh_x86dispatch.h", "zstd.h"}
    sources = [
        path for folder in ("support", "exec_format", "runtime") for path in (root / folder).rglob("*.[ch]*")
    ]
    found = {
        (source.name, header)
        for source in sources
        if source.parent.name not in ("mpi", "vulkan")
        for header in re.findall(r"#include <(.*\.h|csignal)>", source.read_text())
        if header not in portable and not header.startswith(("kiln/", "flatbuffers/"))
    }
    assert sources
    assert found == set()

"""Says what each part of the loader takes. `make loader-size` runs it on a library with line tables."""

import argparse
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIMIT = 300 << 10
SECTIONS = {
    "tables for exceptions": (".eh_frame", ".eh_frame_hdr", ".gcc_except_table"),
    "messages and other constants": (".rodata", ".data.rel.ro"),
}


def lines_of(*command: str | Path) -> list[str]:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()


def part_of(source: Path) -> str:
    if not source.is_relative_to(ROOT):
        return "templates of the C++ library and FlatBuffers"
    folder = source.relative_to(ROOT).parent
    return "the schema's verifier" if "schema" in folder.parts else f"`{folder}/`"


def code_by_part(library: Path) -> Counter[str]:
    """A function counts where it is defined, with all that has been inlined into it."""
    symbols = map(str.split, lines_of("nm", "--print-size", "--defined-only", library))
    sizes = {words[0]: int(words[1], 16) for words in symbols if words[2] in ("t", "T")}
    places = lines_of("addr2line", "--addresses", "--inlines", "--exe", library, *sizes)
    outermost = {}
    for line in places:
        if line.startswith("0x"):
            address = line.removeprefix("0x")
        else:
            outermost[address] = Path(line.rpartition(":")[0]).resolve()
    parts: Counter[str] = Counter()
    for address, size in sizes.items():
        parts[part_of(outermost[address])] += size
    return parts


def stripped_size(library: Path) -> int:
    with tempfile.NamedTemporaryFile() as stripped:
        lines_of("strip", "-o", stripped.name, library)
        return Path(stripped.name).stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    library = parser.parse_args().library
    parts, total = code_by_part(library), stripped_size(library)
    for words in map(str.split, lines_of("size", "-A", library)):
        parts.update({part: int(words[1]) for part, names in SECTIONS.items() if words and words[0] in names})
    parts = Counter({part: size for part, size in parts.items() if size >= 1 << 10})
    parts["symbols, relocations, padding and the rest"] = total - parts.total()
    print("| Part | KiB |\n|---|---:|")
    for part, size in [*parts.most_common(), ("the whole", total), ("room that is left", LIMIT - total)]:
        print(f"| {part} | {size / 1024:.1f} |")


if __name__ == "__main__":
    main()

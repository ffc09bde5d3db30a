"""The manual's commands and snippets work, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PAGES = [ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")]
PAGES += sorted((ROOT / "docs").glob("*.md"))
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)

# `make test-install` and `make test-arm` run these, which take minutes and change the machine.
INSTALLS = re.compile(r"^(pip|cmake|scripts/install-packages.sh|qemu-aarch64) .*", re.M)
# In a page's script, where its blocks go.
PLACE = "# The page's blocks.\n"


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def blocks(page, *languages):
    return [found for found in FENCE.finditer(page.read_text()) if found[1] in languages]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def folder(build, mpirun_command, tmp_path, monkeypatch):
    """Looks like a built checkout, with a model and its inputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{build / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", f"{build / 'python'}:{ROOT}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("MPIRUN", shlex.join(mpirun_command))
    for name in ("build", "examples", "runtime"):
        Path(name).symlink_to(ROOT / name)
    shutil.copy(ROOT / "examples/spirals.onnx", "model.onnx")
    Path("in").mkdir()
    np.save("in/points.npy", np.ones((4, 2), np.float32))
    return tmp_path


def as_python(block):
    language, text = block.groups()
    if language == "python":
        return text
    if language == "sh":
        text = INSTALLS.sub("", text).replace("8000", str(free_port()))
    return f"languages.run_{language}({text!r})"


RUNNABLE = ("sh", "console", "python", "json", "graphir")


@each([page for page in PAGES if blocks(page, *RUNNABLE)])
def test_the_blocks_run_in_order(page, folder, request):
    script = HERE / "pages" / f"{page.stem}.py"
    before, _, after = (script.read_text() if script.exists() else "").partition(PLACE)
    if "import torch" in before:
        pytest.importorskip("torch")
    if any("--dump-glsl" in block[2] for block in blocks(page, *RUNNABLE)):
        request.getfixturevalue("spirv_cross")
    parts = ["from tests.docs import languages", before, *map(as_python, blocks(page, *RUNNABLE)), after]
    (folder / "page.py").write_text("\n".join(parts))
    result = subprocess.run(
        [sys.executable, "page.py"], check=False, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr


@each(PAGES)
def test_no_block_goes_untested(page):
    known = {*RUNNABLE, "c", "cpp", "cmake", "text"}
    assert {language for language, _ in FENCE.findall(page.read_text())} <= known
    sources = "".join(source.read_text() for source in HERE.glob("*.c*"))
    for number, _ in enumerate(blocks(page, "c", "cpp"), 1):
        assert f'#include "snippets/{page.stem}_{number}.inc"' in sources
    consumer = (ROOT / "tests/install/consumer/CMakeLists.txt").read_text().replace("(classify ", "(app ")
    for block in blocks(page, "cmake"):
        assert set(block[2].splitlines()) <= set(consumer.splitlines())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    assert page == PAGES[0] or f"({page.relative_to(ROOT)})" in PAGES[0].read_text()

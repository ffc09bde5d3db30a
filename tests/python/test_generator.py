"""The script that binds the op functions: it must follow a header, or stop the build."""

import subprocess
import sys

import pytest


@pytest.fixture
def generate(root, tmp_path):
    def run(declarations):
        (tmp_path / "ops").mkdir()
        (tmp_path / "ops/new.h").write_text(f"namespace kiln::ops {{\n{declarations}\n}}\n")
        (tmp_path / "ops.h").write_text('#include "kiln/capture/ops/new.h"\n')
        command = [
            sys.executable,
            "-m",
            "generator",
            *(tmp_path / name for name in ("ops.h", "o.cpp", "o.py")),
        ]
        result = subprocess.run(command, cwd=root / "python", capture_output=True, text=True)
        return (tmp_path / "o.py").read_text() if result.returncode == 0 else result.stderr

    return run


def test_a_declaration_becomes_a_typed_function(generate):
    text = generate("""
        enum class Order : uint8_t { up, down };
        struct RankOptions {
          /// Which way.
          Order order = Order::down;
        };
        struct Ranked { Tensor values, indices; };
        /// Both rank.
        ///@{
        Ranked rank(const Operand& x, int64_t from = -1, const RankOptions& options = {}, CallSite = {});
        Tensor also(const Operand& x);
        ///@}
        /// These words are for one op.
        Tensor other(const Operand& x);
        Tensor last(const Operand& x);""")
    assert (
        "def rank(x: Operand, from_: int = -1, *, order: Literal['up', 'down'] = 'down') -> Ranked:" in text
    )
    assert "class Ranked(NamedTuple):\n    values: Tensor\n    indices: Tensor" in text
    assert "order: Which way." in text
    assert text.count("Both rank.") == 2
    assert text.count("These words") == 1


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("Tensor f(const Graph& graph);", "new.h:2: f: Python cannot pass a Graph"),
        ("Graph f();", "new.h:2: f: Python cannot receive a Graph"),
        ("Tensor f(const Operand&);", "needs a name"),
        ("void f(Tensor& result);", "new.h:2: expected a parameter that the function does not change"),
        ("template <class T> Tensor f(T x);", "new.h:2: expected a plain function"),
    ],
)
def test_what_it_cannot_bind_is_an_error(generate, declaration, message):
    assert message in generate(declaration)

"""The commands of kiln-compiler. They lie beside the package, so that they can start without importing it."""

import ctypes
import importlib.util
import os
import signal
import sys
from pathlib import Path


def kiln() -> int:
    """Calls into the compiler's extension module, since a program of its own would hold LLVM again."""
    # Python ignores these, and a command must not.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    (module,) = Path(__file__).with_name("kiln").glob("_compiler.*.so")
    arguments = (ctypes.c_char_p * (len(sys.argv) + 1))(*map(os.fsencode, sys.argv))
    return int(ctypes.CDLL(str(module)).kiln_main(len(sys.argv), arguments))


def kiln_generate() -> int:
    if missing := [name for name in ("torch", "transformers") if not importlib.util.find_spec(name)]:
        sys.exit(f"kiln-generate: {missing[0]} is missing; run `pip install gguf torch transformers`")
    try:
        from kiln.transformers.__main__ import main

        return main()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT

#!/usr/bin/env python
"""The `kiln` command of a wheel.

It calls into the compiler's extension module, since a program of its own would hold LLVM a second time.
It does not import the package, so as not to wait for NumPy.
"""

import ctypes
import importlib.machinery
import importlib.util
import os
import signal
import sys


def main() -> int:
    package = importlib.util.find_spec("kiln")
    compiler = package and importlib.machinery.PathFinder.find_spec(
        "kiln._compiler", package.submodule_search_locations
    )
    if not compiler:
        sys.exit("kiln: the package kiln-compiler is incomplete; install it again")

    # Python ignores these, and a command must not.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    arguments = (ctypes.c_char_p * (len(sys.argv) + 1))(*map(os.fsencode, sys.argv))
    return int(ctypes.CDLL(compiler.origin).kiln_main(len(sys.argv), arguments))


if __name__ == "__main__":
    sys.exit(main())

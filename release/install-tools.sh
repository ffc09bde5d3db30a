#!/bin/bash
# Installs what builds a release into build-dist/tools: compilers that link against glibc 2.28, LLVM's static
# libraries, and a Python for each kind of wheel.
set -euo pipefail
tools=$(cd "$(dirname "$0")/.." && pwd)/build-dist/tools

if ! command -v micromamba > /dev/null; then
  echo "make wheel needs micromamba, to install a compiler from conda-forge: see docs/install.md" >&2
  exit 1
fi
create() { micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"; }

rm -rf "$tools"
create "$tools/compilers" gxx_impl_linux-{64,aarch64}=14.3.0 sysroot_linux-{64,aarch64}=2.28
# These would have every program look for libraries in this folder, on whichever machine it runs.
sed -i -E 's/-rpath [^ }]+//' "$tools"/compilers/lib/gcc/*/*/specs
create "$tools/llvm" llvmdev=22.1.2 lld=22.1.2
# The version of Debian 12's headers, which the code that it generates must match.
create "$tools/flatbuffers" flatbuffers=2.0.8
for version in 3.11 3.12; do
  create "$tools/python$version" "python=$version" pip
  "$tools/python$version/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
    --requirement "$(dirname "$0")/requirements.txt"
done

#!/bin/bash
# Fills build-dist/libraries-ARCHITECTURE with the headers and static libraries of all that Kiln links, in the
# versions of Debian 12 that it is tested with, and with their licences. Each goes by the name that Kiln's build
# looks for, so that build needs no setting to link statically.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/scripts/private-apt.sh"

architecture=${1:?usage: $0 x86_64|aarch64}
declare -A debian_names=([x86_64]=amd64 [aarch64]=arm64)
prefix=$root/build-dist/libraries-$architecture
tools=$root/build-dist/tools
cc=$tools/compilers/bin/$architecture-conda-linux-gnu-gcc
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
debian=$scratch/debian/usr
archives=$debian/lib/$architecture-linux-gnu

# Debian's own static libraries, or only headers.
ready_made=(
  libabsl-dev libboost1.74-dev libbrotli-dev libc-ares-dev libcli11-dev libflatbuffers-dev libgrpc-dev libgrpc++-dev
  libminizip-dev libprotozero-dev libre2-9 libre2-dev libspirv-cross-c-shared-dev libvulkan-dev libzstd-dev
  nlohmann-json3-dev spirv-headers zlib1g-dev
)
# Debian has these only as shared libraries. Its static xxHash cannot choose the widest vectors of a CPU.
from_source=(fmtlib prometheus-cpp xxhash)

download() {
  start_private_apt "$scratch/apt" "${debian_names[$architecture]}" bookworm bookworm-security
  private_apt download "${ready_made[@]}"
  for package in *.deb; do dpkg-deb --extract "$package" debian; done
  private_apt source "${from_source[@]}" > /dev/null
  cp -r "$debian/include" "$prefix"
  mkdir -p "$prefix"/{lib/boost/cmake,lib/parts,lib/pkgconfig,share,licences}
  cp -r "$debian/share/cmake" "$prefix/share"
  cp -r "$archives"/cmake/[Bb]oost* --target-directory "$prefix/lib/boost/cmake"
  for package in "${ready_made[@]}"; do cp -L "$debian/share/doc/$package/copyright" "$prefix/licences/$package.txt"; done
  for package in "${from_source[@]}"; do cp "$package"-*/debian/copyright "$prefix/licences/$package.txt"; done
}

# library NAME FLAGS PART... makes one library of several archives and objects. The linker reads a text file in
# the place of an archive as a script.
library() {
  local name=$1 flags=$2 part parts=()
  shift 2
  for part in "$@"; do
    [[ $part == "$scratch"/* ]] && cp "$part" "$prefix/lib/parts" && part=$prefix/lib/parts/${part##*/}
    parts+=("\"$part\"")
  done
  echo "GROUP(${parts[*]})" > "$prefix/lib/lib${name#lib}.a"
  describe "$name" "$flags" "-L$prefix/lib -l${name#lib}"
}

describe() {
  printf 'Name: %s\nDescription:\nVersion: %s\nCflags: -I%s %s\nLibs: %s\n' \
    "$1" "${4:-0}" "$prefix/include" "$2" "$3" > "$prefix/lib/pkgconfig/$1.pc"
}

build_with_cmake() {
  cmake -S "$@" -B "$1/built" -G Ninja --toolchain "$root/release/Toolchain.cmake" --log-level=WARNING -Wno-dev \
    -DKILN_ARCHITECTURE="$architecture" -DCMAKE_BUILD_TYPE=Release -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
    -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_INSTALL_MESSAGE=NEVER -DBUILD_SHARED_LIBS=OFF
  cmake --build "$1/built" --target install
}

compile() { "$cc" -O3 -fPIC -c "$@"; }

make_small_libraries() {
  build_with_cmake fmtlib-*/ -DFMT_DOC=OFF -DFMT_TEST=OFF
  build_with_cmake prometheus-cpp-*/ -DENABLE_{COMPRESSION,PULL,PUSH,TESTING}=OFF -DGENERATE_PKGCONFIG=OFF
  describe prometheus-cpp-core "" "-L$prefix/lib -lprometheus-cpp-core"

  cp xxhash-*/xxh{ash,_x86dispatch}.h "$prefix/include"
  compile xxhash-*/xxhash.c
  [[ $architecture != x86_64 ]] || compile xxhash-*/xxh_x86dispatch.c
  "$cc-ar" rcs libxxhash.a xxh*.o
  library libxxhash "" "$scratch/libxxhash.a"

  library libz "" "$archives/libz.a"
  library libzstd "" "$archives/libzstd.a"
  library libbrotlidec "" "$archives"/libbrotli{dec,common}.a
  library minizip "" "$archives"/lib{minizip,z}.a
  library spirv-cross-c-shared "-I$prefix/include/spirv_cross" "$archives"/libspirv-cross-*.a
  describe vulkan "" "" 1.3
}

make_grpc() {
  # The one name in these archives that glibc 2.28 lacks. While it is 0, the C++ library counts references atomically.
  echo '__attribute__((visibility("hidden"))) char __libc_single_threaded = 0;' > single_threaded.c
  compile single_threaded.c
  library grpc++ "" "$scratch/single_threaded.o" "$archives"/lib{grpc++_unsecure,grpc_unsecure,gpr,address_sorting}.a \
    "$archives"/lib{upb*,re2,cares,z,absl_*}.a
}

make_llvm() {
  local config=("$tools/llvm/bin/llvm-config" --link-static) target part
  # LLD initialises every back end. With empty functions in their place, the linker leaves the others out.
  for target in $("${config[@]}" --targets-built); do
    [[ $target != @(X86|AArch64) ]] || continue
    for part in TargetInfo Target TargetMC AsmPrinter AsmParser; do echo "void LLVMInitialize$target$part(void) {}"; done
  done > other_targets.c
  compile -fvisibility=hidden other_targets.c
  # shellcheck disable=SC2046
  library LLVM "" "$scratch/other_targets.o" $("${config[@]}" --libfiles aarch64 x86 dtlto lto option orcjit)
  private_apt download llvm-22-runtime
  dpkg-deb --extract llvm-22-runtime*.deb debian
  cp "$debian/share/doc/llvm-22-runtime/copyright" "$prefix/licences/llvm.txt"
}

rm -rf "$prefix"
mkdir -p "$prefix"
cd "$scratch"
download
make_small_libraries
make_grpc
[[ $architecture != x86_64 ]] || make_llvm

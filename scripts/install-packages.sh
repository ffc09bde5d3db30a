#!/bin/bash
# Installs those packages of a group that are missing: Debian's, or conda-forge's where there is no apt.
set -euo pipefail

if [[ ${KILN_PACKAGES:-} == conda ]] || ! command -v apt-get > /dev/null; then
  exec "$(dirname "$0")/install-conda-packages.sh" "$@"
fi

case "${1:-}" in
  build)
    packages=(
      g++ cmake ninja-build pkgconf ccache
      llvm-22-dev liblld-22-dev zlib1g-dev
      flatbuffers-compiler libflatbuffers-dev libxxhash-dev libzstd-dev
      libcli11-dev libfmt-dev libminizip-dev libprotozero-dev nlohmann-json3-dev
      libboost-dev libbrotli-dev prometheus-cpp-dev libgrpc++-dev
      libopenmpi-dev libgmock-dev libgtest-dev
      spirv-headers libspirv-cross-c-shared-dev libvulkan-dev
    ) ;;
  python) packages=(python3-dev python3-venv time openmpi-bin iproute2 curl) ;;
  vulkan) packages=(mesa-vulkan-drivers vulkan-validationlayers glslang-tools spirv-tools) ;;
  release) packages=(cmake ninja-build pkgconf ccache dpkg-dev debian-archive-keyring) ;;
  install-tests) packages=(llvm-19-dev liblld-19-dev debootstrap qemu-user) ;;
  arm)
    packages=(
      g++-aarch64-linux-gnu qemu-user
      libstdc++6:arm64 libfmt-dev:arm64 libxxhash-dev:arm64 libzstd-dev:arm64
    ) ;;
  bochs) packages=(cpio xorriso debian-archive-keyring) ;;
  sanitizers) packages=(clang-22 libclang-rt-22-dev) ;;
  bench) packages=(wrk) ;;
  lint) packages=(clang-format-22 clang-tidy-22 git) ;;
  *) echo "usage: $0 build|python|vulkan|release|install-tests|arm|bochs|sanitizers|bench|lint" >&2; exit 2 ;;
esac

missing=()
for package in "${packages[@]}"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2> /dev/null || true)
  [[ $status == installed* ]] || missing+=("$package")
done
(( ${#missing[@]} > 0 )) || exit 0

echo "Installing missing packages: ${missing[*]}" >&2
as_root=()
(( EUID == 0 )) || as_root=(sudo)
[[ ${missing[*]} != *:arm64* ]] || "${as_root[@]}" dpkg --add-architecture arm64
"${as_root[@]}" apt-get update --quiet
for package in "${missing[@]}"; do
  if [[ $package == *-22* ]] && ! apt-cache show "$package" &> /dev/null; then
    echo "apt has no $package. On Debian 12, LLVM 22 is in the suite bookworm-security: add that to apt's sources." >&2
    echo "On other systems, take the packages from conda-forge: make demo KILN_PACKAGES=conda" >&2
    exit 1
  fi
done
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends "${missing[@]}"

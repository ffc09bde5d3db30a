#!/bin/bash
# Installs a group of pinned packages from conda-forge into build-conda, which the Makefile then builds with.
set -euo pipefail
prefix=$(cd "$(dirname "$0")/.." && pwd)/build-conda

refuse() {
  printf '%s\n' "$@" >&2
  exit 1
}

# Each installation names these again, or the solver would be free to remove them.
packages=(
  gxx=12.4.0 conda-gcc-specs=12.4.0 binutils cmake=3.31 ninja pkg-config ccache python=3.12
  llvmdev=22.1.2 lld=22.1.2 zlib=1.3
  flatbuffers=25.9.23 xxhash=0.8.3 zstd=1.5.7
  cli11=2.6.0 fmt=12.0.0 minizip=4.0.10 nlohmann_json=3.12.0
  libboost-devel=1.88.0 brotli=1.1.0 prometheus-cpp=1.3.0 libgrpc=1.73.1
  openmpi=4.1.6 gmock=1.17.0 gtest=1.17.0
  spirv-headers=1.4.341.0 libvulkan-headers=1.4.341.0 libvulkan-loader=1.4.341.0
)
group=${1:-}
environment=$prefix
case $group in
  build) ;;
  python) packages+=(time curl) ;;
  vulkan)
    # This driver cannot be installed beside LLVM 22's headers.
    environment=$prefix/vulkan
    packages=(mesa-lavapipe=26.2.3 vulkan-validation-layers=1.4.341 glslang spirv-tools) ;;
  *) refuse "The packages for '$group' come only from Debian, so this target needs apt." ;;
esac

# protozero is only headers, and comes from the system.
link_protozero() {
  local folder
  for folder in ${PROTOZERO:+"$PROTOZERO/include"} /usr/local/include /usr/include; do
    [[ -d $folder/protozero ]] || continue
    ln -sfn "$(realpath "$folder/protozero")" "$prefix/include/protozero"
    return
  done
  refuse "Kiln needs the headers of protozero 1.7 or later. Install your system's package (protozero-devel on Fedora)," \
    "or set PROTOZERO to a checkout of https://github.com/mapbox/protozero. Then run this command again."
}

link_vulkan() {
  ln -sf ../../vulkan/share/vulkan/{icd.d,explicit_layer.d} "$prefix/share/vulkan"
  ln -sf ../vulkan/lib/libVkLayer_khronos_validation.so "$prefix/lib"
  ln -sf ../vulkan/bin/{glslangValidator,spirv-dis,spirv-val} "$prefix/bin"
}

stamp=$prefix/installed-$group
[[ ! $stamp -nt $0 ]] || exit 0
installer=$(command -v micromamba mamba conda | sed -n 1p) ||
  refuse "Without apt, Kiln takes its compiler and libraries from conda-forge. Install micromamba, mamba or conda," \
    "and run this command again. docs/install.md lists the packages, if you would rather install them yourself."

echo "Installing into build-conda: ${packages[*]}" >&2
[[ -d $environment/conda-meta ]] && action=install || action=create
"$installer" "$action" --yes --prefix "$environment" --override-channels --channel conda-forge "${packages[@]}"
if [[ $group == build ]]; then
  link_protozero
  # CMake looks for this name first, and would otherwise take a system's LLVM.
  ln -sf llvm-config "$prefix/bin/llvm-config-22"
fi
[[ $group != vulkan ]] || link_vulkan
touch "$stamp"

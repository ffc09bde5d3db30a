#!/bin/bash
# Runs a command with conda-forge's validation layers, and with its software driver in place of the system's.
# Kiln still takes a real GPU if there is one. `make build-vulkan/installed` installs both.
set -euo pipefail

prefix=$(cd "$(dirname "$0")/../build-vulkan" && pwd)
export VK_LAYER_PATH=$prefix/share/vulkan/explicit_layer.d
drivers=("$prefix"/share/vulkan/icd.d/*.json)
shopt -s nullglob
for driver in {/usr/share,/usr/local/share,/etc}/vulkan/icd.d/*.json; do
  [[ $driver == */lvp_icd* ]] || drivers+=("$driver")
done
VK_ICD_FILENAMES=$(IFS=:; echo "${drivers[*]}")
export VK_ICD_FILENAMES

# The layers need a newer C++ library than Debian's, but the rest of that folder must not shadow the system's.
mkdir -p "$prefix/layer-libraries"
ln -sf "$prefix"/lib/{libVkLayer_khronos_validation.so,libstdc++.so.6} "$prefix/layer-libraries"
export LD_LIBRARY_PATH=$prefix/layer-libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
exec "$@"

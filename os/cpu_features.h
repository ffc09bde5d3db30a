#pragma once

#include <string_view>

namespace kiln {

#if defined(__x86_64__)
inline constexpr std::string_view host_architecture = "x86_64";
#elif defined(__aarch64__)
inline constexpr std::string_view host_architecture = "aarch64";
#else
#error "Kiln runs on x86-64 and AArch64"
#endif

/// Whether both this CPU and the operating system support a feature, by LLVM's name for it. False for a
/// name that this loader does not know, so that it passes over the images of a newer compiler.
bool host_has_feature(std::string_view name);

}  // namespace kiln

#pragma once

namespace kiln {

/// Beside this number, an f32 has no fraction, and its last bits are an integer.
inline constexpr float integer_shifter = 0x1.8p23;

}  // namespace kiln

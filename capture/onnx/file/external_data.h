#pragma once

#include <filesystem>
#include <string_view>

namespace kiln::onnx {

/// The file that holds the external data at `location`. An error if it is not the model's own.
std::filesystem::path find_external_data(const std::filesystem::path& model, std::string_view location);

}  // namespace kiln::onnx

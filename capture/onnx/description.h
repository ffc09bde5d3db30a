// The metadata of an ONNX model: its own, and under keys that start with "kiln." what else its callers need.
#pragma once

#include "kiln/capture/onnx/datum.h"
#include "kiln/capture/onnx/file/proto.h"
#include "kiln/ir/module.h"

namespace kiln::onnx {

/// The model's own entries, and "kiln.onnx" with its header and its declared signature as JSON.
Metadata describe(const ModelProto& model);

/// Adds "kiln.labels.OUTPUT" or "kiln.keys.OUTPUT", a list in JSON.
void describe_labels(std::string_view output, const Labels& labels, Metadata& metadata);

/// Adds "kiln.items.OUTPUT", which is their number, or null if they are the rows of one tensor.
void describe_sequence(std::string_view output, std::optional<size_t> items, Metadata& metadata);

}  // namespace kiln::onnx

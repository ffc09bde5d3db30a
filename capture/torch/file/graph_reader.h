#pragma once

#include "kiln/capture/torch/file/json.h"
#include "kiln/capture/torch/file/program.h"

namespace kiln::torch {

FxGraph read_graph(const Json& stored);
TensorMeta read_meta(const Json& stored);

}  // namespace kiln::torch

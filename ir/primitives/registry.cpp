#include <algorithm>

#include "kiln/ir/primitives/bitcast.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/custom.h"
#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/elementwise.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/gradients.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/ordered.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/ir/primitives/replicas.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/rows.h"
#include "kiln/ir/primitives/scatter.h"
#include "kiln/ir/primitives/sizes.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/ir/primitives/streams.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/ir/primitives/winograd.h"

namespace kiln {

const std::vector<Op>& all_primitives() {
  static const std::vector<Op> primitives = [] {
    std::vector<Op> all{
        Constant{},  Dims{},    Iota{},         Empty{},         Cast{},   Reshape{}, Transpose{},
        Broadcast{}, Slice{},   View{},         Update{},        Concat{}, Pad{},     Gather{},
        Reduce{},    Softmax{}, Normalize{},    Conv{},          Pool{},   Matmul{},  Attention{},
        Pack{},      Unpack{},  ReadVariable{}, WriteVariable{}, Fused{},
    };
    all.insert(all.end(), {WinogradInput{}, WinogradFilter{}, WinogradOutput{}});
    all.insert(all.end(), {Bitcast{}, Scatter{}, Accumulate{}, Argsort{}});
    all.insert(all.end(),
               {DefineSize{}, Invoke{}, Conditional{}, Repeat{}, While{}, Custom{}, CheckIndices{}});
    all.insert(all.end(), {RemoteLoad{}, RemoteStore{}, Fetch{}, FetchRows{}, RemoteCodeLoad{}, IoTileCopy{},
                           Checkpoint{}});
    all.insert(all.end(), {HostLoad{}, HostStore{}, StageCopy{}, ReplicaIndex{}, Exchange{}});
    all.insert(all.end(), {Detach{}, WithGradient{}, TrainingLoss{}});
    all.insert(all.end(), {Dequantize{}, PackRows{}, UnpackRows{}, Widen{}});
    for (int fn = 0; fn < fn_count; ++fn) all.emplace_back(Elementwise{static_cast<Fn>(fn)});
    return all;
  }();
  return primitives;
}

std::optional<Op> find_primitive(std::string_view name) {
  const auto found = std::ranges::find(all_primitives(), name, &Op::name);
  return found == all_primitives().end() ? std::nullopt : std::optional(*found);
}

}  // namespace kiln

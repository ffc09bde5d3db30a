#include "kiln/target/families/families.h"

namespace kiln {

KernelSchedule schedule_map(const KernelBody& body, const Cpu& cpu) {
  const std::vector<IndexMap> maps = body.result_maps();
  const Shape& shape = body.result->shape();
  Loops outer = merge_loops(shape, first_axes(std::ssize(shape)), maps);
  const Loop inner = take_innermost(outer);
  const bool transposes = count_strided(inner, maps) > 0;
  const int64_t chunk = transposes ? 128 : 1024;
  const int lanes = is_block(body.result->dtype()) ? 1 : lanes_for(inner.extent, cpu.lanes(DType::f32));
  return {MapSchedule{outer, inner, lanes, chunk, transposes},
          trip_count(outer) * ceil_div(inner.extent, chunk), 0};
}

}  // namespace kiln

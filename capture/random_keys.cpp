#include "kiln/capture/random_keys.h"

#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/random.h"
#include "kiln/ir/primitives/replicas.h"
#include "kiln/support/state_names.h"

namespace kiln {
namespace {

/// Large and odd, so that no count brings the keys of two operators or replicas together.
constexpr uint64_t operator_spacing = 0x9e3779b97f4a7c15, replica_spacing = 0xd1b54a32d192ed03;

}  // namespace

Tensor RandomKeys::next(uint32_t seed) {
  const bool is_in_body = Recording::current().is_in_body();
  if (!is_in_body && !run_) run_ = count_one();
  if (training_) seed += training_->seed;
  Tensor number =
      (is_in_body ? count_one() : *run_) + ((uint64_t{seed} << 32) + operators_++ * operator_spacing);
  if (training_)
    number = number + ops::cast(ops::emit_all(ReplicaIndex{}, {}).front(), DType::u64) * replica_spacing;
  return ops::random_key(number);
}

Tensor RandomKeys::count_one() {
  if (!draws_) draws_ = capture_.variable(std::string(random_counter_name), Array(DType::u64, {}));
  const Tensor count = draws_->read();
  draws_->write(count + 1);
  return count;
}

}  // namespace kiln

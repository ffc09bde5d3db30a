// Steps that reach the application's queues and the other replicas.

#include <algorithm>

#include "kiln/ir/primitives/replicas.h"
#include "kiln/ir/primitives/streams.h"
#include "kiln/lowering/steps.h"

namespace kiln::lowering {

template <>
void GraphSteps::lower(const HostLoad& load, const Node& node) {
  feed(load.queue.stream, node.result(), /*is_outfeed=*/false);
}

template <>
void GraphSteps::lower(const HostStore& store, const Node& node) {
  feed(store.queue.stream, node.operand(0), /*is_outfeed=*/true);
}

template <>
void GraphSteps::lower(const ReplicaIndex& /*op*/, const Node& node) {
  copy(entry_.start_of(fb::Space::Replica), place_of(node.result()), node.result()->type().bytes());
}

template <>
void GraphSteps::lower(const Exchange& exchange, const Node& node) {
  fb::ExchangeT& step =
      emit(fb::ExchangeT{.scatters = exchange.scatters,
                         .group_size = static_cast<uint32_t>(exchange.group_size.constant()),
                         .group_stride = static_cast<uint32_t>(exchange.group_stride),
                         .source = node.source()});
  for (const Value* result : node.results()) {
    const auto piece_bytes =
        amount(expression(TensorType{result->dtype(), part(result->shape(), 1)}.bytes()));
    const Place to = place_of(result), from = place_of(node.operand(result->index()));
    step.parts.emplace_back(from.address, to.address, piece_bytes);
  }
}

/// One that follows another in the same direction joins its step.
void GraphSteps::feed(const std::string& stream, const Value* element, bool is_outfeed) {
  const auto& steps = entry_.out.steps;
  if (!last_feed_ || steps.back().get() != last_feed_ ||
      last_feed_->action.AsFeed()->is_outfeed != is_outfeed)
    emit(fb::FeedT{.is_outfeed = is_outfeed});
  last_feed_ = steps.back().get();
  const auto& feeds = is_outfeed ? entry_.out.streamed_outputs : entry_.out.streamed_inputs;
  const auto found = std::ranges::find_if(feeds, [&](const auto& feed) { return feed->name == stream; });
  steps.back()->action.AsFeed()->moves.emplace_back(found - feeds.begin(), place_of(element).address);
}

}  // namespace kiln::lowering

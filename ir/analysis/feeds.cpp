#include "kiln/ir/analysis/feeds.h"

#include <algorithm>

#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/streams.h"

namespace kiln {

std::vector<Feed> feeds_of(const Graph& graph) {
  std::vector<Feed> feeds;
  const auto add = [&](const Node& node, const Feed& feed) {
    const auto known = std::ranges::find(feeds, feed.name, &Feed::name);
    if (known == feeds.end())
      feeds.push_back(feed);
    else if (*known != feed)
      fail("{}: the stream '{}' has another direction, type or depth elsewhere", node.source(), feed.name);
  };
  for_each_node(graph, [&](const Node& node) {
    if (const auto* load = node.as<HostLoad>())
      add(node, {load->queue.stream, node.result()->type(), load->queue.depth});
    if (const auto* store = node.as<HostStore>())
      add(node, {store->queue.stream, node.operand(0)->type(), store->queue.depth, true, store->keeps_last});
  });
  return feeds;
}

}  // namespace kiln

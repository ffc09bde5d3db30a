#include "kiln/ir/analysis/remote_buffers.h"

#include <set>

#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/ir/primitives/state.h"

namespace kiln {

std::map<std::string, RemoteBuffer> remote_buffers_of(const Module& module) {
  std::map<std::string, RemoteBuffer> buffers;
  std::set<std::string> resident;
  for_each_node(module, [&](const Node& node) {
    if (const auto* read = node.as<ReadVariable>()) resident.insert(read->variable);
    if (const auto* write = node.as<WriteVariable>()) resident.insert(write->variable);
    const RemoteEntry* entry = remote_entry_of(node.op());
    if (!entry) return;
    const TensorType type =
        entry->type_for((node.as<RemoteLoad>() ? node.result() : node.operand(0))->type());
    const RemoteBuffer& known = buffers.try_emplace(entry->buffer, type, entry->entries).first->second;
    if (known.type != type || known.entries != entry->entries)
      fail("{}: the remote buffer '{}' has {} of {} elsewhere, but {} of {} here", node.source(),
           entry->buffer, known.entries, known.type, entry->entries, type);
  });
  for (const auto& [name, initial, whole] : module.variables) {
    const auto buffer = buffers.find(name);
    if (buffer == buffers.end()) continue;
    if (resident.contains(name)) fail("'{}' is used both as a variable and as a remote buffer", name);
    if (buffer->second.entries != 1 || buffer->second.type != initial.type())
      fail("the remote buffer '{}' must have one entry of {}, as the variable of that name does", name,
           initial.type());
  }
  return buffers;
}

}  // namespace kiln

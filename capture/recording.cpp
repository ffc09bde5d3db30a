#include "kiln/capture/recording.h"

#include <algorithm>
#include <utility>

#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/support/limits.h"

namespace kiln {
namespace {

thread_local Recording* innermost = nullptr;

/// Where the name of a file starts within its path.
size_t name_offset(std::string_view path) { return path.rfind('/') + 1; }

/// A body gets its own copy of these, so that it can fold them.
bool is_known(const Value* value) {
  const Value* base = strip_views(value);
  return base->made_by<Constant>() || base->made_by<Dims>() || base->made_by<Iota>();
}

}  // namespace

Recording::Recording() : outer_(std::exchange(innermost, this)) { start_graph(); }

Recording::~Recording() { innermost = outer_; }

Recording& Recording::current() {
  if (innermost == nullptr) fail("tensors can be used only while a Capture is alive on the same thread");
  return *innermost;
}

void Recording::start_graph() {
  if (is_in_body()) fail("{}: an entry point cannot end inside a body", source());
  levels_.assign(1, {});
  input_names_.clear();
}

Recording::Level Recording::record_body(const std::function<void()>& record) {
  if (std::ssize(levels_) > deepest_body)
    fail("{}: bodies are nested more than {} deep", source(), deepest_body);
  const std::source_location call = call_;
  levels_.emplace_back();
  try {
    record();
  } catch (...) {
    levels_.pop_back();
    throw;
  }
  Level body = std::move(levels_.back());
  levels_.pop_back();
  call_ = call;
  return body;
}

Dim Recording::new_symbol(std::string_view stem, Bounds bounds) {
  const std::string name = fmt::format("{}#{}", stem, late_symbols_.size());
  const Dim symbol = Dim::symbol(name, {bounds.min, std::max(bounds.max, bounds.min + 1)});
  late_symbols_.emplace(symbol, late_symbols_.size());
  return symbol;
}

bool Recording::is_newer(Dim size, size_t symbol_count) const {
  if (late_symbols_.size() == symbol_count) return false;
  Shape symbols;
  size.collect_symbols(symbols);
  return std::ranges::any_of(symbols, [&](Dim symbol) {
    return late_symbols_.contains(symbol) && late_symbols_.at(symbol) >= symbol_count;
  });
}

bool Recording::is_input(const Value* value) const {
  return std::ranges::count(levels_.front().graph->inputs(), value) > 0;
}

const Value* Recording::origin_of(const Value* value) const {
  for (size_t level = levels_.size(); level-- > 1;)
    for (const auto& [outer, input] : levels_[level].captures)
      if (input == value) value = outer.value_;
  return value;
}

Tensor Recording::add_input(const std::string& name, TensorType type) {
  if (is_in_body()) fail("{}: input '{}' is declared inside a body", source(), name);
  if (std::ranges::count(input_names_, name) > 0) fail("{}: two inputs are named '{}'", source(), name);
  input_names_.push_back(name);
  return tensor_of(graph().add_input(std::move(type)));
}

Value* Recording::value_of(const Tensor& tensor) {
  size_t level = std::ranges::find(levels_, tensor.graph_, &Level::graph) - levels_.begin();
  if (level == levels_.size())
    fail("{}: the tensor {} belongs to another capture or entry point, or to a body that has ended", source(),
         tensor.type());
  Value* value = tensor.value_;
  while (++level < levels_.size()) value = import(value, level);
  return value;
}

Value* Recording::import(Value* outer, size_t level) {
  Level& body = levels_[level];
  if (const auto found = body.imports.find(outer); found != body.imports.end()) return found->second;
  if (!is_known(outer)) {
    Value* input = body.graph->add_input(outer->type());
    body.captures.emplace_back(Tensor(levels_[level - 1].graph, outer), input);
    return body.imports[outer] = input;
  }
  const Node& node = *outer->producer();
  Values operands = node.operands();
  for (Value*& operand : operands) operand = import(operand, level);
  return body.imports[outer] = body.graph->add(node.op(), operands, node.source())->result();
}

std::string Recording::source() const {
  if (source_name_) return *source_name_;
  // Folders are left out so that the same program gives the same file on every machine.
  const std::string_view path = call_.file_name();
  return fmt::format("{}:{}", path.substr(name_offset(path)), call_.line());
}

void Recording::note_call(std::source_location where) {
  const std::string_view this_file = std::source_location::current().file_name();
  const std::string_view library = this_file.substr(0, name_offset(this_file));
  if (!std::string_view(where.file_name()).starts_with(library)) call_ = where;
}

std::optional<std::string> Recording::exchange_source_name(std::optional<std::string> name) {
  return std::exchange(source_name_, std::move(name));
}

void erase_dead_nodes(Graph& graph) {
  for (Node* node : graph.snapshot()) {
    const bool is_unused =
        std::ranges::all_of(node->results(), [](const Value* result) { return result->use_count() == 0; });
    if (!node->is_erased() && is_unused && only_reads(node->op().effects())) graph.erase(node);
  }
}

}  // namespace kiln

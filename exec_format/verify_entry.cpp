#include <algorithm>
#include <vector>

#include "kiln/exec_format/container.h"
#include "kiln/exec_format/expressions.h"
#include "kiln/exec_format/fields.h"
#include "kiln/exec_format/route.h"
#include "kiln/exec_format/verify_parts.h"
#include "kiln/support/tensor_bytes.h"

namespace kiln::exec_format {
namespace {

/// Deeper than the compiler nests them, and shallow enough for recursion over them.
constexpr int deepest_steps = 128;

class EntryVerifier {
 public:
  EntryVerifier(const fb::Executable& executable, const fb::Entry& entry)
      : executable_(executable), entry_(entry), depths_(entry.steps()->size()) {}

  void verify() {
    require_aligned(entry_.expressions());
    require_aligned(entry_.planned_symbols());
    verify_expression_table();
    for (const auto* tensors :
         {entry_.inputs(), entry_.outputs(), entry_.streamed_inputs(), entry_.streamed_outputs()})
      for (const fb::TensorSpec* tensor : or_empty(tensors)) verify(*tensor);
    verify_symbols();
    for (const fb::Check* check : or_empty(entry_.checks())) verify(*check);
    verify_steps(0, entry_.steps()->size(), 0);
    verify_commit_step();
    require(entry_.pool_buffers() <= entry_.steps()->size(), "its pool has buffers that no step reserves");
    require_expressions({entry_.arena_bytes()});
    for (const fb::Allocation* allocation : or_empty(entry_.allocations())) {
      require_expressions({allocation->offset(), allocation->bytes()});
      require_index(allocation->last_step(), entry_.steps()->size(), "step");
      require_index(allocation->first_step(), allocation->last_step() + 1, "step");
    }
    for (const uint32_t variable : or_empty(entry_.read_only_variables())) require_variable(variable);
    for (const auto* feeds : {entry_.streamed_inputs(), entry_.streamed_outputs()})
      for (const fb::TensorSpec* feed : or_empty(feeds)) verify_feed(*feed);
    if (!entry_.pipeline()) return;
    if (entry_.pipeline()->round() > 0) {
      require_variable(entry_.pipeline()->round_counter());
      const fb::Variable& counter = *executable_.variables()->Get(entry_.pipeline()->round_counter());
      require(counter.type() == fb::ElementType::I64 && counter.shape()->size() == 0,
              "a round's counter is no i64 scalar");
    }
    for (const Route::Stage& stage : Route(entry_).stages) EntryVerifier(executable_, stage.entry).verify();
  }

 private:
  void require_expressions(std::initializer_list<uint32_t> indices) const {
    for (const uint32_t index : indices) require_index(index, entry_.expressions()->size(), "expression");
  }

  void require_variable(uint32_t index) const {
    require_index(index, or_empty(executable_.variables()).size(), "variable");
  }

  size_t symbol_count() const { return entry_.symbols()->size() + or_empty(entry_.late_symbols()).size(); }

  void require_late_symbols(uint64_t first, uint64_t count) const {
    require(first >= entry_.symbols()->size() && fits(first, count, symbol_count()),
            "a step sets a symbol that is not a late one");
  }

  void verify_expression_table() const {
    uint64_t earlier = 0;
    for (const fb::Expression* expression : *entry_.expressions()) {
      require_known(expression->op(), "operator");
      const uint64_t a = expression->a(), b = expression->b();
      if (expression->op() == fb::Operator::Symbol)
        require_index(expression->a(), symbol_count(), "symbol");
      else if (expression->op() != fb::Operator::Constant)
        require(a < earlier && b < earlier, "an expression's operand does not come before it");
      ++earlier;
    }
  }

  void verify_symbols() const {
    const auto& symbols = *entry_.symbols();
    for (uint32_t i = 0; i < symbols.size(); ++i) {
      require(0 <= symbols[i]->min() && symbols[i]->min() <= symbols[i]->max(),
              "a dimension has impossible bounds");
      if (!defining_axis(entry_, i))
        refuse({"invalid executable: no input gives the dimension '", text_of(symbols[i]->name()), "'"});
    }
    require(entry_.batch_symbol() >= -1 && entry_.batch_symbol() < int64_t{symbols.size()},
            "its batch dimension does not exist");
    require(!entry_.planned_symbols() || entry_.planned_symbols()->size() == symbols.size(),
            "the plan lacks one value for each dimension");
  }

  void verify_commit_step() const {
    int64_t position = 0;
    while (position < entry_.commit_step() && position < entry_.steps()->size())
      position += 1 + governed_steps(*entry_.steps()->Get(position));
    require(entry_.commit_step() == -1 || entry_.commit_step() == position,
            "its commit starts inside a step, or after the last");
  }

  void verify(const fb::TensorSpec& tensor) const {
    require_known(tensor.type(), "element type");
    require_rank(tensor.shape()->size());
    require(tensor.shape_text()->size() == tensor.shape()->size(), "a tensor lacks one text for each axis");
    for (const uint32_t size : *tensor.shape()) {
      require_expressions({size});
      require(as_constant(entry_, size).value_or(0) >= 0, "a tensor has a negative dimension");
    }
  }

  void verify_feed(const fb::TensorSpec& feed) const {
    require(feed.depth() - 1 < deepest_queue, "a stream's queue has an impossible depth");
    std::vector<int64_t> shape;
    for (const uint32_t size : *feed.shape()) shape.push_back(as_constant(entry_, size).value_or(-1));
    require(tensor_bytes(dtype_of(feed.type()), shape).has_value(), "a stream has no fixed shape");
  }

  void verify(const fb::Address& address) const {
    require_known(address.space(), "address space");
    require_expressions({address.offset()});
    switch (address.space()) {
      case fb::Space::Input: return require_index(address.index(), entry_.inputs()->size(), "input");
      case fb::Space::Output: return require_index(address.index(), entry_.outputs()->size(), "output");
      case fb::Space::Arena: return require_index(address.index(), 1, "arena");
      case fb::Space::Replica: return;
      case fb::Space::Variable: return require_variable(address.index());
      case fb::Space::Pool: return require_index(address.index(), entry_.pool_buffers(), "pool buffer");
      case fb::Space::Argument: return require_index(address.index(), arguments_, "argument");
      case fb::Space::Remote:
        return require_index(address.index(), or_empty(executable_.remote_buffers()).size(), "remote buffer");
      case fb::Space::Segment:
        return require(fits(as_constant(entry_, address.offset()).value_or(0), 0,
                            segment_bytes(executable_, address.index())),
                       "a constant lies outside its segment");
    }
  }

  void verify(const fb::Launch& launch) const {
    require_index(launch.kernel(), executable_.kernel_names()->size(), "kernel");
    for (const fb::Address* address : *launch.buffers()) verify(*address);
    for (const uint32_t dim : *launch.dims()) require_expressions({dim});
    require(launch.work()->size() == executable_.images()->size(), "a launch lacks work for each image");
    for (const fb::Work* work : *launch.work()) require_expressions({work->items(), work->scratch()});
    require_expressions({launch.flops(), launch.bytes(), launch.cycles(), launch.largest_count()});
    if (!is_for_gpu(executable_)) return;
    require(launch.extents() && launch.buffers()->size() > 0 &&
                launch.extents()->size() == launch.buffers()->size(),
            "a launch lacks the size of each buffer");
    for (const uint32_t extent : *launch.extents()) require_expressions({extent});
  }

  void verify(const fb::Copy& copy) const {
    verify(*copy.from());
    verify(*copy.to());
    require_expressions({copy.bytes()});
    require_writable(*copy.to());
  }

  static void require_writable(const fb::Address& address) {
    require(address.space() != fb::Space::Input && address.space() != fb::Space::Segment &&
                address.space() != fb::Space::Replica,
            "a copy writes to an input or a constant");
  }

  void verify(const fb::Check& check) const {
    require_known(check.relation(), "relation");
    require_expressions({check.left(), check.right()});
  }

  void verify(const fb::HostCall& call) const {
    require_aligned(call.scalars());
    require_index(call.function(), or_empty(executable_.functions()).size(), "custom op");
    for (const auto* tensors : {call.inputs(), call.outputs()})
      for (const fb::HostTensor* tensor : *tensors) {
        verify(*tensor->address());
        require_known(tensor->type(), "element type");
        for (const uint32_t size : *tensor->shape()) require_expressions({size});
      }
  }

  void verify(const fb::Transfer& transfer) const {
    verify(*transfer.memory());
    verify(*transfer.remote());
    require_expressions({transfer.bytes()});
    if (!transfer.is_store()) require_writable(*transfer.memory());
  }

  void verify(const fb::TransferRows& transfer) const {
    for (const fb::Address* address : {transfer.memory(), transfer.remote(), transfer.indices()})
      verify(*address);
    require_expressions({transfer.count(), transfer.rows(), transfer.row_bytes()});
    require_writable(*transfer.memory());
  }

  void verify(const fb::Feed& step) const {
    for (const fb::FeedMove* move : *step.moves()) {
      require_index(move->feed(),
                    or_empty(step.is_outfeed() ? entry_.streamed_outputs() : entry_.streamed_inputs()).size(),
                    "stream");
      verify(move->address());
      if (!step.is_outfeed()) require_writable(move->address());
    }
  }

  void verify(const fb::Exchange& exchange) const {
    const uint64_t span = uint64_t{exchange.group_size()} * exchange.group_stride();
    require(span > 0 && executable_.replicas() % span == 0, "a group does not divide the replicas");
    for (const fb::ExchangePart* part : or_empty(exchange.parts())) {
      verify(part->from());
      verify(part->to());
      require_expressions({part->bytes()});
      require_writable(part->to());
    }
  }

  void verify(const fb::Preserve& step) const {
    verify(*step.start());
    require(step.start()->space() == fb::Space::Variable || step.start()->space() == fb::Space::Remote,
            "a step preserves what is no state");
    require_rank(or_empty(step.counts()).size());
    require(or_empty(step.counts()).size() == or_empty(step.strides()).size(),
            "a window lacks one stride for each axis");
    require_expressions({step.bytes()});
    for (const auto* axes : {step.counts(), step.strides()})
      for (const uint32_t axis : or_empty(axes)) require_expressions({axis});
  }

  /// Calling only what has ended rules recursion out.
  void verify(const fb::Call& call, uint32_t position) const {
    const fb::Subroutine* called = call.subroutine() < position
                                       ? entry_.steps()->Get(call.subroutine())->action_as_Subroutine()
                                       : nullptr;
    require(called && called->steps() < position - call.subroutine(), "a call names no earlier subroutine");
    require(called->arguments() == call.arguments()->size(), "a call has the wrong number of arguments");
    for (const fb::Address* address : *call.arguments()) verify(*address);
  }

  void verify(const fb::Step& step, uint32_t position) const {
    require(step.action() != nullptr, "a step has no action");
    switch (step.action_type()) {
      case fb::Action::NONE: return require(false, "a step has no action");
      case fb::Action::Launch: return verify(*step.action_as_Launch());
      case fb::Action::Copy: return verify(*step.action_as_Copy());
      case fb::Action::Check: return verify(*step.action_as_Check());
      case fb::Action::HostCall: return verify(*step.action_as_HostCall());
      case fb::Action::Call: return verify(*step.action_as_Call(), position);
      case fb::Action::While: return verify(*step.action_as_While()->condition());
      case fb::Action::Branch: return verify(*step.action_as_Branch()->condition());
      case fb::Action::Transfer: return verify(*step.action_as_Transfer());
      case fb::Action::TransferRows: return verify(*step.action_as_TransferRows());
      case fb::Action::LoadCode:
        return require_index(step.action_as_LoadCode()->overlay(), or_empty(executable_.overlays()).size(),
                             "overlay");
      case fb::Action::Wait: {
        const uint32_t awaited = step.action_as_Wait()->transfer();
        return require(awaited < position && entry_.steps()->Get(awaited)->action_as_Transfer(),
                       "a step waits for no earlier transfer");
      }
      case fb::Action::Feed: return verify(*step.action_as_Feed());
      case fb::Action::Exchange: return verify(*step.action_as_Exchange());
      case fb::Action::Preserve: return verify(*step.action_as_Preserve());
      case fb::Action::CheckIndices: {
        const fb::CheckIndices& check = *step.action_as_CheckIndices();
        verify(*check.indices());
        return require_expressions({check.count(), check.limit()});
      }
      case fb::Action::Subroutine: return;
      case fb::Action::Reserve:
        verify(*step.action_as_Reserve()->buffer());
        return require_expressions({step.action_as_Reserve()->bytes()});
      case fb::Action::ReadSymbol:
        verify(*step.action_as_ReadSymbol()->from());
        require_late_symbols(step.action_as_ReadSymbol()->symbol(), 1);
        return require_expressions({step.action_as_ReadSymbol()->limit()});
      case fb::Action::SetSymbols: {
        const fb::SetSymbols& set = *step.action_as_SetSymbols();
        for (const uint32_t value : *set.values()) require_expressions({value});
        return require_late_symbols(set.first(), set.values()->size());
      }
      case fb::Action::Repeat:
        require_late_symbols(step.action_as_Repeat()->index(), 1);
        return require_expressions({step.action_as_Repeat()->count()});
    }
  }

  /// Gives how deep a run of them recurses, through calls too.
  int verify_steps(uint32_t first, uint32_t end, int enclosing) {
    require(enclosing <= deepest_steps, "its steps are nested too deeply");
    int deepest = 0;
    for (uint32_t position = first; position < end;) {
      const fb::Step& step = *entry_.steps()->Get(position);
      require_known(step.action_type(), "step");
      int& depth = depths_[position];
      verify(step, position++);
      const uint32_t governed = governed_steps(step), outer_arguments = arguments_;
      const uint32_t first_part = step.action_as_Branch() ? step.action_as_Branch()->true_steps() : 0;
      require(governed <= end - position && first_part <= governed,
              "a step governs more steps than follow it");
      if (const fb::Call* call = step.action_as_Call()) depth = depths_[call->subroutine()];
      if (const fb::Subroutine* subroutine = step.action_as_Subroutine())
        arguments_ = subroutine->arguments();
      if (governed > 0)
        depth = 1 + std::max({verify_steps(position, position + first_part, enclosing + 1),
                              verify_steps(position + first_part, position + governed, enclosing + 1)});
      require(depth <= deepest_steps, "its steps are nested too deeply");
      deepest = std::max(deepest, depth);
      arguments_ = outer_arguments;
      position += governed;
    }
    return deepest;
  }

  const fb::Executable& executable_;
  const fb::Entry& entry_;
  std::vector<int> depths_;  // of each step
  uint32_t arguments_ = 0;   // of the subroutine whose steps are being verified
};

}  // namespace

void verify_entry(const fb::Executable& executable, const fb::Entry& entry) {
  EntryVerifier(executable, entry).verify();
}

}  // namespace kiln::exec_format

#pragma once

#include "kiln/exec_format/fields.h"

namespace kiln::exec_format {

/// Calls `visit(address, may_write)` with each address that a step reads or writes.
template <class Visit>
void for_each_address(const fb::Step& step, const Visit& visit) {
  switch (step.action_type()) {
    using enum fb::Action;
    case Launch: {
      const auto& buffers = *step.action_as_Launch()->buffers();
      for (uint32_t i = 0; i < buffers.size(); ++i) visit(*buffers.Get(i), i + 1 == buffers.size());
      return;
    }
    case Copy: visit(*step.action_as_Copy()->from(), false); return visit(*step.action_as_Copy()->to(), true);
    case HostCall:
      for (const fb::HostTensor* input : *step.action_as_HostCall()->inputs())
        visit(*input->address(), false);
      for (const fb::HostTensor* output : *step.action_as_HostCall()->outputs())
        visit(*output->address(), true);
      return;
    case Transfer: {
      const fb::Transfer& transfer = *step.action_as_Transfer();
      visit(*transfer.memory(), !transfer.is_store());
      return visit(*transfer.remote(), transfer.is_store());
    }
    case Exchange:
      for (const fb::ExchangePart* part : or_empty(step.action_as_Exchange()->parts())) {
        visit(part->from(), false);
        visit(part->to(), true);
      }
      return;
    case Feed:
      for (const fb::FeedMove* move : *step.action_as_Feed()->moves())
        visit(move->address(), !step.action_as_Feed()->is_outfeed());
      return;
    case TransferRows:
      visit(*step.action_as_TransferRows()->memory(), true);
      visit(*step.action_as_TransferRows()->remote(), false);
      return visit(*step.action_as_TransferRows()->indices(), false);
    case Call:
      for (const fb::Address* address : *step.action_as_Call()->arguments()) visit(*address, true);
      return;
    case Preserve: return visit(*step.action_as_Preserve()->start(), true);
    case CheckIndices: return visit(*step.action_as_CheckIndices()->indices(), false);
    case ReadSymbol: return visit(*step.action_as_ReadSymbol()->from(), false);
    case While: return visit(*step.action_as_While()->condition(), false);
    case Branch: return visit(*step.action_as_Branch()->condition(), false);
    case NONE:
    case Reserve:
    case Check:
    case SetSymbols:
    case Repeat:
    case Subroutine:
    case Wait:
    case LoadCode: return;
  }
}

}  // namespace kiln::exec_format

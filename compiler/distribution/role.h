#pragma once

#include "kiln/scheduler/order.h"

namespace kiln {

/// What an entry is to the whole: an entry point, or a stage of one.
struct Role {
  OrderOptions order;
  int device = 0;
  Ints input_copies, output_copies;  // how many of each a context holds at once
  int64_t journals = 1;              // how many elements' writes it may have to undo at once
  int later_stages = 0;              // of its entry point
  bool may_fail_at_end = false;      // an output of its entry point can outgrow the caller's buffer
};

}  // namespace kiln

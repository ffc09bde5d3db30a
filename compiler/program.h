// A module on its way through a compilation, with what has been decided about it so far.
#pragma once

#include "kiln/compiler/distribution/distribution.h"
#include "kiln/passes/slicing/slice_activations.h"
#include "kiln/target/schedule_table.h"

namespace kiln {

struct Program {
  Module module;
  Distribution distribution;
  Savings savings;  // of slicing

  Program copy() const { return {clone(module), distribution, savings}; }
};

/// Runs the passes that come before slicing.
Program canonical_program(Module module, const PassRunner& run, bool spills_stashes);
/// Says whether it has sliced anything.
bool slice_program(Program& program, const Slicing& slicing, const PassRunner& run);
/// Runs the passes from there on, up to those of a memory plan.
void make_kernels(Program& program, const PassRunner& run);

/// An empty table, for the targets that these kernels need.
ScheduleTable schedules_for(const Module& kernels, const Targets& targets);

}  // namespace kiln

// Which cores each device gets.
#pragma once

#include <span>

#include "kiln/schema/executable_generated.h"

namespace kiln::loader {

/// Which of `count` groups of cores, taken as a ladder that is two wide, device number `device` gets.
int select_group(fb::SelectionOrder order, int device, int count);

/// One of `count` near-equal runs of the CPUs, or all of them if there are too few.
std::span<const int> group_of(std::span<const int> cpus, int group, int count);

}  // namespace kiln::loader

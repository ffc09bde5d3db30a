#pragma once

#include <cstdint>

namespace kiln {

/// `sums += factor * row`, in which the interpreter spends most of its time.
template <class T>
void add_multiple(T* __restrict sums, T factor, const T* __restrict row, int64_t count) {
  // At -O2, g++ vectorises only a loop whose length it knows.
  constexpr int64_t run = 8;
  int64_t i = 0;
  for (; i + run <= count; i += run)
#pragma GCC unroll 8
    for (int64_t lane = 0; lane < run; ++lane) sums[i + lane] += factor * row[i + lane];
  for (; i < count; ++i) sums[i] += factor * row[i];
}

}  // namespace kiln

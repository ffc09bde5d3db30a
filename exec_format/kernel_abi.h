/* The whole contract between generated code and the loader. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum kiln_kernel_status {
  KILN_KERNEL_OK = 0,
  KILN_KERNEL_INDEX_OUT_OF_RANGE = 1, /* `value` does not index an axis of size `limit` */
  KILN_KERNEL_DIVISION_BY_ZERO = 2,   /* of integers */
};

typedef struct kiln_kernel_fault {
  int64_t item;   /* the work item; of several faults, the lowest item's is reported */
  int64_t source; /* which of the launch's sources */
  int64_t value;
  int64_t limit;
} kiln_kernel_fault;

/* Runs work items [begin, end) in order, and stops at the first that fails, filling in `fault`.
   Items are independent, so any split of them over threads gives the same bits.
   `scratch` is the calling worker's own, 64-byte aligned, and holds nothing between calls.
   A kernel calls no library, has no global state and uses less than 64 KiB of stack. */
typedef int32_t (*kiln_kernel)(void* const* buffers, const int64_t* dims, int64_t begin, int64_t end,
                               void* scratch, kiln_kernel_fault* fault);

#ifdef __cplusplus
}
#endif

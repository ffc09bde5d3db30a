// Calling Vulkan's C functions. Its C++ header would take longer to compile than the rest of the loader.
#pragma once

#include <vulkan/vulkan.h>

#include <type_traits>
#include <vector>

#include "kiln/runtime/failure.h"

namespace kiln::vulkan {

using loader::Failure;

/// Throws unless the result is a success. `action` completes "cannot ...".
inline void check(VkResult result, const char* action) {
  switch (result) {
    case VK_ERROR_DEVICE_LOST:
      throw Failure(KILN_SYSTEM_ERROR,
                    {"the GPU has been lost, as after a reset of its driver; load the file again"});
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      throw Failure(KILN_OUT_OF_MEMORY, {"cannot ", action, ": the GPU is out of memory"});
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      throw Failure(KILN_OUT_OF_MEMORY, {"cannot ", action, ": the host is out of memory"});
    default:
      if (result < 0)
        throw Failure(KILN_SYSTEM_ERROR, {"cannot ", action, ": the driver gave VkResult ", int{result}});
  }
}

/// Calls a function that first counts its items, and then fills them in.
template <class Item, class Function, class... Arguments>
std::vector<Item> enumerate(Function function, Arguments... arguments) {
  const auto call = [&](uint32_t& count, Item* items) {
    if constexpr (std::is_void_v<decltype(function(arguments..., &count, items))>)
      function(arguments..., &count, items);
    else
      check(function(arguments..., &count, items), "ask what Vulkan offers");
  };
  uint32_t count = 0;
  call(count, nullptr);
  std::vector<Item> items(count);
  call(count, items.data());
  items.resize(count);
  return items;
}

}  // namespace kiln::vulkan

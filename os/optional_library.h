// Parts of Kiln that few files need are libraries of their own, which the loader opens and does not link.
#pragma once

namespace kiln {

struct LibraryFunction {
  void* address = nullptr;
  const char* problem = nullptr;  // if there is no address; valid until this thread looks again
};

/// Looks for the library beside the loader, then in ../lib, and then where the system does. It stays open.
/// `prerequisite` is a library of the system's that it calls but does not link, since a wheel may not.
LibraryFunction find_in_optional_library(const char* library, const char* function,
                                         const char* prerequisite = nullptr);

}  // namespace kiln

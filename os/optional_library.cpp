#include "kiln/os/optional_library.h"

#include <dlfcn.h>
#include <link.h>

#include <string>

namespace kiln {
namespace {

/// Of the library or the program that holds the loader, in the form that dlopen takes.
std::string own_folder() {
  Dl_info unused{};
  link_map* module = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &unused, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP);
  const std::string path = module ? module->l_name : "";
  return path.empty() ? "$ORIGIN/" : path.substr(0, path.rfind('/') + 1);
}

}  // namespace

LibraryFunction find_in_optional_library(const char* library, const char* function,
                                         const char* prerequisite) {
  if (prerequisite && !dlopen(prerequisite, RTLD_NOW | RTLD_GLOBAL)) return {.problem = dlerror()};
  void* opened = nullptr;
  // Open MPI's plug-ins need its symbols to be global.
  for (const std::string& folder : {own_folder(), own_folder() + "../lib/", std::string()})
    if (!opened) opened = dlopen((folder + library).c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* address = opened ? dlsym(opened, function) : nullptr;
  return {.address = address, .problem = address ? nullptr : dlerror()};
}

}  // namespace kiln

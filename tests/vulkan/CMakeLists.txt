if(NOT TARGET kiln_vulkan)
  return()
endif()
pkg_check_modules(vulkan REQUIRED IMPORTED_TARGET vulkan)
kiln_tests(kiln_compiler kiln_fixtures kiln_random PkgConfig::vulkan ${CMAKE_DL_LIBS})
kiln_precompile(test_vulkan <gmock/gmock.h> <kiln/ir/builder.h>)
add_dependencies(test_vulkan kiln_vulkan)
# driver.cpp stands between libkiln_vulkan.so and Vulkan's loader.
target_link_options(test_vulkan PRIVATE LINKER:--export-dynamic-symbol=vk*)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE kiln_runtime)

add_executable(fine_tune fine_tune.c)
target_link_libraries(fine_tune PRIVATE kiln_runtime m)

add_executable(generate generate.c)
target_link_libraries(generate PRIVATE kiln_runtime)

if(KILN_COMPILER)
  add_executable(running_mean running_mean.cpp)
  target_link_libraries(running_mean PRIVATE kiln_compiler)
endif()

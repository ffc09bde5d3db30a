kiln_folder(PUBLIC kiln_support Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
file(GLOB sources *.cpp)
kiln_keep_small(kiln_os ${sources})

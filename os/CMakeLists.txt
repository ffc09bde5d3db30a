kiln_folder(PUBLIC kiln_support Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

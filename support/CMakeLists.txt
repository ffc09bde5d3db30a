kiln_folder()
kiln_keep_small(kiln_support concat.cpp)

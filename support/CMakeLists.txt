kiln_folder()

# The page's blocks.

languages.run_sh("test -s out/probabilities.npy")

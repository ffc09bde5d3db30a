kiln_tests(kiln_compiler kiln_fixtures kiln_random)
kiln_precompile(test_compiler <gmock/gmock.h> <kiln/ir/builder.h>)

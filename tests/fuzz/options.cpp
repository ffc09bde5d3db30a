#include "kiln/compiler/options/options.h"

#include "target.h"

void read_input(std::string_view input) {
  kiln::CompileOptions options, recorded;
  kiln::apply_json(option_table(options), input);
  kiln::apply_json(option_table(recorded), to_json(options));
}

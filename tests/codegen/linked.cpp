#include "linked.h"

#include <cmath>

#include "kiln/ir/interpret/interpreter.h"
#include "kiln/os/cpu_features.h"
#include "kiln/runtime/api/internal.h"

namespace kiln {
namespace {

std::string element_text(const Array& array, int64_t position) {
  return with_wide_type(array.dtype(), [&]<class T>(T element) {
    array.read<T>(position, {&element, 1});
    return std::isnan(element) ? "nan" : fmt::format("{}", element);
  });
}

}  // namespace

std::vector<const Cpu*> host_levels() {
  std::vector<const Cpu*> cpus = Targets({"portable"}).cpus(all_narrow_products);
  std::erase_if(cpus, [](const Cpu* cpu) { return !std::ranges::all_of(cpu->features, host_has_feature); });
  return cpus;
}

runtime::Executable link(const std::string& text, const Cpu& cpu) {
  return runtime::load_owned(exec_format::write_bytes(compile(parse_module(text), {}, {&cpu})),
                             {.target = std::string(cpu.name), .allocator = loader::guarded_allocator});
}

std::vector<Array> run_linked(const std::string& text, const std::vector<Array>& inputs, const Cpu& cpu) {
  runtime::Context context(link(text, cpu));
  return run_once(context, inputs);
}

void expect_exact(const std::string& text, const std::vector<Array>& inputs) {
  const Module module = parse_module(text);
  const std::vector<Array> expected = Interpreter(module).run(inputs);
  for (const Cpu* cpu : host_levels()) {
    const std::vector<Array> actual = run_linked(text, inputs, *cpu);
    for (size_t output = 0; output < actual.size(); ++output) {
      ASSERT_TRUE(actual[output].type() == expected[output].type());
      if (actual[output] == expected[output]) continue;
      for (int64_t i = 0; i < actual[output].size(); ++i)
        ASSERT_EQ(element_text(actual[output], i), element_text(expected[output], i))
            << module.entries[0].output_names[output] << ", element " << i << ", on " << cpu->name << "\n"
            << text;
    }
  }
}

}  // namespace kiln

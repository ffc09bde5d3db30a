#include "kiln/compiler/options.h"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "kiln/runtime/cpu_features.h"

namespace kiln {
namespace {

std::optional<int64_t> parse_size(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() && value >= 0 ? std::optional(value)
                                                                                : std::nullopt;
}

Bounds parse_bounds(std::string_view text) {
  const size_t colon = text.find(':');
  const auto min = parse_size(text.substr(0, colon));
  const auto max = colon == std::string_view::npos ? min
                   : colon + 1 == text.size()      ? unbounded
                                                   : parse_size(text.substr(colon + 1));
  if (!min || !max) fail("expected a size N or a range MIN:MAX, got '{}'", text);
  if (*min > *max) fail("in the range '{}', the first size is above the second", text);
  return {*min, *max};
}

bool parse_flag(std::string_view text) {
  if (text != "true" && text != "false") fail("expected true or false, got '{}'", text);
  return text == "true";
}

bool is_of_use_here(const Cpu& cpu, DotProducts used) {
  if (cpu.architecture != loader::host_architecture) return false;
  const DotProducts offered = cpu.dot_products();
  return offered.of_bf16 ? used.of_bf16 : !offered.of_integers || used.of_integers;
}

const Cpu& host_cpu(DotProducts used) {
  for (const Cpu& cpu : all_cpus())
    if (is_of_use_here(cpu, used) && std::ranges::all_of(cpu.features, loader::host_has_feature)) return cpu;
  fail("this CPU is below every level that Kiln compiles for");
}

}  // namespace

ImportOptions import_options(const CompileOptions& options) {
  return {.dims = options.dims, .constants = options.constants, .kept_inputs = options.kept_inputs};
}

OptionTable option_table(CompileOptions& options) {
  using enum Option::Kind;
  const OptionTable own{
      {"dim", by_name, "NAME=N|NAME=MIN:MAX", "Fix or bound a free dimension",
       [&](const std::string& text) {
         const auto [name, range] = split_assignment(text);
         options.dims[name] = parse_bounds(range);
       }},
      {"keep-input", by_name, "NAME", "Keep an ONNX input that has an initializer, rather than freeze it",
       [&](const std::string& name) { options.kept_inputs.insert(name); }},
      {"target", single, "LIST",
       "host, portable (the default), x86-64-v2, x86-64-v3, x86-64-v4, x86-64-v4-vnni, x86-64-v4-dot, "
       "aarch64",
       [&](const std::string& text) {
         options.targets.clear();
         for (const auto name : std::views::split(text, ','))
           options.targets.emplace_back(name.begin(), name.end());
         resolve_targets(options.targets);
       }},
      {"compress", flag, "", "Compress with zstd, for shipping; loading then unpacks the weights",
       [&](const std::string& text) { options.compress = parse_flag(text); }},
      {"check-numerics", flag, "", "Fail a run at the first node that gives a NaN or an infinity; slow",
       [&](const std::string& text) { options.check_numerics = parse_flag(text); }},
  };
  return joined(joined(joined(own, option_table(options.precision)), option_table(options.memory)),
                option_table(options.distribution));
}

std::pair<std::string, std::string> split_assignment(const std::string& text, bool at_last) {
  const size_t equals = at_last ? text.rfind('=') : text.find('=');
  if (equals == std::string::npos || equals == 0) fail("expected NAME=VALUE, got '{}'", text);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::vector<const Cpu*> resolve_targets(const std::vector<std::string>& names, DotProducts used) {
  if (names.empty()) fail("expected at least one target");
  std::vector<const Cpu*> cpus;
  for (const std::string& name : names) {
    if (name != "portable") cpus.push_back(name == "host" ? &host_cpu(used) : &find_cpu(name));
    for (const Cpu& cpu : all_cpus())
      if (name == "portable" && is_of_use_here(cpu, used)) cpus.push_back(&cpu);
  }
  std::ranges::sort(cpus);
  cpus.erase(std::unique(cpus.begin(), cpus.end()), cpus.end());
  return cpus;
}

}  // namespace kiln

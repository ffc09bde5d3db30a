#include "kiln/compiler/calibration/calibration.h"

#include <algorithm>

#include "kiln/compiler/cache/key.h"
#include "kiln/compiler/calibration/search.h"
#include "kiln/compiler/calibration/statistics.h"
#include "kiln/compiler/distribution/distribution.h"
#include "kiln/compiler/pipeline.h"
#include "kiln/compiler/precision.h"
#include "kiln/ir/analysis/feeds.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/interpret/interpreter.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/formats/formats.h"

namespace kiln {
namespace {

constexpr const char* how_to_give_samples =
    "real inputs to measure on: --calibration DIR, or calibration= in Python";

void expect_no_samples_needed(const PrecisionOptions& options) {
  if (options.max_error) fail("max-error needs {}", how_to_give_samples);
  if (options.products == Precision::int8 && options.channels.empty())
    fail("a precision of int8 needs {}", how_to_give_samples);
}

void expect_samples_fit(const Module& module, const Calibration& calibration) {
  if (calibration.samples.empty()) fail("calibration: there are no samples");
  if (has_node(module, [](const Node& node) { return node.as<TrainingLoss>() != nullptr; }))
    fail("calibration: a training step changes its weights, so its samples say nothing of later calls");
  for (const Sample& sample : calibration.samples) {
    const Entry& entry = module.entries.at(sample.entry);
    if (!feeds_of(entry.graph).empty())
      fail("calibration: a sample is one call, so the model must have no streams of its own");
    try {
      bind_symbols(entry, sample.inputs);
    } catch (const Error& error) {
      fail("calibration: {} does not fit the model: {}", sample.label, error.what());
    }
  }
}

/// For formats that the user has chosen. Convolutions get fixed steps, which need no kernel of their own.
void find_channels(const Module& module, const Laboratory& laboratory, PrecisionOptions& options) {
  const Statistics statistics(module, laboratory);
  options.channels.clear();
  for_each_node(module, [&](const Node& node) {
    if (!is_float_product(node) || is_exempt(node, options)) return;
    const bool is_named = options.formats.contains(node.source());
    const DType format = is_named ? options.formats.at(node.source()) : format_of(options.products);
    const bool has_blocks = is_named ? is_block(format) : options.quantize && has_plain_rows(node);
    const std::optional<Channels> channels = has_blocks            ? statistics.for_blocks(node)
                                             : format != DType::i8 ? std::nullopt
                                             : node.as<Conv>()     ? statistics.for_fixed_steps(node)
                                                                   : statistics.for_rows(node);
    if (channels) options.channels[node.source()] = *channels;
  });
  if (options.channels.empty())
    fail(
        "calibration: the samples are of no use to any product. One needs constant weights of floats, must "
        "lie outside loops and branches, and must get finite inputs from the samples");
}

bool uses_samples(const PrecisionOptions& options) {
  const auto uses_them = [](const auto& named) {
    return named.second == DType::i8 || is_block(named.second);
  };
  return options.max_error || options.quantize || options.products == Precision::int8 ||
         std::ranges::any_of(options.formats, uses_them);
}

std::string fingerprint_of(const Module& module, const CompileOptions& options) {
  CompileOptions measured{.targets = options.targets, .precision = options.precision};
  measured.precision.measured->fingerprint.clear();
  return fingerprint(module, to_json(measured));
}

}  // namespace

CompileOptions calibrated(const Module& module, CompileOptions options, const Targets& targets,
                          Monitor& monitor) {
  PrecisionOptions& precision = options.precision;
  if (!precision.calibration) {
    expect_no_samples_needed(precision);
    if (precision.measured && precision.measured->fingerprint != fingerprint_of(module, options))
      precision.measured.reset();
    return options;
  }
  const TimedPhase phase(monitor, "calibrate");
  if (precision.max_error && precision.lowers())
    fail("max-error chooses the formats itself, so it cannot be combined with precision, quantize or format");
  if (!uses_samples(precision)) fail("calibration has no effect without max-error, int8 or a block format");
  check_exemptions(module, precision);
  expect_samples_fit(module, *precision.calibration);

  const Laboratory laboratory(options, monitor);
  CompileOptions plain = laboratory.options();
  plain.precision = precision;
  const PassRunner run(plain, targets.leading(), Monitor::none());
  Module canonical = clone(module);
  const Distribution with_replicas(canonical, run, /*spills_stashes=*/false);
  canonicalize(canonical, run);
  precision.measured.reset();
  if (precision.max_error)
    precision = search_formats(canonical, laboratory, precision, targets);
  else
    find_channels(canonical, laboratory, precision);
  precision.calibration.reset();
  if (precision.measured) precision.measured->fingerprint = fingerprint_of(module, options);
  return options;
}

}  // namespace kiln

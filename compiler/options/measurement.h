// What the search for an error budget has found, as options and executables record it.
#pragma once

#include "kiln/compiler/options/option.h"

namespace kiln {

struct Channels;

struct Measurement {
  struct Product {
    std::string name, format;
    double error;   // that its format adds to the worst output
    double before;  // its time in f32, as a share of the whole model's; like the next, an estimate
    double after;
  };

  double bound;
  std::map<std::string, double> errors;  // of each output
  int64_t samples;
  int64_t held_out;         // of those. If there are any, the errors are theirs.
  double speed;             // expected, against f32
  bool has_faster_formats;  // than f32, whatever their errors
  int64_t untested;         // products that stay in f32 because no output of the samples depends on them
  std::vector<Product> products;
  std::string fingerprint;  // of the model and the choices for which all this holds
};

Option measured_option(std::optional<Measurement>& measured);
Option channels_option(std::map<std::string, Channels>& channels);

}  // namespace kiln

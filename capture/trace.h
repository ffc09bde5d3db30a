#pragma once

#include <set>

#include "kiln/capture/recording.h"

namespace kiln {

/// A body that has been recorded, but whose inputs do not yet include what it uses from outside.
class Trace {
 public:
  Trace(const Types& arguments, const std::function<Tensors(const Tensors&)>& body);

  Types output_types() const { return types_of(level_.graph->outputs()); }
  /// Whether a size means nothing outside the body.
  bool is_local(Dim size) const;

  /// Appends the outer tensors that it uses, unless they are there already.
  void add_captures(Tensors& captures) const;
  /// A body that takes the arguments and then `captures`.
  Body close(const Tensors& captures) const;
  /// Records the same nodes again in the current graph, with other symbols. The bodies among them are not
  /// traced again, which would take time exponential in their depth.
  Tensors replay(const Tensors& arguments, const std::map<std::string, Dim>& replacements = {}) const;

 private:
  size_t argument_count_;
  Recording::Level level_;
};

/// A loop's body, recorded for types of the carried values that hold on every trip.
class LoopTrace {
 public:
  /// Axes of carried values, as (value, axis).
  using Axes = std::set<std::pair<size_t, size_t>>;

  /// `body` takes the carried values, and gives their next ones and then any others. It is traced again for
  /// as long as that shows more sizes to vary, so those that are `known` to vary save time.
  LoopTrace(const std::function<Tensors(const Tensors&)>& body, const Tensors& initial, Axes known = {});

  const Trace& trace() const { return *trace_; }
  const Axes& varying_axes() const { return varying_; }
  /// The symbols that stand for those axes in the trace.
  Shape varying_sizes() const;
  Tensors replay(const Tensors& carried, std::map<std::string, Dim> replacements = {}) const;

 private:
  Types carried_;
  Axes varying_;
  std::optional<Trace> trace_;
};

Types types_of(const Tensors& tensors);

}  // namespace kiln

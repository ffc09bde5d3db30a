#include <fmt/ranges.h>

#include <algorithm>

#include "kiln/capture/generation/decoder.h"
#include "kiln/capture/generation/sampling.h"
#include "kiln/capture/generation/step.h"
#include "kiln/capture/inclusion.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/sizes.h"

namespace kiln::generation {
namespace {

using namespace ops;

/// A model may be trained for a context whose cache would take many gigabytes.
constexpr int64_t longest_default_context = 4096, longest_context = 1 << 24, most_slots = 1 << 12;

const Entry* entry_named(const Module& module, std::string_view name) {
  const auto found = std::ranges::find(module.entries, name, &Entry::name);
  return found == module.entries.end() ? nullptr : &*found;
}

bool has(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

/// An integer in a tensor as a size. Its meaning is for the error if it is out of range.
Dim checked(const Tensor& value, const std::string& meaning, Dim most, int64_t least = 0) {
  Recording& recording = Recording::current();
  // A symbol with one possible value would be a constant, and its check is still wanted.
  const Dim size = recording.new_symbol(meaning.substr(meaning.rfind(' ') + 1),
                                        {least, std::max(most.bounds().max, least + 1)});
  recording.graph().add(DefineSize{size, most, meaning}, {recording.value_of(reshape(value, {}))},
                        recording.source());
  if (most != least) return size;
  require_at_most(size, most, meaning + " is too large");
  return least;
}

/// One number for each slot.
class Lengths {
 public:
  Lengths(Capture& capture, const std::string& name, int64_t slots)
      : variable_(capture.variable(name, Array(DType::i64, {slots}))) {}

  Tensor of(Dim slot) const { return select(variable_.read(), 0, slot); }
  void set(Dim slot, Dim length) const {
    variable_.write(slice_scatter(variable_.read(), from_dims({length}, {1}), 0, slot));
  }

 private:
  State variable_;
};

class EntryPoints {
 public:
  EntryPoints(const Module& decoder, const ImportOptions& options)
      : options_(options),
        step_(entry_named(decoder, "step")),
        token_(entry_named(decoder, "token") ? *entry_named(decoder, "token") : *step_),
        encoder_(entry_named(decoder, "encode")),
        context_(context_for(options, token_.graph.inputs()[1]->shape()[0].bounds().max)) {
    read_options();
    declare_variables(capture_, decoder);
    for (const Value* input : part(token_.graph.inputs(), 2)) declare_cache(input);
    if (has_slots() || is_recurrent_) lengths_.emplace(capture_, "lengths", slots_);
    if (!source_.is_constant()) source_lengths_.emplace(capture_, "source_lengths", slots_);
  }

  Module record() {
    add_prefill("prefill");
    add_decode();
    add_sampling(capture_, token_.graph.outputs().front()->shape()[0]);
    if (encoder_) add_encode("encode");
    if (has_slots()) {
      add_prefill("prefill_slot");
      add_decode_slots();
      add_copy_slot();
      if (encoder_) add_encode("encode_slot");
    }
    Module module = capture_.finish();
    module.metadata = {{"generation.context", std::to_string(context_)},
                       {"generation.slots", std::to_string(slots_)}};
    if (is_recurrent_) module.metadata["generation.recurrent"] = "true";
    return module;
  }

 private:
  bool has_slots() const { return options_.dims.contains("batch"); }

  Dim free_dimension(const std::string& name, int64_t most) const {
    const Bounds wanted = options_.dims.contains(name) ? options_.dims.at(name) : Bounds{};
    const Bounds bounds{std::max<int64_t>(wanted.min, 1), std::min(wanted.max, most)};
    if (bounds.min > bounds.max) fail("dimension '{}' must be from 1 to {}", name, most);
    return Dim::symbol(name, bounds);
  }

  void read_options() {
    const std::vector<Dim> of_source = encoder_ ? input_symbols(encoder_->graph) : std::vector<Dim>{};
    const auto names = joined<std::string>(
        {"batch", "context", "tokens"},
        of_source.empty() ? std::vector<std::string>{} : std::vector<std::string>{"source"});
    for (const auto& named : options_.dims)
      if (!has(names, named.first))
        fail("the model has no free dimension '{}'; it has {}", named.first, fmt::join(names, ", "));
    if (!options_.constants.empty()) fail("the inputs of a language model cannot be frozen");
    if (has_slots()) slots_ = options_.dims.at("batch").max;
    if (slots_ < 1 || slots_ > most_slots)
      fail("dimension 'batch' must have an upper bound from 1 to {}", most_slots);
    if (!of_source.empty())
      source_ = free_dimension("source", std::min(of_source.front().bounds().max, longest_context));
  }

  void declare_cache(const Value* input) {
    using enum Cache::Kind;
    const std::string& name = token_.input_names[input->index()];
    const bool is_written = has(token_.output_names, name);
    if (!is_written && input->use_count() == 0) return;
    const bool grows = input->rank() >= 2 && input->shape().end()[-2] == token_.graph.inputs()[1]->shape()[0];
    const Cache::Kind kind = !is_written ? of_source : grows ? of_tokens : recurrent;
    const Dim seen_rows = kind == recurrent ? 1 : input->shape().end()[-2];
    const int64_t rows =
        kind == of_tokens ? context_ : (seen_rows.is_constant() ? seen_rows : source_).bounds().max;
    const DType stored = kind == recurrent || !is_float(input->dtype())
                             ? input->dtype()
                             : options_.cache_type.value_or(input->dtype());
    caches_.try_emplace(name, capture_, name, kind, input->type(), stored, slots_, rows);
    is_recurrent_ |= kind == recurrent;
    if (kind == of_source) source_rows_[name] = seen_rows;
  }

  Dim slot_in(const Tensor& number) const { return checked(number, "the slot", slots_ - 1); }
  Dim length_of(Dim slot) const { return checked(lengths_->of(slot), "the slot's length", context_); }
  Dim source_length_of(Dim slot, int64_t least) const {
    return source_lengths_ ? checked(source_lengths_->of(slot), "the length of the slot's encoded source",
                                     source_.bounds().max, least)
                           : 0;
  }

  Dim position_for(Dim count, const Tensor& position) const {
    const SourceScope scope(
        fmt::format("the tokens must fit in the context of {}, which --dim context=N sets", context_));
    return checked(position, "the position", context_ - count);
  }

  /// Checks all that can be wrong with where some tokens are to go.
  Place place_for(Dim slot, const Tensor& position, Dim count) const {
    const Place place{slot, position_for(count, position), source_length_of(slot, 1)};
    if (!lengths_) return place;
    // Beyond its length, a slot holds what an earlier sequence has left there.
    const Dim length = length_of(slot);
    require_at_most(place.position, length, "a position cannot lie beyond the tokens that the slot holds");
    if (is_recurrent_)
      require_equal(min(place.position, length - place.position), 0,
                    "a model with recurrent state can go back only to position 0");
    return place;
  }

  Tensor logits_after(const Tensor& tokens, const Place& place) const {
    const Dim count = tokens.size(0);
    const auto alone = [&](Dim index, const Tensors& /*logits*/) {
      return Tensors{record_step(token_, caches_, narrow(tokens, 0, index, 1),
                                 {place.slot, place.position + index, place.source_length})};
    };
    const auto one_by_one = [&] {
      return count == 1 ? alone(0, {})
                        : repeat(count, alone, {empty(token_.graph.outputs().front()->shape())});
    };
    const auto all_at_once = [&] { return Tensors{record_step(*step_, caches_, tokens, place)}; };
    const Tensor logits =
        (count == 1 || !step_ ? one_by_one()
         : step_ == &token_
             ? all_at_once()
             : conditional(from_dims({misfit_of(*step_, count, place)}, {}) == 0, all_at_once, one_by_one))
            .front();
    if (lengths_) lengths_->set(place.slot, place.position + count);
    return logits;
  }

  /// An entry point whose name ends in "_slot" takes one last. The others work on slot 0.
  Dim slot_of(const std::string& entry, Tensors& inputs) {
    return entry.ends_with("_slot") ? slot_in(inputs.emplace_back(capture_.input("slot", DType::i64, {})))
                                    : 0;
  }

  void add_prefill(const std::string& name) {
    const SourceScope scope(name);
    const Dim count = free_dimension("tokens", context_);
    Tensors inputs{capture_.input("tokens", DType::i64, {count}), capture_.input("position", DType::i64, {})};
    const Dim slot = slot_of(name, inputs);
    const Tensor logits = logits_after(inputs[0], place_for(slot, inputs[1], count));
    capture_.end_entry({name, inputs, std::vector<Output>{{"logits", logits}}});
  }

  void add_decode() {
    const SourceScope scope("decode");
    const Tensor token = capture_.input("token", DType::i64, {}),
                 position = capture_.input("position", DType::i64, {});
    const Tensor logits = logits_after(reshape(token, {1}), place_for(0, position, 1));
    capture_.end_entry({"decode", Tensors{token, position}, std::vector<Output>{{"logits", logits}}});
  }

  /// It is recorded as a loop over the sequences, whose trips `batch_trips` then runs side by side.
  void add_decode_slots() {
    const SourceScope scope("decode_slots");
    const Dim batch = Dim::symbol("batch", {1, slots_});
    const Tensor tokens = capture_.input("tokens", DType::i64, {batch}),
                 positions = capture_.input("positions", DType::i64, {batch}),
                 slots = capture_.input("slots", DType::i64, {batch});
    require_true(sum(unsqueeze(slots, {1}) == slots) == from_dims({batch}, {}),
                 "two sequences cannot have the same slot");
    const auto trip = [&](Dim index, const Tensors& all) {
      const Place place = place_for(slot_in(narrow(slots, 0, index, 1)), narrow(positions, 0, index, 1), 1);
      return Tensors{
          slice_scatter(all[0], unsqueeze(logits_after(narrow(tokens, 0, index, 1), place), {0}), 0, index)};
    };
    const Tensor logits =
        repeat_in_parallel(batch, trip, {empty(joined({batch}, token_.graph.outputs().front()->shape()))})
            .front();
    capture_.end_entry(
        {"decode_slots", Tensors{tokens, positions, slots}, std::vector<Output>{{"logits", logits}}});
  }

  void add_copy_slot() {
    const SourceScope scope("copy_slot");
    const Tensors inputs{capture_.input("from", DType::i64, {}), capture_.input("to", DType::i64, {}),
                         capture_.input("position", DType::i64, {})};
    const Dim from = slot_in(inputs[0]), to = slot_in(inputs[1]), length = length_of(from);
    const Dim start = checked(inputs[2], "the position", min(length, length_of(to)));
    const Dim source_length = source_length_of(from, 0), is_whole = 1 - min(start, 1);
    for (const auto& [name, cache] : caches_) switch (cache.kind()) {
        case Cache::Kind::of_tokens: cache.copy(from, to, start, max(length - start, 0)); break;
        case Cache::Kind::recurrent: cache.copy(from, to, 0, 1); break;
        case Cache::Kind::of_source:
          cache.copy(
              from, to, 0,
              is_whole * (source_rows_.at(name).is_constant() ? source_rows_.at(name) : source_length));
      }
    lengths_->set(to, length);
    if (source_lengths_) source_lengths_->set(to, source_length);
    capture_.end_entry({"copy_slot", inputs, std::vector<Output>{}});
  }

  void add_encode(const std::string& name) {
    const SourceScope scope(name);
    Tensors inputs;
    for (const Value* input : encoder_->graph.inputs()) {
      Shape shape = input->shape();
      std::ranges::replace_if(shape, [](Dim size) { return !size.is_constant(); }, source_);
      inputs.push_back(capture_.input(encoder_->input_names[input->index()], input->dtype(), shape));
    }
    const Tensors source = inputs;
    const Dim slot = slot_of(name, inputs);
    const Tensors encoded = apply_entry(*encoder_, source);
    for (size_t i = 0; i < encoded.size(); ++i)
      if (const auto cache = caches_.find(encoder_->output_names[i]); cache != caches_.end())
        cache->second.write(slot, 0, encoded[i]);
    if (source_lengths_) source_lengths_->set(slot, source_);
    if (lengths_) lengths_->set(slot, 0);
    capture_.end_entry({name, inputs, std::vector<Output>{}});
  }

  const ImportOptions& options_;
  const Entry *step_, &token_, *encoder_;
  int64_t context_, slots_ = 1;
  Dim source_;  // the encoder's free dimension, if it has one
  Capture capture_;
  Caches caches_;
  std::map<std::string, Dim> source_rows_;
  bool is_recurrent_ = false;
  std::optional<Lengths> lengths_, source_lengths_;
};

}  // namespace

int64_t context_for(const ImportOptions& options, int64_t longest) {
  longest = std::min(longest, longest_context);
  const auto given = options.dims.find("context");
  if (given == options.dims.end()) return std::min(longest, longest_default_context);
  const Bounds length = given->second;
  if (length.min != length.max || length.min < 1 || length.min > longest)
    fail("dimension 'context' must be one number from 1 to {}, which is the most that the model takes",
         longest);
  return length.min;
}

Module with_entry_points(const Module& decoder, const ImportOptions& options) {
  Module module = EntryPoints(decoder, options).record();
  module.metadata.insert(decoder.metadata.begin(), decoder.metadata.end());
  return module;
}

}  // namespace kiln::generation

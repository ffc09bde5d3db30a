#include "kiln/random/slices.h"

#include "kiln/capture/capture.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/training/training.h"
#include "kiln/exec_format/expressions.h"
#include "kiln/random/memory.h"

namespace kiln::random {
namespace {

using namespace ops;

/// Every layer takes any length from this on.
constexpr int64_t shortest = 6;

Array normal(std::mt19937_64& engine, const Ints& shape, int64_t fan_in) {
  std::vector<double> values(product(shape));
  for (double& value : values) value = std::normal_distribution()(engine) / std::sqrt(fan_in);
  return Array::of(DType::f32, shape, values);
}

class LayerWriter {
 public:
  LayerWriter(uint64_t seed, int64_t longest) : engine_(seed), trains_(seed % 8 == 7) {
    const Dim batch = trains_ || below(2) == 0 ? Dim::symbol("batch", {1, 8}) : 1 + below(2);
    const Dim length = Dim::symbol("length", {shortest, longest});
    const Shape across = below(3) == 0 ? Shape{} : Shape{4 + below(9)};
    x_ = capture_.input("x", DType::f32, joined({batch, 2 + below(3), length}, across));
  }

  Module write() {
    Tensor x = convolved(*x_, 4 * (1 + below(5)), 3, 1);
    for (int64_t depth = 2 + below(5); depth > 0; --depth) x = layer(x, 0);
    Tensors outputs{trains_ ? mean(square(x)) : ending(x)};
    if (!trains_ && below(4) == 0) outputs.push_back(ending(layer(x, 0)));
    std::vector<Output> named;
    for (const Tensor& output : outputs) named.push_back({default_output_name(named.size()), output});
    capture_.end_entry({.outputs = named});
    Module module = capture_.finish();
    return trains_ ? make_training_step(module, {.optimizer = optim::SGD{.lr = 0.5}}) : std::move(module);
  }

 private:
  int64_t below(int64_t end) { return static_cast<int64_t>(engine_() % end); }
  static int64_t channels_of(const Tensor& x) { return x.size(1).constant(); }
  static Ints pixels_of(const Tensor& x) { return part(first_axes(x.rank()), 2); }

  /// For the length, and 1 for any other spatial axis.
  template <class List>
  static List along(const Tensor& x, typename List::value_type value, int64_t otherwise) {
    List list(x.rank() - 2, otherwise);
    list[0] = value;
    return list;
  }

  Tensor weight(const Ints& shape, int64_t fan_in) {
    const Array values = normal(engine_, shape, fan_in);
    return trains_ ? capture_.variable(fmt::format("w{}", weights_++), values).read() : constant(values);
  }

  Tensor convolved(const Tensor& x, int64_t outputs, int64_t size, int64_t dilation, int64_t groups = 1) {
    const Ints window(x.rank() - 2, size);
    const int64_t inputs = channels_of(x) / groups, reach = (size - 1) * dilation;
    const int64_t before = below(3) == 0 ? below(reach + 1) : reach / 2;
    return conv(x, weight(joined({outputs, inputs}, window), inputs * product(window)), weight({outputs}, 4),
                {.padding = {before}, .padding_after = {reach - before}, .dilation = {dilation}}, groups);
  }

  /// At least half as long.
  Tensor shortened(const Tensor& x) {
    const int64_t c = channels_of(x), size = 1 + below(4);
    const WindowOptions halving{.stride = along<Ints>(x, 2, 1), .padding = along<Shape>(x, size / 2, 0)};
    switch (below(5)) {
      case 0: return max_pool(x, along<Ints>(x, 2, 1), {.ceil_mode = true});
      case 1:
        return avg_pool(x, along<Ints>(x, 3, 1), {along<Ints>(x, 2, 1), along<Shape>(x, 1, 0)},
                        below(2) == 0);
      case 2: return slice(x, 2, 0, unbounded, 2);
      case 3: {
        // As SAME does.
        const Dim padding = (ceil_div(x.size(2), 2) - 1) * 2 + 3 - x.size(2);
        return conv(x, weight(joined({c, c}, along<Ints>(x, 3, 1)), 3 * c), {},
                    {along<Ints>(x, 2, 1), along<Shape>(x, floor_div(padding, 2), 0),
                     along<Shape>(x, padding - floor_div(padding, 2), 0)});
      }
      default: return conv(x, weight(joined({c, c}, along<Ints>(x, size, 1)), size * c), {}, halving);
    }
  }

  /// Twice as long.
  Tensor lengthened(const Tensor& x) {
    const int64_t c = channels_of(x), padding = below(3);
    if (below(3) == 0)
      return conv_transpose(x, weight(joined({c, c}, along<Ints>(x, 2 + 2 * padding, 1)), c * (1 + padding)),
                            {}, {along<Ints>(x, 2, 1), along<Shape>(x, padding, 0)});
    return resize(x, 2, 2 * x.size(2),
                  {.mode = static_cast<Interpolation>(below(3)),
                   .alignment = static_cast<ResizeOptions::Alignment>(below(4))});
  }

  Tensor attended(const Tensor& x) {
    const int64_t c = channels_of(x);
    const Tensor tokens = layer_norm(transpose(x.rank() == 3 ? x : mean(x, 3), 1, 2));
    const auto heads = [&] {
      return transpose(unflatten(matmul(tokens, weight({c, c}, c)), 2, {2, c / 2}), 1, 2);
    };
    const Tensor queries = heads(), keys = heads(), values = heads();
    Tensor y = flatten(
        transpose(scaled_dot_product_attention(queries, keys, values, {.is_causal = below(2) == 0}), 1, 2),
        2);
    y = y + matmul(gelu(matmul(y, weight({c, 4 * c}, c))), weight({4 * c, c}, 4 * c));
    return x + reshape(transpose(y, 1, 2), joined(part(x.shape(), 0, 3), Shape(x.rank() - 3, 1)));
  }

  /// Of the same shape.
  Tensor layer(const Tensor& x, int level) {
    const int64_t c = channels_of(x);
    const Dim length = x.size(2);
    const auto on_length = [&](Dim amount) { return joined({0, 0}, along<Shape>(x, amount, 0)); };
    switch (below(level < 2 ? 15 : 12)) {
      case 0: return tanh(convolved(x, c, 3, 1));
      case 1: return x + tanh(convolved(x, c, 1 + below(5), 1 + below(3)));
      case 2:
        return convolved(tanh(convolved(convolved(x, 3 * c, 1, 1), 3 * c, 3 + 2 * below(2), 1, 3 * c)), c, 1,
                         1);
      case 3: return x * sigmoid(convolved(mean(x, pixels_of(x), true), c, 1, 1));
      case 4: return below(2) == 0 ? instance_norm(x) : group_norm(x, 2);
      case 5: return softmax(x, 1 + below(2)) + x;
      case 6: return tanh(convolved(concat({x, tanh(convolved(x, 4, 3, 2)), -x}, 1), c, 3, 1));
      case 7: {
        const PadMode mode = level == 0 ? static_cast<PadMode>(below(3)) : PadMode::edge;
        return conv(pad(x, on_length(2), on_length(1), mode),
                    weight(joined({c, c}, along<Ints>(x, 4, 1)), 4 * c));
      }
      case 8: return x - narrow(pad(x, on_length(3), on_length(0), 0.5), 2, below(4), length);
      case 9: return x + narrow(concat({narrow(x, 2, 0, 1), tanh(x)}, 2), 2, 0, length);
      case 10: return x * cos(reshape(cast(arange(length), DType::f32), along<Shape>(x, length, 1)));
      case 11: return attended(x);
      default: {
        Tensor inner = shortened(x);
        for (int64_t depth = below(3); depth > 0; --depth) inner = layer(inner, level + 1);
        const Tensor back = narrow(lengthened(inner), 2, 0, length);
        return below(2) == 0 ? x + back : tanh(convolved(concat({x, back}, 1), c, 3, 1));
      }
    }
  }

  Tensor ending(const Tensor& x) {
    switch (below(4)) {
      case 0: return amax(x, pixels_of(x));
      case 1: return matmul(flatten(x, 2), transpose(flatten(x, 2), 1, 2));
      default: return convolved(x, 1, 1 + below(3), 1);
    }
  }

  std::mt19937_64 engine_;
  const bool trains_;
  Capture capture_;
  OptionalTensor x_;
  int weights_ = 0;
};

}  // namespace

Module make_layers(uint64_t seed, int64_t longest) { return LayerWriter(seed, longest).write(); }

std::vector<Array> inputs_for_layers(const Module& module, int64_t length, int64_t batch) {
  std::mt19937_64 engine(length);
  const Shape& shape = module.entries[0].graph.inputs()[0]->shape();
  return {normal(engine, evaluate(shape, {{"batch", batch}, {"length", std::max(length, shortest)}}), 1)};
}

CompileOptions draw_slicing_budget(const Module& module, uint64_t seed) {
  std::mt19937_64 engine(seed);
  CompileOptions options{
      .memory = {.offload_activations = engine() % 4 == 0 ? Switch::off : Switch::automatic,
                 .recompute = engine() % 4 == 0 ? Switch::off : Switch::automatic,
                 .io_tiles = static_cast<int>(engine() % 3),
                 .worker_limit = 3}};
  options.memory.budget = smallest_budget(module, options) + static_cast<int64_t>(engine() % 3) * (96 << 10);
  return options;
}

std::vector<std::pair<int64_t, int64_t>> sizes_around_a_slice(const fb::ExecutableT& description) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(fb::Entry::Pack(builder, description.entries[0].get()));
  const fb::Entry& entry = *flatbuffers::GetRoot<fb::Entry>(builder.GetBufferPointer());
  const auto is_loop = [](const fb::Step* step) { return step->action_as_Repeat() != nullptr; };
  const auto loop = std::find_if(entry.steps()->begin(), entry.steps()->end(), is_loop);
  if (loop == entry.steps()->end()) return {};
  const auto trips_at = [&](int64_t length, int64_t batch) {
    Ints symbols;
    for (const fb::Symbol* symbol : *entry.symbols())
      symbols.push_back(symbol->name()->str() == "batch" ? batch : length);
    return exec_format::evaluate(entry, symbols)[loop->action_as_Repeat()->count()];
  };
  // Without the batch, attention would be too much for the interpreter beyond this.
  constexpr int64_t longest = 600;
  for (int64_t length = 3 * shortest; length < longest; ++length)
    if (trips_at(length + 1, 1) > trips_at(length, 1) && trips_at(length, 1) > 1)
      return {{length, 1}, {length + 1, 2}, {length + 3, 1}};
  return {{longest / 2, 4}, {longest / 2 + 1, 5}, {longest / 2 + 3, 7}};
}

}  // namespace kiln::random

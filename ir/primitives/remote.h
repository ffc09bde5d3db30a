// Primitives that move data between a context's memory and files, or say what should stay in memory.
#pragma once

#include "kiln/ir/op.h"

namespace kiln {

/// One entry of a remote buffer, which starts as zeros and lasts as long as the context. A buffer that has
/// the name of a variable is that variable's storage.
struct RemoteEntry {
  std::string buffer;
  int64_t entries = 1;
  Dim index;
  /// The tensor is a run of entries from `index` on, one for each position of its first axis. Only what a run
  /// spills is addressed so, and its entries may therefore have free sizes.
  bool is_run = false;

  Attributes attributes() {
    return {{"buffer", &buffer}, {"entries", &entries}, {"index", &index}, {"run", &is_run}};
  }
  /// That of an entry, given that of the tensor.
  TensorType type_for(const TensorType& moved) const {
    return {moved.dtype, part(moved.shape, is_run ? 1 : 0)};
  }
  Effect effect(Effect::Kind kind) const { return {kind, {Resource::Kind::remote_buffer, buffer}}; }
  void infer(Inference& in, const Shape& shape) const;
};

struct RemoteLoad {
  RemoteEntry entry;
  DType dtype = DType::f32;
  Shape shape;
  bool on_io_tiles = false;  // it runs beside what follows, up to an `io_tile_copy` of its result

  static std::string_view name() { return "remote_load"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() {
    return joined(entry.attributes(), {{"dtype", &dtype}, {"shape", &shape}, {"on_io_tiles", &on_io_tiles}});
  }
  std::vector<Effect> effects() const { return {entry.effect(Effect::Kind::read)}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

struct RemoteStore {
  RemoteEntry entry;
  bool on_io_tiles = false;  // it runs beside what follows, up to an `io_tile_copy` of its operand

  static std::string_view name() { return "remote_store"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return joined(entry.attributes(), {{"on_io_tiles", &on_io_tiles}}); }
  std::vector<Effect> effects() const { return {entry.effect(Effect::Kind::write)}; }
  Types infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation& in) const;
};

/// (remote constant): as many of its elements as fill `shape`, from `offset` on.
struct Fetch {
  Dim offset;
  Shape shape;
  bool on_io_tiles = false;

  static std::string_view name() { return "fetch"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"offset", &offset}, {"shape", &shape}, {"on_io_tiles", &on_io_tiles}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// (remote constant, indices): for each index, a row of the constant taken as [rows, width].
struct FetchRows {
  int64_t rows = 0;
  int64_t width = 0;
  bool wraps = true;      // a negative index counts from `rows`
  bool in_range = false;  // as in Gather

  static std::string_view name() { return "fetch_rows"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() {
    return {{"rows", &rows}, {"width", &width}, {"wraps", &wraps}, {"in_range", &in_range}};
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
};

/// Brings in the code of the calls that name this overlay, in place of any other overlay's.
struct RemoteCodeLoad {
  std::string overlay;

  static std::string_view name() { return "remote_code_load"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"overlay", &overlay}}; }
  std::vector<Effect> effects() const { return {room_effect(Effect::Kind::write)}; }
  Types infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation&) const { return {}; }

  /// On the memory that overlays share.
  static Effect room_effect(Effect::Kind kind) { return {kind, {Resource::Kind::remote_buffer, "#code"}}; }
};

/// A primitive that gives its one operand back, and is there only for what it tells the compiler.
struct Mark {
  TensorType infer(Inference& in) const {
    in.expect_operands(1);
    return in[0];
  }
  Array evaluate(const Evaluation& in) const { return in[0]; }
};

/// Passes a tensor between the IO tiles and the compute tiles, once the transfers that use it have ended.
struct IoTileCopy : Mark {
  static std::string_view name() { return "io_tile_copy"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = true;
};

/// Keeps a tensor, so that those which it was computed from can be dropped and computed again.
struct Checkpoint : Mark {
  static std::string_view name() { return "checkpoint"; }
  static constexpr OpKind kind = OpKind::placed;
  static constexpr bool has_gradient = true;
};

/// That of a load or a store; null for any other op.
const RemoteEntry* remote_entry_of(const Op& op);
/// Whether the op is one that an IO worker can run: a load, a store or a fetch.
bool is_transfer(const Op& op);
bool is_on_io_tiles(const Op& op);
Op placed_on_io_tiles(const Op& transfer, bool is_placed = true);

}  // namespace kiln

// How a kernel's body runs on a GPU: as one or more shaders, each on a number of workgroups. Where a size is
// free, shaders may be alternatives, of which all but one get no workgroups. codegen/shaders/ emits them.
#pragma once

#include <variant>

#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/primitives/ordered.h"
#include "kiln/ir/primitives/rows.h"
#include "kiln/target/gpu.h"
#include "kiln/target/loops.h"

namespace kiln {

/// The elements that an invocation moves with one instruction, where they lie side by side.
inline constexpr int quad = 4;

/// `size` invocations, `stride` apart, that work on one thing together. Both are powers of two.
struct TeamShape {
  int size = 1;
  int stride = 1;
};

/// An invocation for each `lanes` elements of the inner loop.
struct MapShader {
  static constexpr std::string_view name = "map";
  Loops outer;
  Loop inner;
  int lanes;
};

/// A workgroup for each square of two loops, which it reads along one and writes along the other.
struct TransposingShader {
  static constexpr std::string_view name = "transposing map";
  static constexpr int side = 32;
  Loops outer;
  Loop inner, across;
};

/// A team for each row, or for each of the parts of a long one.
struct RowShader {
  static constexpr std::string_view name = "row";
  enum class Stage : uint8_t {
    whole,        // where there are several parts, a reduction only leaves their totals in scratch
    part_totals,  // of a running total, beforehand
    sum_of_parts  // of a reduction, afterwards
  };
  std::variant<Reduce, Accumulate, Softmax, Normalize> op;
  Loops rows, along;
  int lanes;
  TeamShape team;
  Stage stage = Stage::whole;
};

/// A `matmul` or `conv` as [batches, groups] products of [rows, depth] and [depth, columns].
struct ProductShape {
  Dim batches = 1;
  int64_t groups = 1;
  Dim rows, depth, columns;
  bool is_of_bytes = false;  // then the depth counts words of four
  DType sums;

  Dim count() const { return batches * groups; }
};

/// A workgroup for each tile of the result. Each invocation has `rows_each` by `columns_each` of its sums.
struct TiledProductShader {
  static constexpr std::string_view name = "tiled product";
  ProductShape shape;
  int rows, columns, depth;
  int rows_each, columns_each;
};

/// The same, where subgroups hold the sums as cooperative matrices.
struct MatrixProductShader {
  static constexpr std::string_view name = "matrix product";
  /// The tile is this many patches down and across, which the subgroups share out.
  static constexpr int patch_rows = 2, patch_columns = 4;
  ProductShape shape;
  int rows, columns, depth;
  MatrixShape matrix;
};

/// For a few rows. A team goes down the depth of `columns_each` columns, `step` at a time.
struct VectorProductShader {
  static constexpr std::string_view name = "vector product";
  ProductShape shape;
  int rows, columns_each, step;
  TeamShape team;
};

/// Adds up a product whose depth was split between workgroups, and applies the epilogue.
struct ProductSumShader {
  static constexpr std::string_view name = "product sum";
  ProductShape shape;
};

/// A workgroup for each tile of queries and of the result's columns. A team has `queries_each` queries.
struct AttentionShader {
  static constexpr std::string_view name = "attention";
  static constexpr int team = 8, keys = team * quad, queries_each = 2;
  int queries, depth, columns;
};

/// A workgroup for each query and tile of columns, and an invocation for each key of a block.
struct FewQueriesShader {
  static constexpr std::string_view name = "few queries";
  int columns;
};

/// An invocation for each `lanes` channels of a pixel.
struct WindowShader {
  static constexpr std::string_view name = "window";
  int lanes;
};

/// A stable merge sort of each row's keys and positions, between two halves of the scratch.
struct Sorting {
  Dim rows, length;
  DType key;
  int run;     // keys that the first shader ranks against each other
  int merges;  // the most rounds that can follow
};

struct SortShader {
  static constexpr std::string_view name = "sort";
  enum class Stage : uint8_t { runs, merge, result };
  Sorting sorting;
  Stage stage;
};

/// Values that can meet in one element are applied by one invocation, in their order.
struct ScatterShader {
  static constexpr std::string_view name = "scatter";
  Loops lists;     // each position has its own list of indices
  Loops in_order;  // along a list
  Loops across;    // positions that share a list
  /// If a list may be long, it is sorted first, and each index that it holds gets an invocation.
  std::optional<SortShader> sort;
};

/// One stage of Stockham's algorithm, with an invocation for each frequency that it gives.
struct FourierShader {
  static constexpr std::string_view name = "fourier";
  int stage;
};

/// A team shares out the trees, for one row and `lanes` of a leaf's numbers.
struct ForestShader {
  static constexpr std::string_view name = "forest";
  TeamShape team;
  int lanes;
};

/// A workgroup for each row.
struct SuppressionShader {
  static constexpr std::string_view name = "suppression";
};

/// An invocation for each element of the panels.
struct PackShader {
  static constexpr std::string_view name = "pack";
};

/// An invocation for each chunk.
struct RowPackShader {
  static constexpr std::string_view name = "row pack";
};

struct ShaderSchedule {
  using Family = std::variant<MapShader, TransposingShader, RowShader, TiledProductShader,
                              MatrixProductShader, VectorProductShader, ProductSumShader, AttentionShader,
                              FewQueriesShader, WindowShader, SortShader, ScatterShader, FourierShader,
                              ForestShader, SuppressionShader, PackShader, RowPackShader>;

  Family family;
  int invocations;
  Shape workgroups;  // for each round in which it is launched

  std::string_view family_name() const;
};

struct GpuSchedule {
  std::vector<ShaderSchedule> shaders;  // in the order in which they run; every level has as many
  Dim scratch_bytes = 0;                // that they all share
  /// How many workgroups share a long sum. The loader passes it, since a GPU divides slowly.
  Dim parts = 1;
  /// The most that a shader counts up to, where that may be more than a tensor in memory has elements.
  Dim largest_count = 0;
};

/// Why a GPU cannot run this node of a kernel's body, if it cannot.
std::optional<std::string> why_not_on_gpu(const Node& node);
/// The same for the sizes of a `fused` node. The loader checks those that depend on free dimensions.
std::optional<std::string> why_too_large_for_gpu(const Node& kernel);

/// Within the compiler, only ScheduleTable calls this.
GpuSchedule choose_schedule(const KernelBody& body, const Gpu& gpu);

}  // namespace kiln

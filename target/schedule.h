// How each kernel family runs on a CPU: plain data, apart from what the kernel computes.
#pragma once

#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/primitives/ordered.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/target/cpu.h"
#include "kiln/target/loops.h"

namespace kiln {

/// A pointwise expression. The lanes lie along the innermost merged axis.
/// A work item is one chunk of the inner loop at one position of the outer ones, for `block_rows` of
/// `across`.
struct MapSchedule {
  static constexpr std::string_view name = "map";

  Loops outer;
  Loop across;  // along which its transposed views are contiguous, if they are transposed in squares
  int64_t block_rows;
  Loop inner;
  int lanes;
  int64_t chunk;
  bool chunk_varies_slowest;  // so that consecutive items of a transpose share cache lines
};

/// `reduce`, `accumulate`, `softmax` and `normalize`. The lanes lie along the row, or across rows if that is
/// what is contiguous. A work item is one row, or, when the lanes lie across rows, one vector of rows.
struct RowSchedule {
  static constexpr std::string_view name = "row";
  using RowOp = std::variant<Reduce, Accumulate, Softmax, Normalize>;

  RowOp op;
  Loops kept;
  Loops reduced;
  Loop vector_loop;  // the innermost of one of those, and taken off it
  bool across_rows;
  int lanes;
  int lanes_of_a_row = 1;  // where they lie across rows: neighbours that are one row, as in a group norm
  bool keeps_row;          // in scratch, between its passes
};

/// `scatter`. The lanes lie along an axis on which values cannot meet.
/// A work item is one chunk of the inner loop at some positions of `apart`, through all of `in_order`.
struct ScatterSchedule {
  static constexpr std::string_view name = "scatter";

  Loops apart;
  Loops in_order;  // the axes along which values can meet
  Loop inner;
  int lanes;
  int64_t chunk;
  int64_t together;  // positions of `apart`, which share the cache lines of values that are transposed
};

/// `argsort`. The lanes lie along the row.
/// A work item is one row. Scratch holds the positions and keys of the pool's two halves, then the row's
/// keys.
struct SortSchedule {
  static constexpr std::string_view name = "sort";

  Loops rows;
  DType key_type;
  int lanes;
  Dim capacity;              // the number of candidates at which the pool is sorted
  int64_t fewest_for_radix;  // a smaller pool is sorted by merging

  Dim room() const { return capacity + lanes + 1; }
};

/// The sums that a product keeps in registers: `rows` by `vectors` vectors.
struct RegisterTile {
  int rows;
  int vectors;
  int lanes;

  int64_t width() const { return vectors * lanes; }
};

/// A `matmul` or `conv` as [batches, groups] products of [rows, depth] and [depth, columns].
struct ProductSizes {
  Dim batches;
  int64_t groups;
  Dim rows, depth, columns;
};

/// `matmul` and `conv` whose operands an instruction takes as they are stored. The lanes lie along the
/// columns. A work item is one of the `parts` of a block, which is `block_rows` tiles of rows by
/// `block_columns` tiles of columns.
struct ContractionSchedule {
  static constexpr std::string_view name = "contraction";

  ProductSizes sizes;
  ProductInstruction instruction;
  Dim steps;  // of the depth, each of which is one instruction deep
  RegisterTile tile;
  Dim row_blocks, column_blocks;
  Dim block_rows, block_columns;
  int64_t parts;
  bool interleaves_batches;  // each block of rows goes through all batches, since their rows lie side by side
  int unroll;                // steps of the depth in one trip
  int64_t most_written_out;  // nested loops over the depth of up to this many steps in all have no trips
  int prefetches;            // cache lines of the next item's weights, in each trip
  int one_row_tiles;   // of columns that a single row takes at once, in a loop of its own; 0 if it gets none
  int prefetch_bytes;  // how far ahead that asks for weights
};

/// One way for a staged product to multiply.
struct ProductMethod {
  ProductInstruction instruction;
  RegisterTile tile;
  int step;          // elements of the depth that are read together
  bool stages_rows;  // otherwise the instruction takes them in place
  bool clips_rows;   // to `largest_clipped_byte`, so that larger weights can be summed in 16 bits

  DType sum_type() const { return instruction.saturates() ? DType::i32 : instruction.sum; }
  /// The weights that one instruction takes.
  int register_elements() const {
    return tile.lanes * (instruction.saturates() ? 4 : instruction.depth / instruction.rows);
  }
  /// How many such registers a vector of columns has in a step.
  int pieces() const { return step * tile.lanes / register_elements(); }
  /// An entry in the list of what clipping took off: where a piece of a row lies, and a bit for each byte.
  static constexpr int excess_bytes = 16;
  /// For a vector of columns whose every step would saturate.
  Dim most_extra_steps(Dim steps) const { return instruction.saturates() ? steps * (2 * pieces() - 1) : 0; }
};

/// `matmul` and `conv` whose weights must be widened, decoded or checked before an instruction takes them.
/// The lanes lie along the columns. A work item is `block_rows` tiles of rows by `block_width` columns.
/// Scratch holds those columns' weights in the instruction's form, a tile's rows, and their sums.
struct StagedProductSchedule {
  static constexpr std::string_view name = "staged product";

  ProductSizes sizes;
  ProductMethod staged;
  ProductMethod direct;      // converts the weights in its loop, one row at a time
  int64_t most_direct_rows;  // up to which that is faster
  Dim row_blocks, block_rows;
  /// Each band is `row_blocks` blocks of rows, and meets all the columns before the next band starts.
  Dim bands = 1;
  int64_t block_width;
  int finish_lanes;           // that the epilogue takes at once
  Dim row_bytes, tile_bytes;  // in scratch: of a row, and of the weights for a tile of columns
  Dim excess_bytes;           // and of the list of what clipping took off the rows
  int unroll;                 // steps of the depth in one trip
  int prefetches;             // cache lines of the next item's weights, in each trip
  int prefetch_bytes;         // how far ahead the direct method asks for weights

  Dim excess_offset() const { return row_bytes * staged.tile.rows; }
  Dim sums_offset() const { return excess_offset() + excess_bytes; }
  Dim weights_offset() const {
    return sums_offset() + staged.tile.rows * block_width * size_of(staged.sum_type());
  }
};

/// `matmul` of rounded rows with weights in a block format. The lanes lie along the columns.
/// A work item is one tile of columns, which is whole panels, for `block_rows` tiles of rows. Scratch holds
/// those panels' codes and scales in a form that needs no decoding.
struct BlockProductSchedule {
  static constexpr std::string_view name = "block product";

  std::optional<ProductInstruction> dot_product;  // without one, products are summed in pairs
  bool has_signed_codes;                          // otherwise they are raised by `RowChunk::code_zero`
  RegisterTile tile;
  Dim block_rows;
  int64_t most_direct_rows;  // up to which decoding in each row's loop is faster than using scratch
  int64_t chunk_bytes;       // of scratch, for each chunk of the depth
  int prefetch_bytes;        // how far ahead those few rows ask for weights
  int trips_in_a_run;        // of steps whose codes are in scratch
};

/// `matmul` of f32 rows with weights in a block format. The lanes lie along the columns.
/// A work item is one tile of columns for `block_rows` tiles of rows. Scratch holds `piece_blocks` of those
/// columns' depth as f32, and then the totals of each tile.
struct DecodedProductSchedule {
  static constexpr std::string_view name = "decoded product";

  RegisterTile tile;
  Dim block_rows;
  int64_t piece_blocks;
  DType total_type;
  int unroll;               // steps of the depth in one trip
  int64_t prefetch_blocks;  // how far ahead it asks for weights
};

/// `pack_rows`, which rounds the input of a block product, and `round_blocks`. The lanes lie along a chunk of
/// 32 numbers. A work item is one row.
struct RowPackSchedule {
  static constexpr std::string_view name = "row pack";
};

/// `round_rows`, where no other kernel makes the rows whole. The lanes lie along the row.
/// A work item is `block_rows` rows, which scratch holds as f32.
struct RoundingSchedule {
  static constexpr std::string_view name = "rounding";
  static constexpr int rows_together = 4;  // whose steps any kernel finds at once

  Loops rows;
  Loops outer;  // within a row
  Loop inner;
  int lanes;
  int64_t block_rows;
  bool reads_in_place;
};

/// `pool` and depthwise `conv`. The lanes lie along the channels.
/// A work item is one line of the result along its last spatial axis.
struct WindowSchedule {
  static constexpr std::string_view name = "window";

  int pixels;                // of that line, computed together
  int lanes;                 // of channels
  int64_t unrolled_taps;     // along the line
  int64_t most_border_runs;  // of `pixels`, up to which each gets code of its own
};

/// `attention` of a few queries, as when a language model decodes. The lanes lie along the width of a head.
/// A work item is one batch.
struct FewQueriesSchedule {
  static constexpr std::string_view name = "few queries";

  RegisterTile tile;  // queries, by part of the values' width
  int64_t most_queries;
  int64_t block_keys;
  int64_t run_keys;       // that are summed apart from the earlier ones
  int64_t prefetch_keys;  // how far ahead it asks for keys
};

/// `attention`. The lanes lie across queries.
/// A work item is `query_tiles` tiles of queries in one batch.
struct AttentionSchedule {
  static constexpr std::string_view name = "attention";

  std::optional<ProductInstruction> instruction;  // for pairs of i16, if it rounds its operands
  RegisterTile tile;
  Dim query_tiles;
  Dim query_blocks;
  int64_t block_keys;
  int64_t run_keys;       // that are summed apart from the earlier ones
  bool has_runs;          // whether the keys may be more than one run
  Dim tile_scratch;       // elements for each tile of queries; one block of scores, keys and values follows
  int unroll;             // steps of a product in one trip
  int64_t prefetch_keys;  // how far ahead it asks for keys and values
  /// Where the number of queries is free, the first of these that takes as many runs instead.
  std::vector<FewQueriesSchedule> for_few_queries;
};

/// `pack`, for operands that aren't constant. The lanes lie along the columns.
/// A work item is one panel.
struct PackSchedule {
  static constexpr std::string_view name = "pack";
};

/// The three transforms of Winograd's method. The lanes lie along the channels.
/// A work item is one patch, or one panel of the filter.
struct WinogradSchedule {
  static constexpr std::string_view name = "winograd";

  std::variant<WinogradInput, WinogradFilter, WinogradOutput> transform;
  int lanes;
  int64_t direct_pixels;  // that the last transform computes together where it convolves a marked tile
};

/// `winograd_product`. The lanes lie along the columns. A work item is one panel for `block_tiles` tiles of
/// patches. Scratch holds each point's weights for a chunk of the inputs, and then the item's sums.
struct WinogradProductSchedule {
  static constexpr std::string_view name = "winograd product";

  ProductInstruction instruction;
  RegisterTile tile;
  int transform_lanes;
  int64_t block_tiles;
  int64_t chunk;
  int64_t point_stride;  // of those weights
  int unroll;

  int64_t block_rows() const { return block_tiles * tile.rows; }
};

/// `forest`. A *walk* takes one row down several trees at once. A *sweep* takes all rows of a block past
/// every split of a tree, with the lanes across rows. A work item is one block of rows.
struct ForestSchedule {
  static constexpr std::string_view name = "forest";

  int lanes;
  int vectors;                          // of rows in a block
  int walked_trees;                     // at once, to hide the latency of each step
  std::optional<int64_t> fewest_swept;  // rows of a block; nothing if the trees are too large to sweep

  int block_rows() const { return lanes * vectors; }
  /// A sweep costs the same for a block that is not full. A walk does not, so few rows still make 8 items.
  Dim rows_of_an_item(Dim rows) const {
    return fewest_swept ? Dim(block_rows()) : min(max(ceil_div(rows, 8), 16), block_rows());
  }
};

/// `suppress`. The lanes lie across the boxes that have been taken. A work item is one row.
struct SuppressionSchedule {
  static constexpr std::string_view name = "suppression";
  static constexpr int planes = 5;  // of the taken boxes: four coordinates and the area
  static constexpr int most_strips = 256;

  int lanes;
  int64_t boxes_for_a_strip;  // fewer are compared faster than they are sorted into strips
  Dim room;                   // in each plane, as whole vectors for each strip
};

/// `fourier`. The lanes lie across signals. A work item is one vector of them, which goes to and fro between
/// two buffers in scratch.
struct FourierSchedule {
  static constexpr std::string_view name = "fourier";

  Ints radices;
  int lanes;
  int64_t buffer_vectors;
};

/// How one kernel runs on one CPU.
struct KernelSchedule {
  using Family =
      std::variant<MapSchedule, RowSchedule, ContractionSchedule, WindowSchedule, AttentionSchedule,
                   PackSchedule, WinogradSchedule, BlockProductSchedule, RowPackSchedule, FewQueriesSchedule,
                   ScatterSchedule, SortSchedule, DecodedProductSchedule, ForestSchedule, SuppressionSchedule,
                   StagedProductSchedule, FourierSchedule, WinogradProductSchedule, RoundingSchedule>;

  Family family;
  Dim items;          // that the loader shares out between threads
  Dim scratch_bytes;  // for each thread

  std::string_view family_name() const;
};

/// Within the compiler, only ScheduleTable calls this.
KernelSchedule choose_schedule(const KernelBody& body, const Cpu& cpu);

}  // namespace kiln

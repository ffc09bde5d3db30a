// How each kernel family runs on a CPU: plain data, apart from what the kernel computes.
#pragma once

#include "kiln/ir/kernel_body.h"
#include "kiln/target/cpu.h"
#include "kiln/target/loops.h"

namespace kiln {

/// A pointwise expression. The lanes lie along the innermost merged axis.
/// A work item is one chunk of the inner loop at one position of the outer ones.
struct MapSchedule {
  Loops outer;
  Loop inner;
  int lanes;
  int64_t chunk;
  bool chunk_varies_slowest;  // so that consecutive items of a transpose share cache lines
};

/// `reduce`, `accumulate`, `softmax` and `normalize`. The lanes lie along the row, or across rows if that is
/// what is contiguous. A work item is one row, or, when the lanes lie across rows, one vector of rows.
struct RowSchedule {
  Loops kept;
  Loops reduced;
  Loop vector_loop;  // the innermost of one of those, and taken off it
  bool across_rows;
  int lanes;
  bool keeps_row;  // in scratch, between its passes
};

/// `scatter`. The lanes lie along an axis on which values cannot meet.
/// A work item is one chunk of the inner loop at one position of `apart`, through all of `in_order`.
struct ScatterSchedule {
  Loops apart;
  Loops in_order;  // the axes along which values can meet
  Loop inner;
  int lanes;
  int64_t chunk;
};

/// `argsort`. The lanes lie along the row.
/// A work item is one row. Scratch holds the positions and keys of the pool's two halves, then the row's
/// keys.
struct SortSchedule {
  Loops rows;
  DType key_type;
  int lanes;
  Dim capacity;  // the number of candidates at which the pool is sorted

  Dim room() const { return capacity + lanes + 1; }
};

/// The sums that a product keeps in registers: `rows` by `vectors` vectors.
struct RegisterTile {
  int rows;
  int vectors;
  int lanes;

  int64_t width() const { return vectors * lanes; }
};

/// `matmul` and `conv`, as [batches, groups] products of [rows, depth] and [depth, columns]. The lanes lie
/// along the columns. A work item is one of the `parts` of a block, which is `block_rows` tiles of rows by
/// `block_columns` tiles of columns. Where the weights are in words of bytes or bf16, the depth counts those.
struct ContractionSchedule {
  Dim batches;
  int64_t groups;
  Dim rows, depth, columns;
  RegisterTile tile;
  Dim row_blocks, column_blocks;
  Dim block_rows, block_columns;
  int64_t parts;
  int prefetches;  // of the next item's weights, for every four steps of the depth
};

/// `matmul` of rounded rows with weights in a block format. The lanes lie along the columns.
/// A work item is one tile of columns, which is whole panels, for `block_rows` tiles of rows. Scratch holds
/// those panels' codes and scales in a form that needs no decoding.
struct BlockProductSchedule {
  RegisterTile tile;
  Dim block_rows;
  int64_t most_direct_rows;  // up to which decoding in each row's loop is faster than using scratch
  int64_t chunk_bytes;       // of scratch, for each chunk of the depth
};

/// `matmul` of f32 rows with weights in a block format. The lanes lie along the columns.
/// A work item is one tile of columns for `block_rows` tiles of rows. Scratch holds `piece_blocks` of those
/// columns' depth as f32, and then the totals of each tile.
struct DecodedProductSchedule {
  RegisterTile tile;
  Dim block_rows;
  int64_t piece_blocks;
  DType total_type;
};

/// `pack_rows`, which rounds the input of a block product. The lanes lie along a chunk of 32 numbers.
/// A work item is one row.
struct RowPackSchedule {};

/// `pool` and depthwise `conv`. The lanes lie along the channels.
/// A work item is one line of the result along its last spatial axis.
struct WindowSchedule {
  int pixels;  // of that line, computed together
  int lanes;   // of channels
};

/// Attention sums this many blocks of keys apart from the earlier ones, so that small terms keep their
/// digits.
inline constexpr int64_t key_blocks_in_a_run = 64;

/// `attention`. The lanes lie across queries.
/// A work item is `query_tiles` tiles of queries in one batch.
struct AttentionSchedule {
  RegisterTile tile;
  Dim query_tiles;
  Dim query_blocks;
  int64_t block_keys;
  bool has_runs;     // whether the keys may be more than one run
  Dim tile_scratch;  // elements for each tile of queries; one block of scores, keys and values follows
};

/// `attention` of a few queries that see every key, as when a language model decodes. The lanes lie along the
/// width of a head. A work item is one batch.
struct FewQueriesSchedule {
  RegisterTile tile;  // all of the queries, by part of the values' width
  int64_t block_keys;
};

/// `pack`, for operands that aren't constant. The lanes lie along the columns.
/// A work item is one panel.
struct PackSchedule {};

/// The three transforms of Winograd's method. The lanes lie along the channels.
/// A work item is one patch, or one panel of the filter.
struct WinogradSchedule {
  int lanes;
};

struct Schedule {
  std::variant<MapSchedule, RowSchedule, ContractionSchedule, WindowSchedule, AttentionSchedule, PackSchedule,
               WinogradSchedule, BlockProductSchedule, RowPackSchedule, FewQueriesSchedule, ScatterSchedule,
               SortSchedule, DecodedProductSchedule>
      family;
  Dim items;
  Dim scratch_bytes;
};

Schedule choose_schedule(const KernelBody& body, const Cpu& cpu);

Schedule schedule_contraction(const KernelBody& body, const Cpu& cpu);
Schedule schedule_block_product(const KernelBody& body, const Cpu& cpu);
Schedule schedule_decoded_product(const KernelBody& body, const Cpu& cpu);
Schedule schedule_attention(const KernelBody& body, const Cpu& cpu);

}  // namespace kiln

#include "kiln/server/net/decompress.h"

#include <brotli/decode.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <climits>
#include <functional>
#include <memory>
#include <span>

#include "kiln/server/base/refusal.h"

namespace kiln::server {
namespace {

using Sink = std::function<void(std::span<const uint8_t>)>;
using Piece = std::array<uint8_t, 1 << 16>;

/// These give whether the data was whole.
bool inflate_into(const Sink& sink, std::span<const uint8_t> data) {
  constexpr int with_either_header = MAX_WBITS + 32;
  z_stream stream{};
  if (inflateInit2(&stream, with_either_header) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> guard(&stream, inflateEnd);
  Piece piece;
  int result = Z_OK;
  while (result == Z_OK) {
    const std::span<const uint8_t> rest = data.subspan(stream.total_in);
    stream.next_in = const_cast<uint8_t*>(rest.data());
    stream.avail_in = std::min<size_t>(rest.size(), UINT_MAX);
    stream.next_out = piece.data();
    stream.avail_out = piece.size();
    result = inflate(&stream, Z_NO_FLUSH);
    sink({piece.data(), stream.next_out});
  }
  return result == Z_STREAM_END && stream.total_in == data.size();
}

bool unbrotli_into(const Sink& sink, std::span<const uint8_t> data) {
  const std::unique_ptr<BrotliDecoderState, decltype(&BrotliDecoderDestroyInstance)> decoder(
      BrotliDecoderCreateInstance(nullptr, nullptr, nullptr), BrotliDecoderDestroyInstance);
  if (!decoder) throw std::bad_alloc();
  const uint8_t* next_in = data.data();
  size_t left = data.size();
  Piece piece;
  BrotliDecoderResult result = BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT;
  while (result == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT) {
    uint8_t* next_out = piece.data();
    size_t room = piece.size();
    result = BrotliDecoderDecompressStream(decoder.get(), &left, &next_in, &room, &next_out, nullptr);
    sink({piece.data(), next_out});
  }
  return result == BROTLI_DECODER_RESULT_SUCCESS && left == 0;
}

}  // namespace

std::string decompress(std::string_view data, Coding coding, size_t most_bytes, Claim& memory) {
  std::string plain;
  const Sink sink = [&](std::span<const uint8_t> piece) {
    expect_request_within(most_bytes, plain.size() + piece.size());
    memory.add(2.0 * piece.size(), for_request);  // The string doubles as it grows.
    plain.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  };
  const std::span bytes(reinterpret_cast<const uint8_t*>(data.data()), data.size());
  if (!(coding == Coding::brotli ? unbrotli_into : inflate_into)(sink, bytes))
    throw Refusal("the request's body cannot be decompressed");
  return plain;
}

void expect_request_within(size_t most_bytes, size_t bytes) {
  if (bytes > most_bytes)
    throw Refusal("a request may have at most " + std::to_string(most_bytes) + " bytes", Status::too_large);
}

}  // namespace kiln::server

#include "kiln/server/grpc/protobuf_messages.h"
#include "kiln/server/net/decompress.h"
#include "server_target.h"
#include "target.h"

void read_input(std::string_view input) {
  using namespace kiln::server;
  for (const Method method : {Method::infer, Method::index, Method::load})
    read_or_refuse([&](MemoryLimit&) { read_question(method, input); });
  read_or_refuse([&](MemoryLimit& memory) {
    write_infer_response({.is_in_stream = true}, echo_of(read_infer_request(input, memory), memory));
  });
  for (const Coding coding : {Coding::zlib_or_gzip, Coding::brotli})
    read_or_refuse([&](MemoryLimit& memory) {
      Claim claim(memory);
      decompress(input, coding, 1 << 20, claim);
    });
}

#include "kiln/server/http/rest_messages.h"
#include "kiln/server/http/routes.h"
#include "server_target.h"
#include "target.h"

namespace {

std::string_view take_part(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find('\x1e'));
  input.remove_prefix(std::min(part.size() + 1, input.size()));
  return part;
}

}  // namespace

void read_input(std::string_view input) {
  using namespace kiln::server;
  route_of(take_part(input));
  const std::string_view text = take_part(input);
  read_or_refuse([&](MemoryLimit& memory) {
    write_inference({{"model_name", "m"}}, echo_of(read_inference(text, input, memory), memory));
  });
  read_or_refuse([&](MemoryLimit& memory) { echo_of(read_generation(text, memory), memory); });
  read_or_refuse([&](MemoryLimit& memory) { read_repository_parameters(text, memory); });
}

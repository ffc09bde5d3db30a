#include <fmt/format.h>
#include <protozero/pbf_reader.hpp>

#include <algorithm>
#include <utility>

#include "kiln/server/grpc/protobuf_messages.h"

namespace kiln::server {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

constexpr size_t most_parameters = 256, longest_string = 1 << 16;

constexpr uint32_t bytes_field(uint32_t number) {
  return protozero::tag_and_type(number, pbf_wire_type::length_delimited);
}
constexpr uint32_t varint_field(uint32_t number) {
  return protozero::tag_and_type(number, pbf_wire_type::varint);
}

template <class Read>
auto reading(const Read& read) try {
  return read();
} catch (const protozero::exception& error) {
  throw Refusal(std::string("the request is not a valid protocol buffer: ") + error.what());
}

/// Calls `visit` with each length-delimited field of this number.
template <class Visit>
void for_each(std::string_view message, uint32_t number, const Visit& visit) {
  for (pbf_reader reader(message.data(), message.size());
       reader.next(number, pbf_wire_type::length_delimited);) {
    const protozero::data_view view = reader.get_view();
    visit(std::string_view(view.data(), view.size()));
  }
}

/// As protocol buffers have it, the last one counts.
std::string_view field_of(std::string_view message, uint32_t number) {
  std::string_view last;
  for_each(message, number, [&](std::string_view each) { last = each; });
  return last;
}

/// Answers repeat it, and their readers refuse what is not UTF-8.
std::string checked_text(std::string text) {
  if (text.size() > longest_string)
    throw Refusal(fmt::format("a string may have at most {} bytes", longest_string));
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; }) && as_utf8(text) != text)
    throw Refusal("a string of the request is not UTF-8");
  return text;
}

std::string text_of(std::string_view message, uint32_t number) {
  return checked_text(std::string(field_of(message, number)));
}

/// Calls `visit` with each number of a repeated field, packed or not.
template <class Number, class Visit>
void for_each_number(std::string_view message, uint32_t number, const Visit& visit) {
  constexpr bool is_float = std::is_same_v<Number, float>, is_double = std::is_same_v<Number, double>;
  constexpr pbf_wire_type alone = is_float    ? pbf_wire_type::fixed32
                                  : is_double ? pbf_wire_type::fixed64
                                              : pbf_wire_type::varint;
  for (pbf_reader reader(message.data(), message.size()); reader.next(number);) {
    const bool is_packed = reader.wire_type() == pbf_wire_type::length_delimited;
    const auto visit_all = [&](const auto& numbers) {
      for (const auto each : numbers) visit(static_cast<Number>(each));
    };
    if (!is_packed && reader.wire_type() != alone)
      reader.skip();
    else if constexpr (is_float)
      is_packed ? visit_all(reader.get_packed_float()) : visit(reader.get_float());
    else if constexpr (is_double)
      is_packed ? visit_all(reader.get_packed_double()) : visit(reader.get_double());
    else
      is_packed ? visit_all(reader.get_packed_uint64()) : visit(static_cast<Number>(reader.get_uint64()));
  }
}

json read_value(std::string_view parameter) {
  json value;
  for (pbf_reader reader(parameter.data(), parameter.size()); reader.next();) switch (reader.tag_and_type()) {
      case varint_field(1): value = reader.get_uint64() != 0; break;
      case varint_field(2): {
        const int64_t number = reader.get_int64();
        value = number < 0 ? json(number) : json(static_cast<uint64_t>(number));
        break;
      }
      case bytes_field(3): value = checked_text(reader.get_string()); break;
      case protozero::tag_and_type(4, pbf_wire_type::fixed64): value = reader.get_double(); break;
      case varint_field(5): value = reader.get_uint64(); break;
      default: reader.skip();
    }
  return value;
}

json read_parameters(std::string_view message, uint32_t number) {
  json parameters = json::object();
  for_each(message, number, [&](std::string_view entry) {
    if (parameters.size() == most_parameters)
      throw Refusal(fmt::format("a request may have at most {} parameters", most_parameters));
    parameters[text_of(entry, 1)] = read_value(field_of(entry, 2));
  });
  return parameters;
}

/// The field of InferTensorContents that holds such elements.
template <class T>
constexpr uint32_t contents_field() {
  if constexpr (std::is_same_v<T, bool>) return 1;
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? 6 : 7;
  return (std::is_signed_v<T> ? 2 : 4) + (sizeof(T) == 8);
}

void read_contents(std::string_view contents, Tensor& tensor, Claim& memory) {
  with_element_type(tensor.dtype, [&]<class T>(T) {
    const size_t room = std::min<uint64_t>(tensor.element_count(), contents.size());
    memory.add(room * sizeof(T), for_request);
    tensor.data.reserve(room * sizeof(T));
    using Number = std::conditional_t<std::is_floating_point_v<T>, T,
                                      std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;
    size_t count = 0;
    for_each_number<Number>(contents, contents_field<T>(), [&](Number number) {
      if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>)
        if (!std::in_range<T>(number))
          throw Refusal(fmt::format("expected a value of {}, got {}", datatype_of(tensor.dtype), number));
      if (count++ < room) append_element(tensor.data, static_cast<T>(number));
    });
    tensor.expect_elements(count);
  });
}

/// `raw` is null if the tensor's elements are in its own contents.
Tensor read_input(std::string_view given, const std::string_view* raw, Claim& memory) {
  const std::string name = text_of(given, 1);
  try {
    Tensor tensor{name, dtype_named(field_of(given, 2))};
    for_each_number<int64_t>(given, 3, [&](int64_t size) {
      if (tensor.shape.size() <= most_axes) tensor.shape.push_back(size);
    });
    Parameters::expect_supported(read_parameters(given, 4));
    const std::string_view contents = field_of(given, 5);
    if (raw && !contents.empty()) throw Refusal("it has contents, and the request has raw contents too");
    if (raw) {
      memory.add(raw->size(), for_request);
      tensor.assign(*raw);
    } else {
      read_contents(contents, tensor, memory);
    }
    return tensor;
  } catch (const Refusal& refusal) {
    throw refusal.of_input(name);
  }
}

std::vector<std::string_view> tensors_in(std::string_view message, uint32_t number) {
  std::vector<std::string_view> tensors;
  for_each(message, number, [&](std::string_view each) {
    if (tensors.size() == most_tensors)
      throw Refusal(fmt::format("a request may have at most {} inputs or outputs", most_tensors));
    tensors.push_back(each);
  });
  return tensors;
}

}  // namespace

Question read_question(Method method, std::string_view message) {
  return reading([&]() -> Question {
    if (method != Method::index && method != Method::load && method != Method::unload)
      return {text_of(message, 1), text_of(message, 2), text_of(message, 3)};
    if (!field_of(message, 1).empty()) throw Refusal("the server has one repository, so leave out its name");
    if (method != Method::index)
      return {.model = text_of(message, 2), .parameters = Parameters(read_parameters(message, 3))};
    bool only_ready = false;
    for_each_number<uint64_t>(message, 2, [&](uint64_t flag) { only_ready = flag != 0; });
    return {.parameters = Parameters(json{{"ready", only_ready}})};
  });
}

Request read_infer_request(std::string_view message, MemoryLimit& memory) {
  return reading([&] {
    Request request(memory);
    request.id = text_of(message, 3);
    // For the names and the parameters, which the request keeps while it waits.
    size_t text_bytes = message.size();
    for_each(message, 7, [&](std::string_view raw) { text_bytes -= raw.size(); });
    request.memory.add(text_bytes, for_request);
    json parameters = read_parameters(message, 4);
    // It asks for an answer that is marked as the last, which each request of a stream gets anyway.
    parameters.erase("triton_enable_empty_final_response");
    request.parameters = Parameters(std::move(parameters));

    const std::vector<std::string_view> inputs = tensors_in(message, 5), raw = tensors_in(message, 7);
    if (!raw.empty() && raw.size() != inputs.size())
      throw Refusal(
          fmt::format("the request has {} inputs, but raw contents for {}", inputs.size(), raw.size()));
    for (size_t i = 0; i < inputs.size(); ++i)
      request.inputs.push_back(read_input(inputs[i], raw.empty() ? nullptr : &raw[i], request.memory));
    for (const std::string_view output : tensors_in(message, 6)) {
      Parameters::expect_supported(read_parameters(output, 2));
      request.outputs.push_back({text_of(output, 1), Form::bytes});
    }
    return request;
  });
}

}  // namespace kiln::server

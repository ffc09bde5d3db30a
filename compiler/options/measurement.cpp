#include "kiln/compiler/options/measurement.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "kiln/passes/formats/channels.h"

namespace kiln {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement::Product, name, format, error, before, after)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, bound, errors, samples, held_out, speed, has_faster_formats,
                                   untested, products, fingerprint)

namespace {

Ints integers_within(const json& list, Bounds allowed) {
  const auto fits = [&](const json& item) {
    return item.is_number_integer() && item >= allowed.min && item <= allowed.max;
  };
  if (!list.is_array() || !std::ranges::all_of(list, fits))
    fail("expected whole numbers from {} to {}", allowed.min, allowed.max);
  return list;
}

Channels read_channels(const json& object) {
  Channels channels{
      integers_within(object.at("scales"), {-Channels::largest_log_scale, Channels::largest_log_scale}),
      integers_within(object.at("centres"), {-Channels::largest_centre, Channels::largest_centre})};
  if (channels.centres.size() != channels.log_scales.size()) fail("expected as many centres as scales");
  if (object.contains("zero"))
    channels.zero = integers_within(json::array({object["zero"]}), {0, UINT8_MAX})[0];
  return channels;
}

Option record_option(std::string name, const std::function<void(const json&)>& read,
                     const std::function<json()>& write) {
  const auto set = [read](const std::string& text) {
    try {
      read(json::parse(text));
    } catch (const json::exception& error) {
      const std::string_view message = error.what();
      fail("this is not what a calibration wrote: {}", message.substr(message.find("] ") + 2));
    }
  };
  return {.name = std::move(name), .kind = Option::Kind::record, .set = set, .get = [write] {
            return write().dump(-1, ' ', false, json::error_handler_t::replace);
          }};
}

}  // namespace

Option measured_option(std::optional<Measurement>& measured) {
  return record_option(
      "measured", [&measured](const json& object) { measured = object.get<Measurement>(); },
      [&measured] { return measured ? json(*measured) : json(); });
}

Option channels_option(std::map<std::string, Channels>& channels) {
  const auto read = [&channels](const json& object) {
    for (const auto& [name, of_product] : object.get<json::object_t>())
      channels[name] = read_channels(of_product);
  };
  const auto write = [&channels] {
    json object;
    for (const auto& [name, of_product] : channels) {
      object[name] = {{"scales", of_product.log_scales}, {"centres", of_product.centres}};
      if (of_product.zero) object[name]["zero"] = *of_product.zero;
    }
    return object;
  };
  return record_option("channels", read, write);
}

}  // namespace kiln

#include "kiln/runtime/load/image_choice.h"

#include <cstdlib>

#include "kiln/exec_format/fields.h"
#include "kiln/os/cpu_features.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {
namespace {

using exec_format::text_of;

/// Something that the image needs and this CPU lacks.
std::optional<std::string_view> unmet_need(const fb::Image& image) {
  if (text_of(image.architecture()) != host_architecture) return text_of(image.architecture());
  for (const flatbuffers::String* feature : *image.features())
    if (!host_has_feature(text_of(feature))) return text_of(feature);
  return std::nullopt;
}

std::string describe(const fb::Image* image) {
  const std::optional<std::string_view> need = unmet_need(*image);
  return need ? concat({text_of(image->target()), " (needs ", *need, ")"}) : image->target()->str();
}

}  // namespace

uint32_t choose_image(const exec_format::Reader& file, std::string_view target) {
  const char* from_environment = target.empty() ? std::getenv("KILN_TARGET") : nullptr;
  if (from_environment) target = from_environment;
  if (target == "host") target = {};

  const auto& images = *file.description().images();
  for (uint32_t i = 0; i < images.size(); ++i)
    if ((target.empty() || text_of(images[i]->target()) == target) && !unmet_need(*images[i])) return i;

  const std::string wanted =
      target.empty() ? "" : concat({" for ", from_environment ? "KILN_TARGET=" : "", target});
  throw Failure(KILN_UNSUPPORTED_CPU,
                {file.name(), ": no code", wanted, " that this CPU can run; the file has ",
                 comma_separated(images, describe)});
}

}  // namespace kiln::loader

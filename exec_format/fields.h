// The FlatBuffer's fields as ordinary C++ values.
#pragma once

#include <string_view>

#include "kiln/exec_format/shader_abi.h"
#include "kiln/schema/executable_generated.h"
#include "kiln/support/dtype.h"

namespace kiln::exec_format {

/// A vector that the schema does not require. FlatBuffers leaves an empty one out.
template <class T>
const flatbuffers::Vector<T>& or_empty(const flatbuffers::Vector<T>* vector) {
  alignas(8) static constexpr flatbuffers::uoffset_t zero_length[2] = {};
  return vector ? *vector : *reinterpret_cast<const flatbuffers::Vector<T>*>(zero_length);
}

inline std::string_view text_of(const flatbuffers::String* text) { return {text->c_str(), text->size()}; }

inline DType dtype_of(fb::ElementType type) { return static_cast<DType>(type); }

inline bool is_for_gpu(const fb::Image& image) { return text_of(image.architecture()) == gpu_architecture; }
/// A program's images are all for GPUs, or all for CPUs.
inline bool is_for_gpu(const fb::Executable& program) { return is_for_gpu(*program.images()->Get(0)); }
/// Null if the file has none.
inline const fb::Executable* gpu_program_of(const fb::Executable& file) {
  return is_for_gpu(file) ? &file : file.gpu_program();
}

/// -1 if the kernel's code is always in memory.
inline int overlay_of(const fb::Executable& executable, uint32_t kernel) {
  return or_empty(executable.kernel_overlays()).size() == 0 ? -1 : executable.kernel_overlays()->Get(kernel);
}

/// How many of the steps that follow this one are its own.
inline uint32_t governed_steps(const fb::Step& step) {
  switch (step.action_type()) {
    case fb::Action::Repeat: return step.action_as_Repeat()->steps();
    case fb::Action::While: return step.action_as_While()->steps();
    case fb::Action::Branch: return step.action_as_Branch()->steps();
    case fb::Action::Subroutine: return step.action_as_Subroutine()->steps();
    default: return 0;
  }
}

}  // namespace kiln::exec_format

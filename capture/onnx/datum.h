// What the name of a value in an ONNX graph can stand for.
#pragma once

#include <variant>

#include "kiln/capture/onnx/control/sequence.h"

namespace kiln::onnx {

using Strings = std::vector<std::string>;

/// Kiln computes on no strings and has no maps. Their texts and keys are fixed, so they travel beside a
/// tensor.
struct Labels {
  enum class Role : uint8_t {
    elements,  // the tensor holds positions in this list
    keys,      // each row of the tensor is a map, with these as the keys of its columns
  };
  Role role = Role::elements;
  std::variant<Strings, Ints> list;
};

struct Labelled {
  Tensor tensor;
  std::shared_ptr<const Labels> labels;
};

/// An optional input that was left out, or an optional that holds nothing.
struct Absent {};

/// An output that Kiln does not compute, which is an error only if something uses it.
struct Uncomputed {
  std::string complaint;
};

using Datum = std::variant<Absent, Tensor, Sequence, Labelled, Uncomputed>;
using Data = std::vector<Datum>;

/// An error if any of them is something else.
Tensors tensors_in(const Data& data);

/// Strings of this shape.
Labelled labelled(Strings texts, const Ints& shape);

/// How a datum is held in tensors where it enters or leaves a body.
class Form {
 public:
  explicit Form(const Datum& datum, const Sequence::IsLocal& is_local = nullptr);

  /// One that holds the data of both. `what` is for an error.
  Form joined_with(const Form& other, std::string_view what) const;
  bool operator==(const Form&) const = default;

  Tensors parts_of(const Datum& datum) const;
  Datum take_from(std::span<const Tensor>& parts) const;

 private:
  size_t kind_;
  std::optional<Sequence::Layout> layout_;
  std::shared_ptr<const Labels> labels_;
};
using Forms = std::vector<Form>;

Forms forms_of(const Data& data, const Sequence::IsLocal& is_local = nullptr);
Forms joined_forms(const Forms& a, const Forms& b, std::string_view what);
Tensors parts_of(const Data& data, const Forms& forms);
/// Tensors after those that the forms need are data of their own.
Data data_from(const Tensors& parts, const Forms& forms);

}  // namespace kiln::onnx

#pragma once

#include "kiln/ir/op.h"
#include "kiln/ir/text/lexer.h"

namespace kiln::text {

/// Reads what is smaller than a node: names, numbers, dimensions, types and constants.
class FieldParser {
 public:
  explicit FieldParser(Tokens& tokens);

  /// Bounds the symbol from here on.
  void declare(const std::string& symbol, Bounds bounds);

  /// Reads `%name = dim`.
  void define_size();

  std::string name();
  int64_t integer();
  Dim dim(int depth = 0);
  TensorType type();

  void read(bool* flag);
  void read(int64_t* value) { *value = integer(); }
  void read(double* real);
  void read(std::string* text) { *text = name(); }
  void read(DType* dtype);
  void read(Ints* integers);
  void read(Dim* value) { *value = dim(); }
  void read(Shape* shape);
  void read(Choice choice);
  void read(Literal* literal);
  void read(Types* types);
  void read(std::vector<Effect>* effects);

 private:
  /// A line of the data section. Constants that name the same one are the same constant.
  struct Data {
    const Token* base64;
    std::optional<Literal> decoded;
  };

  std::string signed_spelling(std::string_view what);
  Effect effect();
  Dim term(int depth);
  Dim factor(int depth);
  Dim call(int depth);
  Array listed_elements(const TensorType& type);
  Literal data_reference(const TensorType& type);

  Tokens& tokens_;
  std::map<std::string, Dim> symbols_;
  std::map<std::string, Dim> named_sizes_;
  std::map<std::string, Data> data_;
};

}  // namespace kiln::text

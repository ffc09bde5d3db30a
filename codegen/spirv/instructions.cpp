#include "kiln/codegen/spirv/instructions.h"

#include <spirv/unified1/GLSL.std.450.h>

#include "kiln/codegen/spirv/spirv_emitter.h"

namespace kiln::emit {
namespace {

using spirv::Id;

/// SPV_KHR_cooperative_matrix, which is newer than Debian's headers.
namespace matrix {
constexpr auto capability = static_cast<spv::Capability>(6022);
constexpr auto type = static_cast<spv::Op>(4456), load = static_cast<spv::Op>(4457),
               store = static_cast<spv::Op>(4458), multiply_add = static_cast<spv::Op>(4459);
constexpr uint32_t by_rows = 0, by_columns = 1, all_signed = 0xf;
}  // namespace matrix

spirv::Module& module() { return spirv_emitter().module(); }
Expr scalar(DType dtype, Id id) { return spirv_emitter().expr_of({{dtype, id}}); }

/// Reads the first `lanes` numbers of a built-in variable that has three, or its only one.
Expr built_in(spv::BuiltIn which, int lanes = 1) {
  const Id type = module().type(DType::i32, lanes == 1 ? 1 : 3);
  const Id variable = module().built_in(which, type);
  return spirv_emitter().on_entry([&] {
    const Id loaded = module().add(spv::OpLoad, type, {variable});
    if (lanes == 1) return scalar(DType::i32, loaded);
    Exprs numbers;
    for (uint32_t i = 0; i < lanes; ++i)
      numbers.push_back(
          scalar(DType::i32, module().add(spv::OpCompositeExtract, module().type(DType::i32), {loaded, i})));
    return vector_of(numbers);
  });
}

DType element_of(const MatrixShape& shape, Fragment::Use use) {
  return use == Fragment::Use::sums ? shape.sums() : shape.operands;
}

Id element_type(DType dtype) {
  const Id plain = module().type(dtype);
  // Some drivers go by the type's sign, whatever the multiplication says.
  return is_float(dtype) ? plain : module().type(spv::OpTypeInt, {static_cast<uint32_t>(bits_of(dtype)), 1});
}

Id fragment_type(const MatrixShape& shape, Fragment::Use use) {
  module().require(matrix::capability, shape.feature());
  module().require_extension("SPV_KHR_cooperative_matrix");
  const int rows = use == Fragment::Use::second ? shape.depth : shape.rows;
  const int columns = use == Fragment::Use::first ? shape.depth : shape.columns;
  return module().type(
      matrix::type,
      {element_type(element_of(shape, use)), module().constant(spv::ScopeSubgroup), module().constant(rows),
       module().constant(columns), module().constant(static_cast<uint32_t>(use))});
}

}  // namespace

int invocation_count() { return spirv_emitter().invocations(); }

Expr invocation_number() {
  return subgroup_number() * subgroup_size() + built_in(spv::BuiltInSubgroupLocalInvocationId);
}

Expr workgroup_number() {
  const Expr position = built_in(spv::BuiltInWorkgroupId, 2);
  return lane(position, 1) * lane(built_in(spv::BuiltInNumWorkgroups, 2), 0) + lane(position, 0);
}

Expr subgroup_size() {
  return spirv_emitter().specialized(exec_format::SpecializationConstant::subgroup_size);
}

Expr subgroup_number() { return built_in(spv::BuiltInSubgroupId); }

Expr push_constant(size_t offset) {
  constexpr size_t word = sizeof(uint64_t);
  const Id type = module().type(DType::u64),
           block = module().push_constants(sizeof(exec_format::PushConstants) / word);
  const Id pointer = module().pointer_to(spv::StorageClassPushConstant, type);
  const Id member = module().add(spv::OpAccessChain, pointer, {block, module().constant(offset / word)});
  return scalar(DType::u64, module().add(spv::OpLoad, type, {member}));
}

Pointer pushed_address(size_t offset, DType dtype) {
  return spirv_emitter().at_address(push_constant(offset), sizeof(uint64_t), dtype);
}

Expr update_in_table(Expr offset, Atomic op, Expr value) {
  if (!spirv_emitter().gpu().is_for_source_text)
    return (pushed_address(offsetof(exec_format::PushConstants, table), DType::u8) + offset)
        .as(DType::u32)
        .update(op, value);
  const Id pointer = module().pointer_to(spv::StorageClassStorageBuffer, module().type(DType::u32));
  const Id word =
      module().add(spv::OpAccessChain, pointer,
                   {module().bound_words(), module().constant(0), spirv_emitter().id_of(offset >> 2)});
  return spirv_emitter().update(word, op, convert(value, DType::u32));
}

Pointer shared_array(DType dtype, int64_t count, int lanes) {
  return spirv_emitter().shared(dtype, count, lanes);
}

void barrier() {
  const uint32_t semantics = spv::MemorySemanticsAcquireReleaseMask |
                             spv::MemorySemanticsWorkgroupMemoryMask | spv::MemorySemanticsMakeAvailableMask |
                             spv::MemorySemanticsMakeVisibleMask;
  const Id workgroup = module().constant(spv::ScopeWorkgroup);
  module().add_statement(spv::OpControlBarrier, {workgroup, workgroup, module().constant(semantics)});
}

Expr shuffle(Expr words, Expr invocation) {
  module().require(spv::CapabilityGroupNonUniformShuffle);
  const Id source = spirv_emitter().id_of(invocation & (subgroup_size() - 1));
  Exprs results;
  for (int i = 0; i < words.lanes(); ++i)
    results.push_back(
        scalar(DType::u32, module().add(spv::OpGroupNonUniformShuffle, module().type(DType::u32),
                                        {module().constant(spv::ScopeSubgroup),
                                         spirv_emitter().id_of(lane(words, i)), source})));
  return vector_of(results);
}

Expr add_byte_products(Expr sums, Expr unsigned_bytes, Expr signed_bytes) {
  if (spirv_emitter().gpu().is_for_source_text) {
    for (int shift = 0; shift < 32; shift += 8)
      sums = sums + reinterpret(unsigned_bytes >> shift & UINT8_MAX, DType::i32) *
                        (reinterpret(signed_bytes << (24 - shift), DType::i32) >> 24);
    return sums;
  }
  module().require(spv::CapabilityDotProduct);
  module().require(spv::CapabilityDotProductInput4x8BitPacked);
  module().require_extension("SPV_KHR_integer_dot_product");
  Exprs products;
  for (int i = 0; i < sums.lanes(); ++i)
    products.push_back(scalar(DType::i32, module().add(spv::OpSUDot, module().type(DType::i32),
                                                       {spirv_emitter().id_of(lane(signed_bytes, i)),
                                                        spirv_emitter().id_of(lane(unsigned_bytes, i)),
                                                        spv::PackedVectorFormatPackedVectorFormat4x8Bit})));
  return sums + vector_of(products);
}

Expr pack_halves(Expr numbers) {
  Exprs words;
  for (int i = 0; i < numbers.lanes(); i += 2) {
    const Id pair =
        module().add(spv::OpCompositeConstruct, module().type(DType::f32, 2),
                     {spirv_emitter().id_of(lane(numbers, i)), spirv_emitter().id_of(lane(numbers, i + 1))});
    words.push_back(
        scalar(DType::u32, module().add_glsl(GLSLstd450PackHalf2x16, module().type(DType::u32), {pair})));
  }
  return vector_of(words);
}

Fragment Fragment::load(const MatrixShape& shape, Use use, Pointer words, int stride, bool is_by_columns) {
  const Id type = fragment_type(shape, use);
  return Fragment(module().add(matrix::load, type,
                               {spirv_emitter().element_at(words),
                                module().constant(is_by_columns ? matrix::by_columns : matrix::by_rows),
                                module().constant(stride), spv::MemoryAccessNonPrivatePointerMask}));
}

Fragment Fragment::filled(const MatrixShape& shape, Use use, int number) {
  const DType dtype = element_of(shape, use);
  if (is_float(dtype) && number != 0)
    throw std::logic_error("only a fragment of integers is filled with a number");
  const Id element = module().constant(spv::OpConstant, element_type(dtype), {static_cast<uint32_t>(number)});
  return Fragment(module().constant(spv::OpConstantComposite, fragment_type(shape, use), {element}));
}

FragmentSums::FragmentSums(const MatrixShape& shape)
    : shape_(shape),
      type_(fragment_type(shape, Fragment::Use::sums)),
      variable_(module().variable(spv::StorageClassFunction, type_)) {
  module().add_statement(spv::OpStore, {variable_, Fragment::filled(shape, Fragment::Use::sums, 0).id_});
}

uint32_t FragmentSums::get() const { return module().add(spv::OpLoad, type_, {variable_}); }

void FragmentSums::add_product(Fragment first, Fragment second) const {
  spirv::Words operands{first.id_, second.id_, get()};
  if (is_integer(shape_.operands)) operands.push_back(matrix::all_signed);
  module().add_statement(spv::OpStore, {variable_, module().add(matrix::multiply_add, type_, operands)});
}

void FragmentSums::add(const FragmentSums& other) const {
  const Id sum =
      module().add(is_float(shape_.sums()) ? spv::OpFAdd : spv::OpIAdd, type_, {get(), other.get()});
  module().add_statement(spv::OpStore, {variable_, sum});
}

void FragmentSums::store(Pointer to) const {
  module().add_statement(matrix::store,
                         {spirv_emitter().element_at(to), get(), module().constant(matrix::by_rows),
                          module().constant(shape_.columns), spv::MemoryAccessNonPrivatePointerMask});
}

}  // namespace kiln::emit

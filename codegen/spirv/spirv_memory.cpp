#include <bit>

#include "kiln/codegen/spirv/spirv_emitter.h"

namespace kiln::emit {
namespace {

using spirv::Id;
using spirv::Scalar;
using spirv::Scalars;
using spirv::Words;

constexpr spv::StorageClass device_memory = spv::StorageClassPhysicalStorageBuffer;

/// The most that one instruction moves, and the most numbers that SPIR-V lets a vector have.
constexpr int64_t widest_access = 16;
constexpr int most_lanes = 4;

/// Every block format has an even size.
DType piece_type(DType dtype) { return is_block(dtype) ? DType::u16 : dtype; }
int64_t piece_count(DType dtype, int lanes) { return lanes * size_of(dtype) / size_of(piece_type(dtype)); }

Scalar index(int64_t value) { return spirv::Arithmetic::constant(value, DType::i32); }

}  // namespace

Handle SpirvEmitter::new_variable(DType dtype, int lanes) {
  Scalars& slots = values_.emplace_back();
  for (int64_t i = 0; i < piece_count(dtype, lanes); ++i)
    slots.push_back(
        {piece_type(dtype), module_.variable(spv::StorageClassFunction, module_.type(piece_type(dtype)))});
  return &slots;
}

Expr SpirvEmitter::read(Handle variable, DType dtype, int /*lanes*/) {
  Scalars values;
  for (const Scalar& slot : *static_cast<Scalars*>(variable))
    values.push_back(arithmetic_.apply(spv::OpLoad, slot.dtype, {slot}));
  return expr_of(std::move(values), dtype);
}

void SpirvEmitter::write(Handle variable, Expr value) {
  for (size_t i = 0; const Scalar& slot : *static_cast<Scalars*>(variable))
    module_.add_statement(spv::OpStore, {slot.id, arithmetic_.id_of(scalars_of(value)[i++])});
}

Pointer SpirvEmitter::at_address(Expr address, int alignment, DType dtype) {
  Scalar base = scalars_of(address).front();
  base.low_zeros = std::countr_zero<unsigned>(alignment);
  return pointer_of({device_memory, base}, dtype);
}

Pointer SpirvEmitter::array(spv::StorageClass storage, DType dtype, int64_t count, int lanes, Id initial) {
  const Id type = module_.array_of(module_.type(dtype, lanes), count / lanes);
  return pointer_of({storage, {dtype, module_.variable(storage, type, initial)}, lanes}, dtype);
}

Pointer SpirvEmitter::shared(DType dtype, int64_t count, int lanes) {
  shared_bytes_ += count * size_of(dtype);
  return array(spv::StorageClassWorkgroup, dtype, count, lanes);
}

Pointer SpirvEmitter::on_stack(DType dtype, int64_t count) {
  // A block is put together from single bytes.
  if (is_block(dtype)) return on_stack(DType::u8, count * size_of(dtype)).as(dtype);
  return array(spv::StorageClassFunction, dtype, count, 1);
}

Pointer SpirvEmitter::table(const std::vector<double>& values, DType dtype, int64_t count) {
  Words entries;
  for (int64_t i = 0; i < count; ++i) {
    const double value = i < std::ssize(values) ? values[i] : 0;
    entries.push_back(
        id_of(is_float(dtype) ? emit::convert(value, dtype) : integer(static_cast<int64_t>(value), dtype)));
  }
  const Id contents =
      module_.constant(spv::OpConstantComposite, module_.array_of(module_.type(dtype), count), entries);
  return array(spv::StorageClassPrivate, dtype, count, 1, contents);
}

Pointer SpirvEmitter::advance(Pointer start, Expr elements) {
  Address address = address_of(start);
  const Expr bytes = emit::convert(elements, DType::i32) * size_of(start.dtype());
  address.offset = arithmetic_.binary(Binary::add, address.offset, scalars_of(bytes).front());
  return pointer_of(address, start.dtype());
}

Pointer SpirvEmitter::select(Expr condition, Pointer if_true, Pointer if_false) {
  Address address = address_of(if_true);
  const Address& other = address_of(if_false);
  if (address.base.id != other.base.id) throw std::logic_error("a shader chooses between two buffers");
  address.offset = arithmetic_.select(scalars_of(condition).front(), address.offset, other.offset);
  return pointer_of(address, if_true.dtype());
}

/// Device memory moves in the widest accesses that the address is known to be aligned for.
SpirvEmitter::Accesses SpirvEmitter::accesses_for(Pointer pointer, int lanes) {
  const Address& address = address_of(pointer);
  const int64_t bytes = lanes * size_of(pointer.dtype());
  if (address.storage != device_memory)
    return {address.base.dtype, address.lanes, bytes / (address.lanes * size_of(address.base.dtype))};
  DType dtype = piece_type(pointer.dtype());
  const int zeros =
      std::min({address.base.low_zeros, address.offset.low_zeros, std::countr_zero<uint64_t>(bytes)});
  const int64_t width = std::clamp(int64_t{1} << zeros, size_of(dtype), widest_access);
  if (size_of(dtype) < size_of(DType::u32) && width > size_of(dtype))
    dtype = width == size_of(DType::u16) ? DType::u16 : DType::u32;
  return {dtype, std::min(static_cast<int>(width / size_of(dtype)), most_lanes), bytes / width};
}

Id SpirvEmitter::element_at(Pointer pointer, int64_t number) {
  const Address& address = address_of(pointer);
  const Scalar first = arithmetic_.binary(Binary::divide_index, address.offset,
                                          index(address.lanes * size_of(address.base.dtype)));
  const Id element = arithmetic_.id_of(arithmetic_.binary(Binary::add, first, index(number)));
  const Id type = module_.pointer_to(address.storage, module_.type(address.base.dtype, address.lanes));
  return module_.add(spv::OpAccessChain, type, {address.base.id, element});
}

Id SpirvEmitter::access_at(Pointer pointer, const Accesses& accesses, int64_t number) {
  const Address& address = address_of(pointer);
  if (address.storage != device_memory) return element_at(pointer, number);
  const int64_t size = size_of(accesses.dtype);
  if (size == 1) module_.require(spv::CapabilityStorageBuffer8BitAccess, "storageBuffer8BitAccess");
  if (size == 2) module_.require(spv::CapabilityStorageBuffer16BitAccess, "storageBuffer16BitAccess");
  const Scalar offset =
      arithmetic_.binary(Binary::add, address.offset, index(number * accesses.lanes * size));
  const Scalar distance = arithmetic_.convert(arithmetic_.convert(offset, DType::u32), DType::u64);
  const Id sum = arithmetic_.id_of(arithmetic_.binary(Binary::add, address.base, distance));
  const Id type = module_.type(accesses.dtype, accesses.lanes);
  const Id block =
      module_.add(spv::OpConvertUToPtr, module_.pointer_to(device_memory, module_.block_of(type)), {sum});
  return module_.add(spv::OpAccessChain, module_.pointer_to(device_memory, type),
                     {block, module_.constant(0)});
}

Words SpirvEmitter::operands_of_access(Pointer pointer, const Accesses& accesses) {
  switch (address_of(pointer).storage) {
    case device_memory:
      return {spv::MemoryAccessAlignedMask, static_cast<uint32_t>(accesses.lanes * size_of(accesses.dtype))};
    case spv::StorageClassWorkgroup: return {spv::MemoryAccessNonPrivatePointerMask};
    default: return {};
  }
}

Expr SpirvEmitter::load(Pointer from, const Lanes& lanes, bool /*keeps_order*/) {
  if (lanes.active) return gather(from, lane_numbers(lanes.count, DType::i32), lanes);
  const Accesses accesses = accesses_for(from, lanes.count);
  const Id scalar = module_.type(accesses.dtype), vector = module_.type(accesses.dtype, accesses.lanes);
  Scalars pieces;
  for (int64_t i = 0; i < accesses.count; ++i) {
    const Id loaded = module_.add(spv::OpLoad, vector,
                                  joined({access_at(from, accesses, i)}, operands_of_access(from, accesses)));
    for (uint32_t lane = 0; lane < accesses.lanes; ++lane)
      pieces.push_back({accesses.dtype, accesses.lanes == 1
                                            ? loaded
                                            : module_.add(spv::OpCompositeExtract, scalar, {loaded, lane})});
  }
  return expr_of(arithmetic_.regroup(pieces, piece_type(from.dtype())), from.dtype());
}

void SpirvEmitter::store(Pointer to, Expr value, const Lanes& lanes) {
  if (lanes.active) return scatter(to, lane_numbers(lanes.count, DType::i32), value, lanes);
  const Accesses accesses = accesses_for(to, lanes.count);
  const Scalars pieces = arithmetic_.regroup(scalars_of(value), accesses.dtype);
  for (int64_t i = 0; i < accesses.count; ++i) {
    Words ids;
    for (int lane = 0; lane < accesses.lanes; ++lane)
      ids.push_back(arithmetic_.id_of(pieces[i * accesses.lanes + lane]));
    const Id stored = accesses.lanes == 1 ? ids.front()
                                          : module_.add(spv::OpCompositeConstruct,
                                                        module_.type(accesses.dtype, accesses.lanes), ids);
    module_.add_statement(spv::OpStore,
                          joined({access_at(to, accesses, i), stored}, operands_of_access(to, accesses)));
  }
}

Expr SpirvEmitter::gather(Pointer from, Expr offsets, const Lanes& lanes) {
  const Expr mask = lanes.mask();
  Exprs elements;
  for (int i = 0; i < lanes.count; ++i)
    elements.push_back(computed_if(
        lane(mask, i), [&] { return (from + lane(offsets, i)).load(); }, emit::convert(0, from.dtype())));
  return vector_of(elements);
}

void SpirvEmitter::scatter(Pointer to, Expr offsets, Expr value, const Lanes& lanes) {
  const Expr mask = lanes.mask();
  for (int i = 0; i < lanes.count; ++i)
    when(lane(mask, i), [&] { (to + lane(offsets, i)).store(lane(value, i)); });
}

Expr SpirvEmitter::update(Pointer at, Atomic op, Expr value) {
  return update(access_at(at, accesses_for(at, 1), 0), op, value);
}

Expr SpirvEmitter::update(Id pointer, Atomic op, Expr value) {
  const bool has_sign = is_signed_integer(value.dtype());
  const spv::Op opcode = op == Atomic::add   ? spv::OpAtomicIAdd
                         : op == Atomic::min ? (has_sign ? spv::OpAtomicSMin : spv::OpAtomicUMin)
                                             : (has_sign ? spv::OpAtomicSMax : spv::OpAtomicUMax);
  const Words operands{pointer, module_.constant(spv::ScopeQueueFamily),
                       module_.constant(spv::MemorySemanticsMaskNone), id_of(value)};
  return expr_of({{value.dtype(), module_.add(opcode, module_.type(value.dtype()), operands)}});
}

}  // namespace kiln::emit

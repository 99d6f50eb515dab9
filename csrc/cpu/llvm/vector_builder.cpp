#include "csrc/cpu/llvm/vector_builder.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <cmath>
#include <stdexcept>

namespace torchgraft::cpu {
namespace {

using llvm::Value;

int padded(int lanes) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(lanes)));
}

llvm::Type* widen(llvm::Type* element, int lanes) {
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, padded(lanes));
}

}  // namespace

llvm::Type* VectorBuilder::typeOf(DType dtype, int lanes) {
  // Narrow floats are only bits.
  if (isFloat(dtype) && !isNarrow(dtype))
    return widen(byPrecision(dtype, getFloatTy(), getDoubleTy()), lanes);
  return widen(getIntNTy(dtype == DType::Bool ? 1 : 8 * bytesOf(dtype)), lanes);
}

llvm::Type* VectorBuilder::storedTypeOf(DType dtype, int lanes) {
  return dtype == DType::Bool ? widen(getInt8Ty(), lanes) : typeOf(dtype, lanes);
}

llvm::Constant* VectorBuilder::firstLanes(int lanes) {
  std::vector<llvm::Constant*> mask(padded(lanes), getFalse());
  std::fill_n(mask.begin(), lanes, getTrue());
  return lanes == 1 ? mask[0] : llvm::ConstantVector::get(mask);
}

/// Null if all lanes are used.
Value* VectorBuilder::maskOf(const Address& address, int lanes) {
  if (lanes == padded(lanes)) return address.mask;
  return address.mask == nullptr ? firstLanes(lanes) : CreateAnd(address.mask, firstLanes(lanes));
}

Value* VectorBuilder::laneNumbers(DType dtype, int lanes) {
  return CreateStepVector(typeOf(dtype, lanes));
}

Value* VectorBuilder::splat(Value* scalar, int lanes) {
  return CreateVectorSplat(padded(lanes), scalar);
}

Value* VectorBuilder::shuffle(Value* a, Value* b, int lanes, const std::vector<int64_t>& picks) {
  std::vector<int> mask;
  mask.reserve(picks.size());
  for (const int64_t pick : picks)
    mask.push_back(static_cast<int>(pick < lanes ? pick : pick - lanes + padded(lanes)));
  mask.resize(padded(static_cast<int>(picks.size())));
  Value* result = CreateShuffleVector(a, b, mask);
  return picks.size() == 1 ? CreateExtractElement(result, uint64_t{0}) : result;
}

Value* VectorBuilder::any(Value* condition, int lanes) {
  if (lanes == 1) return condition;
  return CreateIsNotNull(CreateBitCast(CreateAnd(condition, firstLanes(lanes)), getIntNTy(padded(lanes))));
}

Value* VectorBuilder::arithmetic(Op op, DType dtype, int lanes, llvm::ArrayRef<Value*> operands) {
  namespace intrinsic = llvm::Intrinsic;
  Value* a = operands.front();
  Value* b = operands.back();
  const bool real = isFloat(dtype);
  const bool boolean = dtype == DType::Bool;
  const auto divisor = [&] {
    return CreateSelect(firstLanes(lanes), b, llvm::ConstantInt::get(b->getType(), 1));
  };
  switch (op) {
    case Op::Add: return real ? CreateFAdd(a, b) : CreateAdd(a, b);
    case Op::Sub: return real ? CreateFSub(a, b) : CreateSub(a, b);
    case Op::Mul: return real ? CreateFMul(a, b) : CreateMul(a, b);
    case Op::Div: return real ? CreateFDiv(a, b) : CreateSDiv(a, divisor());
    case Op::Rem: return CreateSRem(a, divisor());
    case Op::MulAdd: return CreateIntrinsic(intrinsic::fmuladd, {a->getType()}, operands);
    case Op::Neg: return real ? CreateFNeg(a) : CreateNeg(a);
    case Op::Abs:
      return real ? CreateUnaryIntrinsic(intrinsic::fabs, a)
                  : CreateBinaryIntrinsic(intrinsic::abs, a, getFalse());
    case Op::Sqrt: return CreateUnaryIntrinsic(intrinsic::sqrt, a);
    case Op::Floor: return CreateUnaryIntrinsic(intrinsic::floor, a);
    case Op::Ceil: return CreateUnaryIntrinsic(intrinsic::ceil, a);
    case Op::Trunc: return CreateUnaryIntrinsic(intrinsic::trunc, a);
    case Op::Round: return CreateUnaryIntrinsic(intrinsic::nearbyint, a);
    case Op::And: return CreateAnd(a, b);
    case Op::Or: return CreateOr(a, b);
    case Op::Xor: return CreateXor(a, b);
    case Op::ShiftLeft: return CreateShl(a, b);
    case Op::ShiftRight: return CreateAShr(a, b);
    case Op::Less: return real ? CreateFCmpOLT(a, b) : boolean ? CreateICmpULT(a, b) : CreateICmpSLT(a, b);
    case Op::LessEqual:
      return real ? CreateFCmpOLE(a, b) : boolean ? CreateICmpULE(a, b) : CreateICmpSLE(a, b);
    case Op::Equal: return real ? CreateFCmpOEQ(a, b) : CreateICmpEQ(a, b);
    case Op::NotEqual: return real ? CreateFCmpUNE(a, b) : CreateICmpNE(a, b);
    case Op::Select: return CreateSelect(a, operands[1], b);
    default: throw std::logic_error("no instruction for " + std::string(nameOf(op)));
  }
}

Value* VectorBuilder::addDot(Value* left, Value* right, Value* sum, int lanes) {
  namespace intrinsic = llvm::Intrinsic;
  if (sum->getType()->isFPOrFPVectorTy()) return addPairProducts(left, right, sum, lanes);
  const bool takesBytes = right->getType() == sum->getType();
  if (takesBytes && machine_.hasByteProducts) {
    const auto quads = lanes == 16 ? intrinsic::x86_avx512_vpdpbusd_512 : intrinsic::x86_avx512_vpdpbusd_256;
    // Words or bytes, by the version of LLVM.
    llvm::Type* factor = intrinsic::getType(getContext(), quads)->getParamType(1);
    return CreateIntrinsic(quads, {}, {sum, CreateBitCast(left, factor), CreateBitCast(right, factor)});
  }
  llvm::Type* halves = typeOf(DType::Int16, 2 * lanes);
  const auto pairs = lanes == 16  ? intrinsic::x86_avx512_pmaddw_d_512
                     : lanes == 8 ? intrinsic::x86_avx2_pmadd_wd
                                  : intrinsic::x86_sse2_pmadd_wd;
  if (takesBytes) {
    llvm::Type* bytes = typeOf(DType::Int8, 4 * lanes);
    Value* sums =
        CreateIntrinsic(lanes == 16 ? intrinsic::x86_avx512_pmaddubs_w_512 : intrinsic::x86_avx2_pmadd_ub_sw,
                        {}, {CreateBitCast(left, bytes), CreateBitCast(right, bytes)});
    return CreateAdd(sum, CreateIntrinsic(pairs, {}, {sums, llvm::ConstantInt::get(halves, 1)}));
  }
  Value* weights = CreateSExt(CreateBitCast(right, typeOf(DType::Int8, 2 * lanes)), halves);
  return CreateAdd(sum, CreateIntrinsic(pairs, {}, {CreateBitCast(left, halves), weights}));
}

Value* VectorBuilder::addPairProducts(Value* left, Value* right, Value* sum, int lanes) {
  namespace intrinsic = llvm::Intrinsic;
  const int whole = std::max(padded(lanes), 4);
  const auto dot = whole == 16  ? intrinsic::x86_avx512bf16_dpbf16ps_512
                   : whole == 8 ? intrinsic::x86_avx512bf16_dpbf16ps_256
                                : intrinsic::x86_avx512bf16_dpbf16ps_128;
  const auto filled = [&](Value* x) {
    return lanes == 1 ? splat(x, whole) : lanes == 2 ? shuffle(x, x, lanes, {0, 1, 2, 3}) : x;
  };
  llvm::Type* pairs = intrinsic::getType(getContext(), dot)->getParamType(1);
  Value* result = CreateIntrinsic(
      dot, {}, {filled(sum), CreateBitCast(filled(left), pairs), CreateBitCast(filled(right), pairs)});
  if (lanes > 2) return result;
  return shuffle(result, result, whole, lanes == 1 ? std::vector<int64_t>{0} : std::vector<int64_t>{0, 1});
}

Value* VectorBuilder::widenFloats(Value* bits, DType from, int lanes) {
  llvm::Type* type = typeOf(DType::Float32, lanes);
  if (from == DType::Float16) return CreateFPExt(CreateBitCast(bits, widen(getHalfTy(), lanes)), type);
  return CreateBitCast(CreateShl(CreateZExt(bits, typeOf(DType::Int32, lanes)), 16), type);
}

/// To nearest, and ties to even.
Value* VectorBuilder::narrowFloats(Value* value, DType to, int lanes) {
  llvm::Type* type = typeOf(to, lanes);
  if (to == DType::Float16) return CreateBitCast(CreateFPTrunc(value, widen(getHalfTy(), lanes)), type);
  llvm::Type* words = typeOf(DType::Int32, lanes);
  Value* bits = CreateBitCast(value, words);
  Value* half = CreateAdd(CreateAnd(CreateLShr(bits, 16), 1), llvm::ConstantInt::get(words, 0x7FFF));
  Value* rounded = CreateOr(CreateAdd(bits, half), CreateSExt(CreateFCmpUNO(value, value), words));
  return CreateTrunc(CreateLShr(rounded, 16), type);
}

Value* VectorBuilder::cast(Value* value, DType from, DType to, int lanes) {
  if (isFloat(from) && isNarrow(from)) return widenFloats(value, from, lanes);
  if (isFloat(to) && isNarrow(to)) return narrowFloats(value, to, lanes);
  llvm::Type* type = typeOf(to, lanes);
  if (to == DType::Bool)
    return arithmetic(Op::NotEqual, from, lanes, {value, llvm::Constant::getNullValue(value->getType())});
  if (from == DType::Bool || from == DType::UInt8)
    return isFloat(to) ? CreateUIToFP(value, type) : CreateZExt(value, type);
  if (!isFloat(from)) return isFloat(to) ? CreateSIToFP(value, type) : CreateSExtOrTrunc(value, type);
  if (isFloat(to)) return CreateFPCast(value, type);

  // Out of range, ATen gives whatever the CPU's own conversion does, and LLVM would be free to differ.
#ifdef __x86_64__
  const int bits = 8 * bytesOf(to);
  Value* limit = llvm::ConstantFP::get(value->getType(), std::ldexp(1.0, bits - 1));
  Value* fits = CreateFCmpOLT(CreateUnaryIntrinsic(llvm::Intrinsic::fabs, value), limit);
  return CreateSelect(fits, CreateFPToSI(value, type),
                      llvm::ConstantInt::get(type, llvm::APInt::getSignedMinValue(bits)));
#else
  return CreateIntrinsic(llvm::Intrinsic::fptosi_sat, {type, value->getType()}, {value});
#endif
}

Value* VectorBuilder::elementAt(const Address& address, DType dtype, int lane) {
  Value* start = CreateGEP(storedTypeOf(dtype), address.pointer, address.offset);
  if (address.spread != nullptr)
    start = CreateGEP(storedTypeOf(dtype), start, CreateExtractElement(address.spread, lane));
  return lane == 0 ? start : CreateGEP(storedTypeOf(dtype), start, getInt64(lane * address.stride));
}

Value* VectorBuilder::loadStored(const Address& address, DType dtype, int lanes) {
  llvm::Type* type = storedTypeOf(dtype, lanes);
  const llvm::Align alignment(1);
  Value* zeros = llvm::Constant::getNullValue(type);
  const bool isGather = address.spread != nullptr;

  if (lanes == 1 || (!isGather && address.stride == 1)) {
    Value* start = elementAt(address, dtype, 0);
    Value* mask = maskOf(address, lanes);
    if (mask == nullptr) return CreateAlignedLoad(type, start, alignment);
    return CreateMaskedLoad(type, start, alignment, mask, zeros);
  }
  if (!isGather && address.stride == -1 && lanes == padded(lanes))
    return CreateVectorReverse(CreateAlignedLoad(type, elementAt(address, dtype, lanes - 1), alignment));
  if (!isGather && address.stride > 0 && address.stride <= machine_.maxShuffledStride &&
      lanes == padded(lanes) && dtype != DType::Bool) {
    // Two whole loads that overlap cover the span without reading past its last element.
    const auto half = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(address.stride)) * lanes / 2);
    const int64_t second = (lanes - 1) * address.stride + 1 - half;
    if (second >= 0) {
      const auto part = [&](int64_t first) {
        return loadStored({address.pointer, CreateAdd(address.offset, getInt64(first)), 1}, dtype, half);
      };
      std::vector<int64_t> picks(lanes);
      for (int lane = 0; lane < lanes; ++lane) {
        const int64_t element = lane * address.stride;
        picks[lane] = element < half ? element : half + element - second;
      }
      Value* low = part(0);
      return shuffle(low, part(second), half, picks);
    }
  }
  Value* result = zeros;
  for (int lane = 0; lane < lanes; ++lane) {
    result = CreateInsertElement(
        result, CreateAlignedLoad(storedTypeOf(dtype), elementAt(address, dtype, lane), alignment), lane);
  }
  return result;
}

Value* VectorBuilder::load(const Address& address, DType dtype, int lanes) {
  Value* stored = loadStored(address, dtype, lanes);
  return dtype == DType::Bool ? CreateIsNotNull(stored) : stored;
}

void VectorBuilder::prefetch(const Address& address, DType dtype) {
  Value* const kRead = getInt32(0);
  Value* const kIntoL2 = getInt32(2);
  Value* const kData = getInt32(1);
  CreateIntrinsic(llvm::Intrinsic::prefetch, {getPtrTy()},
                  {elementAt(address, dtype, 0), kRead, kIntoL2, kData});
}

void VectorBuilder::store(const Address& address, Value* value, DType dtype, int lanes) {
  const llvm::Align alignment(1);
  if (dtype == DType::Bool) value = CreateZExt(value, storedTypeOf(dtype, lanes));
  if (lanes > 1 && address.stride != 1) {
    for (int lane = 0; lane < lanes; ++lane) {
      CreateAlignedStore(CreateExtractElement(value, lane), elementAt(address, dtype, lane), alignment);
    }
  } else if (address.mask == nullptr && lanes != padded(lanes) && machine_.isa != Isa::Avx512) {
    // AVX2's masked stores are slow on AMD's cores. Two plain ones overlap instead.
    const int half = padded(lanes) / 2;
    for (const int first : {0, lanes - half})
      CreateAlignedStore(CreateShuffleVector(value, llvm::createSequentialMask(first, half, 0)),
                         elementAt(address, dtype, first), alignment);
  } else if (Value* mask = maskOf(address, lanes)) {
    CreateMaskedStore(value, elementAt(address, dtype, 0), alignment, mask);
  } else {
    CreateAlignedStore(value, elementAt(address, dtype, 0), alignment);
  }
}

}  // namespace torchgraft::cpu

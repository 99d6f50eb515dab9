#pragma once

#include <llvm/IR/IRBuilder.h>

#include "csrc/cpu/machine_model/machine_model.h"

namespace torchgraft::cpu {

/// Emits operations on vectors of any length. One is a scalar, and the rest are padded to a power of two.
/// Padding holds arbitrary values, so whatever can trap or touch memory is masked.
class VectorBuilder : public llvm::IRBuilder<> {
 public:
  VectorBuilder(llvm::LLVMContext& context, const MachineModel& machine)
      : IRBuilder(context), machine_(machine) {}

  llvm::Type* typeOf(DType dtype, int lanes = 1);
  llvm::Value* splat(llvm::Value* scalar, int lanes);
  llvm::Value* shuffle(llvm::Value* a, llvm::Value* b, int lanes, const std::vector<int64_t>& picks);
  llvm::Value* laneNumbers(DType dtype, int lanes);
  llvm::Value* any(llvm::Value* condition, int lanes);

  /// Any operation but a cast or a check. `dtype` is that of the last operand.
  llvm::Value* arithmetic(Op op, DType dtype, int lanes, llvm::ArrayRef<llvm::Value*> operands);
  llvm::Value* cast(llvm::Value* value, DType from, DType to, int lanes);
  llvm::Value* addDot(llvm::Value* left, llvm::Value* right, llvm::Value* sum, int lanes);

  /// Lanes lie `stride` elements apart, from `pointer` + `offset` on.
  struct Address {
    llvm::Value* pointer;
    llvm::Value* offset;
    int64_t stride;
    llvm::Value* spread = nullptr;  ///< A further offset for each lane.
    llvm::Value* mask = nullptr;    ///< Only for adjacent lanes.
  };
  llvm::Value* load(const Address& address, DType dtype, int lanes);
  void store(const Address& address, llvm::Value* value, DType dtype, int lanes);
  void prefetch(const Address& address, DType dtype);

 private:
  llvm::Type* storedTypeOf(DType dtype, int lanes = 1);
  llvm::Value* addPairProducts(llvm::Value* left, llvm::Value* right, llvm::Value* sum, int lanes);
  llvm::Value* widenFloats(llvm::Value* bits, DType from, int lanes);
  llvm::Value* narrowFloats(llvm::Value* value, DType to, int lanes);
  llvm::Constant* firstLanes(int lanes);
  llvm::Value* maskOf(const Address& address, int lanes);
  llvm::Value* elementAt(const Address& address, DType dtype, int lane);
  llvm::Value* loadStored(const Address& address, DType dtype, int lanes);

  const MachineModel& machine_;
};

}  // namespace torchgraft::cpu

#include "csrc/cpu/llvm/translate.h"

#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include "csrc/cpu/llvm/vector_builder.h"

namespace torchgraft::cpu {
namespace {

using llvm::BasicBlock;
using llvm::Value;

VectorBuilder::Address addressOf(llvm::ArrayRef<Value*> operands, int64_t stride) {
  VectorBuilder::Address address{operands[0], operands[1], stride};
  if (operands.size() > 2)
    (operands[2]->getType()->isIntOrIntVectorTy(1) ? address.mask : address.spread) = operands[2];
  return address;
}

class Translator {
 public:
  Translator(const Function& source, const std::string& name, const MachineModel& machine,
             llvm::Module& module)
      : source_(source), values_(source.instructions.size()), b_(module.getContext(), machine) {
    auto* type = llvm::FunctionType::get(
        b_.getInt1Ty(), {b_.getPtrTy(), b_.getPtrTy(), b_.getPtrTy(), b_.getInt64Ty(), b_.getInt64Ty()},
        false);
    function_ = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
    function_->addRetAttr(llvm::Attribute::ZExt);
    function_->addFnAttr(llvm::Attribute::NoUnwind);
    function_->addFnAttr("prefer-vector-width", "512");
  }

  void run() {
    b_.SetInsertPoint(newBlock());
    emitAll(source_.body);
    b_.CreateRet(b_.getTrue());
  }

 private:
  BasicBlock* newBlock() { return BasicBlock::Create(b_.getContext(), "", function_); }
  const Instruction& definition(int id) const { return source_.instructions[id]; }

  void emitAll(llvm::ArrayRef<int> body) {
    for (const int id : body) values_[id] = emit(definition(id));
  }

  /// Emits `body` for when `condition` holds, and continues where the two ways meet.
  void emitIf(Value* condition, bool isRare, llvm::function_ref<void()> body) {
    BasicBlock* taken = newBlock();
    BasicBlock* after = newBlock();
    b_.CreateCondBr(condition, taken, after,
                    isRare ? llvm::MDBuilder(b_.getContext()).createUnlikelyBranchWeights() : nullptr);
    b_.SetInsertPoint(taken);
    body();
    if (b_.GetInsertBlock()->getTerminator() == nullptr) b_.CreateBr(after);
    b_.SetInsertPoint(after);
  }

  Value* emit(const Instruction& instruction) {
    const auto& [code, dtype, lanes, operandIds, immediates, op, body] = instruction;
    llvm::SmallVector<Value*, 3> operands;
    for (const int id : operandIds) operands.push_back(values_[id]);
    switch (code) {
      case Code::Constant:
        return isFloat(dtype) ? llvm::ConstantFP::get(b_.typeOf(dtype), std::bit_cast<double>(immediates[0]))
                              : llvm::ConstantInt::get(b_.typeOf(dtype), immediates[0], dtype != DType::Bool);
      case Code::Lanes: return b_.laneNumbers(dtype, lanes);
      case Code::Size:
        return b_.CreateLoad(b_.getInt64Ty(),
                             b_.CreateConstGEP1_64(b_.getInt64Ty(), function_->getArg(1), immediates[0]));
      case Code::Parameter:
      case Code::Target:
        return b_.CreateLoad(b_.getPtrTy(),
                             b_.CreateConstGEP1_64(b_.getPtrTy(), function_->getArg(0), immediates[0]));
      case Code::Workspace: return b_.CreateConstGEP1_64(b_.getInt8Ty(), function_->getArg(2), immediates[0]);
      case Code::FirstTask: return function_->getArg(3);
      case Code::EndTask: return function_->getArg(4);
      case Code::Elementwise: return emitElementwise(instruction, operands);
      case Code::Dot: return b_.addDot(operands[0], operands[1], operands[2], lanes);
      case Code::Splat: return b_.splat(operands[0], lanes);
      case Code::Shuffle:
        return b_.shuffle(operands[0], operands[1], definition(operandIds[0]).lanes, immediates);
      case Code::Load: return b_.load(addressOf(operands, immediates[0]), dtype, lanes);
      case Code::Store:
        b_.store(addressOf(llvm::ArrayRef(operands).drop_front(), immediates[0]), operands[0], dtype, lanes);
        break;
      case Code::Prefetch: b_.prefetch({operands[0], operands[1], 0}, dtype); break;

      case Code::Loop: emitLoop(instruction); break;
      case Code::Index:
      case Code::Carry: break;  // emitLoop makes these.
      case Code::Result: return operands[0];
      case Code::If: emitIf(operands[0], false, [&] { emitAll(instruction.body); }); break;
    }
    return nullptr;
  }

  Value* emitElementwise(const Instruction& instruction, llvm::ArrayRef<Value*> operands) {
    const DType from = definition(instruction.operands.back()).dtype;
    switch (instruction.op) {
      case Op::Cast: return b_.cast(operands[0], from, instruction.dtype, instruction.lanes);
      case Op::Bitcast: return b_.CreateBitCast(operands[0], b_.typeOf(instruction.dtype, instruction.lanes));
      case Op::LibmSin:
      case Op::LibmCos: return emitLibraryCall(instruction, operands[0], operands[1], operands[2]);
      case Op::Require:
        emitIf(b_.any(b_.CreateNot(operands[0]), instruction.lanes), true,
               [&] { b_.CreateRet(b_.getFalse()); });
        return operands[1];
      default: return b_.arithmetic(instruction.op, from, instruction.lanes, operands);
    }
  }

  void emitLoop(const Instruction& loop) {
    const size_t carried = loop.operands.size() - 2;
    const auto initial = [&](size_t i) {
      return values_[i == 0 ? loop.operands[0] : definition(loop.body[i]).operands[0]];
    };
    Value* end = values_[loop.operands[1]];
    Value* hasRounds = b_.CreateICmpSLT(initial(0), end);
    const bool mayBeEmpty = hasRounds != b_.getTrue();
    BasicBlock* before = b_.GetInsertBlock();
    BasicBlock* head = newBlock();
    BasicBlock* after = newBlock();
    mayBeEmpty ? b_.CreateCondBr(hasRounds, head, after) : b_.CreateBr(head);
    b_.SetInsertPoint(head);
    std::vector<llvm::PHINode*> phis;
    for (size_t i = 0; i <= carried; ++i) {
      values_[loop.body[i]] = phis.emplace_back(b_.CreatePHI(initial(i)->getType(), 2));
      phis.back()->addIncoming(initial(i), before);
    }
    emitAll(llvm::ArrayRef(loop.body).drop_front(phis.size()));

    std::vector<Value*> next{b_.CreateNSWAdd(phis[0], b_.getInt64(loop.immediates[0]))};
    for (size_t i = 1; i <= carried; ++i) next.push_back(values_[loop.operands[i + 1]]);
    BasicBlock* last = b_.GetInsertBlock();
    for (size_t i = 0; i <= carried; ++i) phis[i]->addIncoming(next[i], last);
    b_.CreateCondBr(b_.CreateICmpSLT(next[0], end), head, after);

    after->moveAfter(last);
    b_.SetInsertPoint(after);
    for (size_t i = 1; i <= carried; ++i) {
      llvm::PHINode* result = b_.CreatePHI(next[i]->getType(), 2);
      result->addIncoming(next[i], last);
      if (mayBeEmpty) result->addIncoming(initial(i), before);
      values_[loop.body[i]] = result;
    }
  }

  Value* emitLibraryCall(const Instruction& patch, Value* condition, Value* x, Value* fast) {
    BasicBlock* usual = b_.GetInsertBlock();
    BasicBlock* rare = nullptr;
    Value* patched = nullptr;
    emitIf(b_.any(condition, patch.lanes), true, [&] {
      llvm::IRBuilder<> entry(&function_->getEntryBlock(), function_->getEntryBlock().begin());
      Value* slot = entry.CreateAlloca(x->getType());
      b_.CreateStore(x, slot);
      auto* type = llvm::FunctionType::get(b_.getVoidTy(), {b_.getPtrTy(), b_.getInt64Ty()}, false);
      b_.CreateCall(type, libraryLoop(patch.op, x->getType()->getScalarType(), type),
                    {slot, b_.getInt64(patch.lanes)});
      patched = b_.CreateSelect(condition, b_.CreateLoad(x->getType(), slot), fast);
      rare = b_.GetInsertBlock();
    });
    llvm::PHINode* result = b_.CreatePHI(fast->getType(), 2);
    result->addIncoming(fast, usual);
    result->addIncoming(patched, rare);
    return result;
  }

  /// The module's function that applies the C library's sin or cos to an array, in place.
  llvm::Function* libraryLoop(Op op, llvm::Type* element, llvm::FunctionType* type) {
    llvm::Module& module = *function_->getParent();
    const std::string name = std::string(nameOf(op)) + (element->isFloatTy() ? "_f32" : "_f64");
    if (llvm::Function* known = module.getFunction(name)) return known;
    auto* helper = llvm::Function::Create(type, llvm::Function::InternalLinkage, name, module);
    helper->addFnAttr(llvm::Attribute::NoUnwind);
    llvm::IRBuilder<> b(BasicBlock::Create(b_.getContext(), "", helper));
    BasicBlock* body = BasicBlock::Create(b_.getContext(), "", helper);
    BasicBlock* after = BasicBlock::Create(b_.getContext(), "", helper);
    b.CreateBr(body);
    b.SetInsertPoint(body);
    llvm::PHINode* i = b.CreatePHI(b.getInt64Ty(), 2);
    Value* place = b.CreateGEP(element, helper->getArg(0), i);
    const auto intrinsic = op == Op::LibmSin ? llvm::Intrinsic::sin : llvm::Intrinsic::cos;
    b.CreateStore(b.CreateUnaryIntrinsic(intrinsic, b.CreateLoad(element, place)), place);
    Value* next = b.CreateAdd(i, b.getInt64(1));
    i->addIncoming(b.getInt64(0), &helper->getEntryBlock());
    i->addIncoming(next, body);
    b.CreateCondBr(b.CreateICmpSLT(next, helper->getArg(1)), body, after);
    b.SetInsertPoint(after);
    b.CreateRetVoid();
    return helper;
  }

  const Function& source_;
  std::vector<Value*> values_;
  VectorBuilder b_;
  llvm::Function* function_ = nullptr;
};

}  // namespace

void translate(const Function& function, const std::string& name, const MachineModel& machine,
               llvm::Module& module) {
  Translator(function, name, machine, module).run();
}

}  // namespace torchgraft::cpu

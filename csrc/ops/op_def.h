// All that torchgraft knows about an operator, and the way to say it. docs/extending.md is the guide.
#pragma once

#include <map>

#include "csrc/ops/decomposition.h"
#include "csrc/ops/lowering.h"
#include "csrc/ops/shapes.h"

namespace torchgraft::ops {

using NodeTest = std::function<bool(const torch::jit::Node&)>;

/// What becomes of an operator on bfloat16 or float16.
enum class NarrowFloats : uint8_t {
  LeftToAten,
  Moved,    ///< Its lowering takes them as they are.
  Widened,  ///< It computes in float32, and its results are rounded.
};

/// One overload. Its schema is PyTorch's, and its in-place form shares the definition.
struct OpDef {
  std::string overload;  ///< As in "aten::add.Tensor".

  bool isPointwise = false;
  bool isPredicate = false;     ///< It computes in its operands' dtype, and returns bool.
  bool isCopy = false;          ///< ATen is as fast at a lone one.
  bool returnsOperand = false;  ///< Wherever it is compiled, its result is its first operand itself.
  bool ignoresSelf = false;     ///< Its first operand lends only its type.
  NodeTest hidesAlias = {};  ///< A result may share an operand's memory, though the schema does not say so.

  /// These `Scalar` operands decide a size or a formula, so each value needs a plan. Others may vary freely.
  std::vector<std::string> fixedNumbers = {};
  bool needsStableNumbers = false;  ///< It joins no region where one is a loop counter or an argument.
  bool mayPinSize = false;          ///< Its lowering may need a plan for each value of a size.
  std::optional<size_t> runTimeIndex = {};  ///< An int operand that may vary freely.

  ShapeFunction shape = {};
  bool shapeRunsAten = false;  ///< The shape function runs the operator itself, and so needs all its numbers.

  std::function<Expr(const Decomposition&)> decomposition = {};
  std::function<std::vector<Tensor>(const Lowering&)> lowering = {};
  NarrowFloats narrowFloats = NarrowFloats::LeftToAten;
  /// The lowering where an operand or the result is quantized. See Quantization.
  std::function<std::vector<Tensor>(const Lowering&)> quantizedLowering = {};
  const tensor::ScalarFunction* function =
      nullptr;  ///< What the lowering applies. A test measures its error.

  /// The derivative of a decomposed operator by its first operand, where that of its pieces would be another,
  /// or NaN.
  std::function<Expr(const Decomposition&)> slope = {};
  bool hasNoDerivative = false;  ///< Gradients flow through ATen's own kernel.
  /// For a decomposed operator, whose pieces know nothing of the checks by which ATen raises or picks a
  /// kernel. It makes the plan assume what the example showed of those. The default guards all symbolic
  /// numbers.
  std::function<void(torch::jit::Node&, symbolic::SizeTracker&)> guardChecks = {};
  std::function<bool(const torch::jit::Node&, const cpu::MachineModel&)> isAtenFaster = {};
  std::string limits = {};  ///< For the docs: the cases that are not compiled.
};

/// A write to a view becomes `overwrite(copy, the view of that copy, values)`, where the copy is an
/// `own_copy(base, strides)`.
inline constexpr const char* kOwnCopy = "torchgraft::own_copy";
inline constexpr const char* kOverwrite = "torchgraft::overwrite";

/// What ATen does with a function's subnormal operands and results, on a thread that flushes such numbers.
/// Its math library keeps them, and its plain arithmetic flushes them.
enum class Subnormals : uint8_t { Kept, Flushed };

/// Fills in the definitions of some overloads that have everything in common.
class OpBuilder {
 public:
  explicit OpBuilder(std::vector<OpDef*> definitions) : definitions_(std::move(definitions)) {}

  /// Sets a trait, as in `set(&OpDef::isCopy)`.
  template <class Field, class Value = bool>
  OpBuilder& set(Field OpDef::* field, const Value& value = true) {
    for (OpDef* definition : definitions_) definition->*field = value;
    return *this;
  }

  /// The operands at `iterated` broadcast, and promote to a dtype that `rule` checks or changes.
  OpBuilder& pointwise(DTypeRule rule, Positions iterated = {0});
  /// With a shape function of its own.
  OpBuilder& pointwise(TensorSpec (*function)(const Operands&));
  OpBuilder& predicate(Positions iterated);

  OpBuilder& shape(const ShapeFunction& function) { return set(&OpDef::shape, function); }
  OpBuilder& shape(TensorSpec (*function)(const Operands&));
  /// Where strides or errors depend on which kernel ATen picks: runs the operator once, on zeros. `check` may
  /// refuse the operands first.
  OpBuilder& shapeFromAten(void (*check)(const Operands&) = nullptr);

  /// A target in the pattern language, whose wildcards are the names in the schema.
  OpBuilder& decomposesTo(const char* target);
  OpBuilder& decomposesTo(const std::function<Expr(const Decomposition&)>& function) {
    return set(&OpDef::decomposition, function);
  }

  /// Likewise, for OpDef::slope.
  OpBuilder& hasSlope(const char* slope);
  OpBuilder& hasSlope(const std::function<Expr(const Decomposition&)>& function) {
    return set(&OpDef::slope, function);
  }
  OpBuilder& lowersTo(const std::function<Tensor(const Lowering&)>& function);
  /// Applies the function to the first operands, in the result's dtype. It must outlive the process.
  OpBuilder& lowersTo(const tensor::ScalarFunction& function, Subnormals subnormals = Subnormals::Kept);

  OpBuilder& except(const char* limits) { return set(&OpDef::limits, limits); }

 private:
  std::vector<OpDef*> definitions_;
};

/// Collects definitions: `op("silu").pointwise(floatType).decomposesTo("mul(self, sigmoid(self))")`.
class Definer {
 public:
  /// `overloads` is separated by spaces, and its names are in `aten::` unless they say otherwise. Each names
  /// one overload, so that no `out=` variant or later addition is accepted by accident.
  OpBuilder operator()(const std::string& overloads);

  std::map<std::string, OpDef> definitions;
};

}  // namespace torchgraft::ops

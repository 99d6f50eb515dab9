#include "csrc/ops/op_def.h"

#include <sstream>

#include "csrc/ops/probe.h"

namespace torchgraft::ops {

OpBuilder& OpBuilder::pointwise(DTypeRule rule, Positions iterated) {
  return set(&OpDef::isPointwise).shape([rule, iterated = std::move(iterated)](const Operands& operands) {
    return std::vector{pointwiseShape(operands, rule, iterated)};
  });
}

OpBuilder& OpBuilder::pointwise(TensorSpec (*function)(const Operands&)) {
  return set(&OpDef::isPointwise).shape(function);
}

OpBuilder& OpBuilder::predicate(Positions iterated) {
  return set(&OpDef::isPointwise)
      .set(&OpDef::isPredicate)
      .shape([iterated = std::move(iterated)](const Operands& operands) {
        return std::vector{withDType(pointwiseShape(operands, realType, iterated), at::kBool)};
      });
}

OpBuilder& OpBuilder::shape(TensorSpec (*function)(const Operands&)) {
  return shape([function](const Operands& operands) { return std::vector{function(operands)}; });
}

OpBuilder& OpBuilder::shapeFromAten(void (*check)(const Operands&)) {
  return set(&OpDef::shapeRunsAten).shape([check](const Operands& operands) {
    if (check != nullptr) check(operands);
    return runOnZeros(operands);
  });
}

OpBuilder& OpBuilder::decomposesTo(const char* target) {
  return decomposesTo([target = Expr(Pattern(target))](const Decomposition&) { return target; });
}

OpBuilder& OpBuilder::hasSlope(const char* slope) {
  return hasSlope([slope = Expr(Pattern(slope))](const Decomposition&) { return slope; });
}

OpBuilder& OpBuilder::lowersTo(const std::function<Tensor(const Lowering&)>& function) {
  return set(&OpDef::lowering, [function](const Lowering& in) { return std::vector{function(in)}; });
}

OpBuilder& OpBuilder::lowersTo(const tensor::ScalarFunction& function, Subnormals subnormals) {
  return set(&OpDef::function, &function)
      .lowersTo([&function, isKept = subnormals == Subnormals::Kept](const Lowering& in) {
        std::vector<Tensor> operands;
        for (size_t i = 0; i < function.operandCount(); ++i)
          operands.push_back(isKept ? bailOutIfFlushed(in[i]) : in[i]);
        return isKept ? function(operands) : flushed(function(operands));
      });
}

OpBuilder Definer::operator()(const std::string& overloads) {
  std::vector<OpDef*> chosen;
  std::istringstream words(overloads);
  for (std::string name; words >> name;) {
    if (name.find("::") == std::string::npos) name.insert(0, "aten::");
    chosen.push_back(&definitions.try_emplace(name, OpDef{name}).first->second);
  }
  return OpBuilder(std::move(chosen));
}

}  // namespace torchgraft::ops

#include "passes/symbolic/options.h"

namespace torchgraft::passes {
namespace {

using kernel::Sizes;
namespace aten = c10::aten;

void compareLast(const Sizes& sizes, const Sizes& last, SizeTracker& tracker) {
  for (auto a = last.rbegin(), b = sizes.rbegin(); a != last.rend() && b != sizes.rend(); ++a, ++b) {
    if (*a != 1) tracker.isEqual(*a, *b);
  }
}

}  // namespace

void assumeOptionsAndChecks(torch::jit::Node& node, SizeTracker& tracker) {
  const auto sizesOf = [&](size_t operand) { return tracker.sizesOf(node.input(operand)); };
  const c10::FunctionSchema* schema = node.maybeSchema();
  if (schema != nullptr && schema->argumentIndexWithName("normalized_shape"))
    return compareLast(sizesOf(0), tracker.numbersOf(node.input(1)), tracker);
  tracker.fixOperands(node);
  if (node.kind() == aten::addmm || node.kind() == aten::baddbmm) {
    Sizes product = sizesOf(1);
    product.back() = sizesOf(2).back();
    compareLast(product, sizesOf(0), tracker);
  } else if (node.kind() == aten::scaled_dot_product_attention) {
    const Sizes keys = sizesOf(1);
    compareLast(keys, sizesOf(2), tracker);  // The fused kernel wants values of the keys' sizes.
  } else if (node.kind() == aten::lstm_cell) {
    const auto state = node.input(1)->node()->inputs();
    compareLast(tracker.sizesOf(state.at(0)), tracker.sizesOf(state.at(1)), tracker);
  }
}

}  // namespace torchgraft::passes

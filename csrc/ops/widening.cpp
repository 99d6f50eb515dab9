#include "csrc/ops/widening.h"

#include "csrc/graph/spec.h"

namespace torchgraft::ops {
namespace {

c10::Symbol markKey() {
  static const auto kKey = c10::Symbol::attr("widening");
  return kKey;
}

}  // namespace

void markWidening(torch::jit::Node& conversion) {
  conversion.i_(markKey(), 1);
}

bool standsForBfloat16(const torch::jit::Value* value) {
  const torch::jit::Node& node = *value->node();
  if (node.hasAttribute(markKey())) return graph::specOf(node.input(0)).dtype == at::kBFloat16;
  const c10::FunctionSchema* schema = node.maybeSchema();
  const bool isView = schema != nullptr && schema->returns().size() == 1 && schema->returns()[0].alias_info();
  return isView && standsForBfloat16(node.input(0));
}

}  // namespace torchgraft::ops

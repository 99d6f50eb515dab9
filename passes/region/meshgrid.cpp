#include "passes/region/meshgrid.h"

#include <torchgraft/shape.h>

#include "csrc/graph/spec.h"

namespace torchgraft::passes {

using torch::jit::Value;

std::vector<Value*> expandToGrid(const torch::jit::Node& node, std::vector<Value*> vectors,
                                 symbolic::SizeTracker& tracker) {
  const std::string indexing = node.inputs().size() > 1 ? Operands(node).constant(1).toStringRef() : "ij";
  graph::require(!vectors.empty() && (indexing == "ij" || indexing == "xy"), "the grid is not valid");
  const auto swapAxes = [&] {
    if (indexing == "xy" && vectors.size() > 1) std::swap(vectors[0], vectors[1]);
  };
  swapAxes();
  tensor::Sizes sizes;
  for (Value* vector : vectors) {
    const TensorSpec spec = graph::specOf(vector);
    const TensorSpec first = graph::specOf(vectors.front());
    graph::require(spec.rank() <= 1 && spec.dtype == first.dtype && spec.device == first.device,
                   "the operands are not vectors of one dtype");
    sizes.push_back(product(tracker.sizesOf(vector)));
  }
  torch::jit::Graph& graph = *vectors.front()->owningGraph();
  Value* list = graph.insertConstant(
      c10::fmap(sizes, [&](const tensor::Size& size) { return tracker.exampleOf(size); }));
  tracker.setFormula(list, sizes);
  for (size_t dim = 0; dim < vectors.size(); ++dim) {
    std::vector<int64_t> line(vectors.size(), 1);
    line[dim] = -1;
    vectors[dim] =
        graph.insert(c10::aten::expand, {graph.insert(c10::aten::view, {vectors[dim], line}), list});
  }
  swapAxes();
  return vectors;
}

}  // namespace torchgraft::passes

#include <map>

#include "passes/ops/families.h"
#include "passes/ops/linear.h"

namespace torchgraft::ops {
namespace {

/// One character for each dimension.
using Labels = std::string;

bool has(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

/// The dimensions of an ellipsis are labelled with digits, counted from the right as they broadcast.
Labels spellOut(Labels labels, size_t rank) {
  const size_t dots = labels.find("...");
  if (dots == Labels::npos) return labels;
  const size_t count = rank + 3 - labels.size();
  require(count <= 10, "an ellipsis stands for too many dimensions");
  return labels.replace(dots, 3, Labels("9876543210").substr(10 - count));
}

struct Equation {
  explicit Equation(const Operands& in) {
    std::string source = in.constant(0).toStringRef();
    std::erase(source, ' ');
    const size_t arrow = std::min(source.find("->"), source.size());
    std::map<char, int> counts;
    for (size_t start = 0; const TensorSpec& operand : in.tensors(1)) {
      const size_t end = std::min(source.find(',', start), arrow);
      inputs.push_back(spellOut(source.substr(start, end - start), operand.sizes.size()));
      for (const char label : inputs.back()) ++counts[label];
      start = end + 1;
    }
    if (arrow < source.size()) {
      output = spellOut(source.substr(arrow + 2), graph::specOf(in.node().output()).sizes.size());
      return;
    }
    for (const auto& [label, count] : counts) {
      if (std::isdigit(label) != 0) output.insert(0, 1, label);
      if (std::isdigit(label) == 0 && count == 1) output += label;
    }
  }

  std::vector<Labels> inputs;
  Labels output;
};

/// Those of `labels` that are among `others`.
Labels within(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

/// An operand, or the product of several.
struct Factor {
  /// 1 for a label that it lacks.
  Sizes sizesOf(const Labels& wanted) const {
    return c10::fmap(wanted,
                     [&](char label) { return has(labels, label) ? tensor.sizes()[labels.find(label)] : 1; });
  }

  /// Takes the diagonal where a label repeats. Only dimensions of size 1 may be left out.
  Tensor arranged(const Labels& wanted) const {
    const Sizes sizes = sizesOf(wanted);
    tensor::IndexMap indices(labels.size(), {0, Sizes(wanted.size())});
    for (size_t dim = 0; dim < labels.size(); ++dim) {
      const Size size = tensor.sizes()[dim];
      tensor::requireEqual(size, tensor.sizes()[labels.find(labels[dim])]);
      if (size != 1) indices[dim].strides.at(wanted.find(labels[dim])) = 1;
    }
    return tensor.program->view(tensor, sizes, std::move(indices));
  }

  /// With each label once, and none for a size of 1, which so broadcasts.
  Factor simplified() const {
    Labels kept;
    for (size_t dim = 0; dim < labels.size(); ++dim) {
      if (tensor.sizes()[dim] != 1 && !has(kept, labels[dim])) kept += labels[dim];
    }
    return {arranged(kept), kept};
  }

  Factor summed(const Lowering& in, const Labels& needed) const {
    const auto dims = c10::fmap(without(labels, needed),
                                [&](char label) { return static_cast<int64_t>(labels.find(label)); });
    return Factor{in.reduce(tensor::Reducer::Sum, tensor, dims), labels}.simplified();
  }

  Tensor tensor;
  Labels labels;
};

/// Sums over each label that is not `needed` later.
Factor multiply(const Lowering& in, Factor a, Factor b, const Labels& needed) {
  a = a.summed(in, needed + b.labels);
  b = b.summed(in, needed + a.labels);
  const Labels shared = within(a.labels, b.labels);
  for (const char label : shared) tensor::requireEqual(a.sizesOf({label})[0], b.sizesOf({label})[0]);
  const Labels batch = within(shared, needed);
  const Labels depth = without(shared, needed);
  const Labels rows = without(a.labels, shared);
  const Labels columns = without(b.labels, shared);
  const Labels all = batch + rows + columns;
  if (depth.empty()) return {a.arranged(all) * b.arranged(all), all};

  const auto matrices = [&](const Factor& factor, const Labels& first, const Labels& second) {
    Sizes sizes = factor.sizesOf(batch);
    sizes.insert(sizes.end(), {product(factor.sizesOf(first)), product(factor.sizesOf(second))});
    return in.program().reshape(factor.arranged(batch + first + second), sizes);
  };
  const Tensor left = matrices(a, rows, depth);
  Sizes sizes = a.sizesOf(batch + rows);
  std::ranges::copy(b.sizesOf(columns), std::back_inserter(sizes));
  return {in.program().reshape(multiplyMatrices(in, left, matrices(b, depth, columns)), sizes), all};
}

/// Pairs the factors in ATen's order, since another would meet infinities and overflow elsewhere.
Tensor einsum(const Lowering& in) {
  const Equation equation(in);
  std::vector<Factor> factors;
  for (const torch::jit::Value* operand : in.node().input(1)->node()->inputs()) {
    const Tensor x = in.lowered(operand);
    require(isFloat(x.dtype()) && x.dtype() == in.resultType(), "the operands are not floats of one dtype");
    factors.push_back(Factor{x, equation.inputs[factors.size()]}.simplified());
  }
  const bool hasPath = !in.isNone(2);
  const Dims path = hasPath ? in.constant(2).toIntVector() : Dims();
  for (size_t step = 0; factors.size() > 1; step += 2) {
    const int64_t first = hasPath ? std::min(path.at(step), path.at(step + 1)) : 0;
    const int64_t second = hasPath ? std::max(path.at(step), path.at(step + 1)) : 1;
    Factor a = factors[first];
    Factor b = factors[second];
    for (const int64_t used : {second, first}) factors.erase(factors.begin() + used);
    // The larger factor tends to hold the batch of later products, which is best outermost.
    if (!factors.empty() && product(a.tensor.sizes()) < product(b.tensor.sizes())) std::swap(a, b);
    Labels needed = equation.output;
    for (const Factor& other : factors) needed += other.labels;
    factors.insert(hasPath ? factors.end() : factors.begin(), multiply(in, a, b, needed));
  }
  return factors.front().summed(in, equation.output).arranged(equation.output);
}

Expr tensordot(const Decomposition& in) {
  in.wideFloat();
  std::array<Dims, 2> summed;
  std::array<Dims, 2> kept;
  for (const size_t side : {0, 1}) {
    const int64_t rank = in.tensor(side).rank();
    for (const int64_t dim : in.constant(2 + side).toIntVector())
      summed.at(side).push_back(wrapDim(dim, rank));
    kept.at(side) = c10::filter(range(0, rank),
                                [&](int64_t dim) { return std::ranges::count(summed.at(side), dim) == 0; });
  }
  for (size_t i = 0; i < summed[0].size(); ++i)
    require(in.tensor(0).sizes[summed[0][i]] == in.tensor(1).sizes[summed[1][i]],
            "broadcasting is left to ATen");
  const auto sizesOf = [&](size_t side, const Dims& dims) {
    return c10::fmap(dims, [&](int64_t dim) { return size(in[side], dim); });
  };
  const auto matrix = [&](size_t side, Dims first, const Dims& second) {
    const std::vector sizes{productOf(sizesOf(side, first)), productOf(sizesOf(side, second))};
    first.insert(first.end(), second.begin(), second.end());
    return call("reshape", first.empty() ? in[side] : call("permute", in[side], first), sizes);
  };
  std::vector<Expr> sizes = sizesOf(0, kept[0]);
  std::ranges::copy(sizesOf(1, kept[1]), std::back_inserter(sizes));
  const Expr result = call("matmul", matrix(0, kept[0], summed[0]), matrix(1, summed[1], kept[1]));
  return sizes.empty() ? call("squeeze", result) : call("reshape", result, sizes);
}

/// The operands have to agree in each summed size, and not just in their product.
void guardSummedSizes(torch::jit::Node& node, symbolic::SizeTracker& tracker) {
  tracker.guardOperandValues(node);
  const auto summed = [&](size_t side) {
    const Sizes sizes = tracker.sizesOf(node.input(side));
    return c10::fmap(Operands(node).constant(2 + side).toIntVector(),
                     [&](int64_t dim) { return sizes[wrapDim(dim, std::ssize(sizes))]; });
  };
  tracker.guardEndsWith(summed(0), summed(1));
}

}  // namespace

void defineEinsum(Definer& op) {
  op("einsum").shapeFromAten().lowersTo(einsum).except("integers; a result that is a view of the operand");
  op("tensordot")
      .shapeFromAten()
      .set(&OpDef::guardChecks, &guardSummedSizes)
      .decomposesTo(tensordot)
      .except("sizes that broadcast");
}

}  // namespace torchgraft::ops

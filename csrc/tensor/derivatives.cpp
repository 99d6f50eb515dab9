#include "csrc/tensor/derivatives.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "csrc/tensor/gradient_sum.h"
#include "csrc/tensor/primals.h"
#include "csrc/tensor/scalar_function.h"

namespace torchgraft::tensor {
namespace {

using Kind = Node::Kind;

/// `x` with size 1 along the dimensions in which it only repeats itself.
Tensor withoutRepeats(Tensor x) {
  Sizes sizes = x.sizes();
  IndexMap indices = identityMap(sizes.size());
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (x.strides()[dim] != 0) continue;
    sizes[dim] = 1;
    indices[dim].strides[dim] = 0;
  }
  return x.program->view(x, sizes, std::move(indices));
}

/// The sum of `a * b` over the `summed` dimensions, which are kept with size 1. The others lie in the order
/// of `strides`.
Tensor sumOfProducts(Tensor a, Tensor b, const std::vector<size_t>& summed, const Sizes& strides) {
  if (summed.empty()) return a * b;
  Program& program = *a.program;
  Sizes result = a.sizes();
  Size depth = 1;
  for (const size_t dim : summed) depth *= std::exchange(result[dim], 1);
  const std::vector<size_t> kept = memoryOrder(result, strides);
  std::vector<size_t> order = kept;
  for (size_t dim = 0; dim < result.size(); ++dim) {
    if (result[dim] == 1) order.push_back(dim);
  }
  Sizes all;
  for (const size_t dim : kept) all.push_back(result[dim]);
  all.push_back(depth);
  // Only one dimension of the depth may be symbolic, so they become one.
  const auto factor = [&](Tensor x) {
    x = program.permute(withoutRepeats(x), order);
    Sizes own = x.sizes();
    for (size_t i = kept.size(); i < order.size(); ++i) own[i] = a.sizes()[order[i]];
    x = program.broadcast(x, own);
    own.resize(kept.size());
    own.push_back(depth);
    return program.broadcast(program.reshape(x, own), all);
  };
  const Tensor left = factor(a);
  const Tensor sums = program.contract(left, factor(b), 1);
  IndexMap indices(kept.size(), {0, Sizes(result.size())});
  for (size_t i = 0; i < kept.size(); ++i) indices[i].strides[kept[i]] = 1;
  return program.view(sums, result, std::move(indices));
}

class Differentiator {
 public:
  Differentiator(const Program& forward, Program& backward)
      : nodes_(forward.nodes()),
        notes_(forward.notes().value()),
        program_(backward),
        primals_(forward, backward),
        isActive_(nodes_.size()) {
    for (const Node& node : nodes_) sums_.emplace_back(node.sizes);
  }

  /// Finds the nodes that depend on these.
  void activate(const std::vector<Tensor>& wanted) {
    for (const Tensor argument : wanted) isActive_[argument.id] = true;
    for (int id = 0; id < std::ssize(nodes_); ++id) {
      const Node& node = nodes_[id];
      const auto isActive = [&](int operand) { return operand >= 0 && isActive_[operand]; };
      const auto surrogate = notes_.surrogates.find(id);
      const bool depends = surrogate != notes_.surrogates.end()
                               ? isActive(surrogate->second)
                               : isActive(node.base) || std::ranges::any_of(node.operands, isActive);
      isActive_[id] = depends && (node.hasEffect() || isFloat(node.dtype));
      const size_t changed = node.body ? node.body->program.results().size() : node.isUpdate() ? 1 : 0;
      for (size_t i = 0; depends && i < changed; ++i) {
        const int target = nodes_[node.operands[i]].base;
        isActive_[target] = isFloat(nodes_[target].dtype);
      }
    }
  }

  void add(int id, Tensor gradient) {
    if (takesGradient(id)) sums_[id].add(gradient);
  }

  void run() {
    for (int id = static_cast<int>(nodes_.size()); id-- > 0;) {
      const Node& node = nodes_[id];
      if (node.kind == Kind::Argument) continue;
      const int owner = node.isUpdate() ? nodes_[node.operands[0]].base : id;
      if (const std::optional<Tensor> gradient = sums_[owner].take()) propagate(id, *gradient);
    }
  }

  std::optional<Tensor> gradientOf(int argument) { return sums_[argument].take(); }
  const std::vector<int>& saved() const { return primals_.saved(); }

 private:
  bool takesGradient(int id) const { return isActive_[id] && product(nodes_[id].sizes) != 0; }

  void propagate(int id, Tensor gradient) {
    const Node& node = nodes_[id];
    if (const auto surrogate = notes_.surrogates.find(id); surrogate != notes_.surrogates.end())
      return add(surrogate->second, gradient);
    switch (node.kind) {
      case Kind::Map: return throughMap(id, gradient);
      case Kind::View: return sums_[node.operands[0]].addThrough(node.indices, gradient);
      case Kind::Strided: return throughMemory(node, gradient);
      case Kind::Assembly: return throughAssembly(node, gradient);
      case Kind::Gather: return sums_[node.operands[0]].addAt(selectionOf(id, node.sizes), gradient);
      case Kind::Reduce: return throughReduce(id, gradient);
      case Kind::Scan:
        return add(node.operands[0],
                   program_.flip(program_.scan(program_.flip(gradient, node.dim), node.dim), node.dim));
      case Kind::Product: return throughProduct(node, gradient);
      case Kind::Scatter: return throughScatter(id, gradient);
      case Kind::Write: return throughWrite(node, gradient);
      case Kind::History:
      case Kind::Loop: throw NoDerivative("a loop has no compiled derivative");
      case Kind::Call:
      case Kind::CallResult: throw NoDerivative("a gradient flows through an operator that is not compiled");
      case Kind::Argument:
      case Kind::Literal: break;
    }
  }

  void throughMap(int id, Tensor gradient) {
    const std::vector<int>& operands = nodes_[id].operands;
    for (size_t position = 0; position < operands.size(); ++position) {
      if (takesGradient(operands[position]))
        add(operands[position], gradientOfOperand(id, position, gradient));
    }
  }

  Tensor gradientOfOperand(int id, size_t position, Tensor g) {
    const Node& node = nodes_[id];
    const auto x = [&](size_t i) { return primals_[node.operands[i]]; };
    switch (node.op) {
      case Op::Add:
      case Op::Require: return g;
      case Op::Sub: return position == 0 ? g : -g;
      case Op::Neg: return -g;
      case Op::Mul: return g * x(1 - position);
      case Op::MulAdd: return position == 2 ? g : g * x(1 - position);
      case Op::Div: return position == 0 ? g / x(1) : -g * (primals_[id] / x(1));
      case Op::Abs: return g * ((x(0) > 0).cast(node.dtype) - (x(0) < 0).cast(node.dtype));
      case Op::Sqrt: return g / (primals_[id] * 2);
      case Op::Select: return position == 1 ? select(x(0), g, 0) : select(x(0), 0, g);
      case Op::Cast: return g.cast(nodes_[node.operands[0]].dtype);
      case Op::Floor:
      case Op::Ceil:
      case Op::Trunc:
      case Op::Round: return program_.broadcast(g.constant(0), node.sizes);  // It may yet meet an infinity.
      default: break;
    }
    if (node.op != Op::Apply || !node.function->hasDerivative())
      throw NoDerivative("a function has no derivative");
    std::vector<Tensor> operands;
    for (const int operand : node.operands) operands.push_back(primals_[operand]);
    return g * node.function->slope(position, operands, primals_[id]);
  }

  /// Goes through the base's elements as one row, in the order of its memory.
  void throughMemory(const Node& node, Tensor gradient) {
    const Node& base = nodes_[node.base];
    if (node.sizes == base.sizes &&
        node.address == substitute(base.address, identityMap(base.sizes.size()), base.sizes.size()))
      return add(node.base, gradient);
    const std::vector<size_t> order = memoryOrder(base.sizes, base.address.strides);
    const Sizes dense = denseStridesLike(base.sizes, base.address.strides);
    if (!std::ranges::all_of(order, [&](size_t dim) { return dense[dim] == base.address.strides[dim]; }))
      throw NoDerivative("a gradient flows through a reshaping of a tensor with gaps");
    Size reach = 0;
    const std::vector<size_t> axes = memoryOrder(node.sizes, node.address.strides);
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      const Size& stride = node.address.strides[*axis];
      const Size distance = stride < 0 ? stride * -1 : stride;
      if (distance != 0 && distance <= reach)
        throw NoDerivative("windows that overlap have no compiled derivative");
      reach += distance * (node.sizes[*axis] - 1);
    }
    GradientSum row({product(base.sizes)});
    row.addThrough({node.address}, gradient);
    add(node.base, program_.view(row.take().value(), base.sizes, {{0, dense}}));
  }

  void throughAssembly(const Node& node, Tensor gradient) {
    for (size_t i = 0; i < node.operands.size(); ++i) {
      IndexMap indices = identityMap(node.sizes.size());
      for (size_t dim = 0; dim < indices.size(); ++dim) indices[dim].offset = node.origins[i][dim];
      if (takesGradient(node.operands[i]))
        add(node.operands[i], program_.view(gradient, nodes_[node.operands[i]].sizes, indices));
    }
  }

  /// Equal extrema share the gradient.
  void throughReduce(int id, Tensor gradient) {
    const Node& node = nodes_[id];
    const int operand = node.operands[0];
    if (node.operands.size() > 1) throw NoDerivative("a sum over segments has no compiled derivative");
    if (node.reducer == Reducer::Sum)
      return add(operand, program_.broadcast(gradient, nodes_[operand].sizes));
    std::vector<int64_t> dims;
    for (int64_t dim = 0; dim < std::ssize(node.sizes); ++dim) {
      if (node.sizes[dim] == 1) dims.push_back(dim);
    }
    const Tensor isExtreme = eq(primals_[operand], primals_[id]).cast(node.dtype);
    add(operand, gradient / program_.reduce(Reducer::Sum, isExtreme, dims) * isExtreme);
  }

  /// A factor is a view that ignores some dimensions of the product. Its gradient is a product over those.
  void throughProduct(const Node& node, Tensor gradient) {
    const Sizes& all = nodes_[node.operands[0]].sizes;
    Sizes padded = node.sizes;
    padded.resize(all.size(), 1);
    gradient = program_.broadcast(program_.reshape(gradient, padded), all);
    for (const size_t side : {0, 1}) {
      const int id = node.operands[side];
      if (!takesGradient(id)) continue;
      const Node& factor = nodes_[id];
      std::vector<size_t> ignored;
      for (size_t axis = 0; factor.kind == Kind::View && axis < node.sizes.size(); ++axis) {
        const auto ignores = [&](const Affine& index) { return index.strides[axis] == 0; };
        if (all[axis] != 1 && std::ranges::all_of(factor.indices, ignores)) ignored.push_back(axis);
      }
      const Tensor part =
          sumOfProducts(gradient, primals_[node.operands[1 - side]], ignored, factor.address.strides);
      factor.kind == Kind::View ? sums_[factor.operands[0]].addThrough(factor.indices, part) : add(id, part);
    }
  }

  Selection selectionOf(int id, const Sizes& sizes) {
    Selection selection{sizes, nodes_[id].indices, {}};
    for (const auto& [dim, index] : notes_.indices.at(id)) selection.indices[dim] = primals_[index];
    return selection;
  }

  /// `gradient` is that of the target after the change. What is left of it goes to the target as it was
  /// before.
  void throughScatter(int id, Tensor gradient) {
    const Node& node = nodes_[id];
    if (node.reducer != Reducer::Sum && node.reducer != Reducer::Last)
      throw NoDerivative("a scatter of extrema or products has no compiled derivative");
    const int values = node.operands[1];
    const Selection selection = selectionOf(id, nodes_[values].sizes);
    if (takesGradient(values))
      add(values, program_.gather(gradient, selection, contiguousStrides(selection.sizes)));
    add(node.operands[0], node.reducer == Reducer::Sum
                              ? gradient
                              : program_.scatter(gradient, selection, gradient.constant(0), Reducer::Last));
  }

  void throughWrite(const Node& node, Tensor gradient) {
    const Node& part = nodes_[node.operands[0]];
    const Sizes& strides = nodes_[part.base].address.strides;
    const auto partOf = [&](Tensor whole) {
      return program_.insert({.kind = Kind::Strided,
                              .dtype = part.dtype,
                              .sizes = part.sizes,
                              .base = whole.id,
                              .address = part.address});
    };
    if (takesGradient(node.operands[1])) {
      const Tensor values = partOf(program_.copy(gradient, strides));
      add(node.operands[1], program_.copy(values, values.strides()));
    }
    add(part.base, program_.overwrite(partOf(program_.ownCopy(gradient, strides)), gradient.constant(0)));
  }

  const std::vector<Node>& nodes_;
  const DerivativeNotes& notes_;
  Program& program_;
  Primals primals_;
  std::vector<bool> isActive_;
  std::vector<GradientSum> sums_;
};

}  // namespace

Backward differentiate(Program& forward, const std::vector<Seed>& seeds, const std::vector<Tensor>& wanted) {
  Backward backward{Program(), {}, {}};
  Program& program = backward.program;
  for (const int id : forward.arguments()) {
    const Node& node = forward.nodes()[id];
    program.argument(node.dtype, node.sizes, node.address.strides, node.isFrozen);
  }
  Differentiator differentiator(forward, program);
  differentiator.activate(wanted);
  for (const auto& [tensor, strides] : seeds)
    differentiator.add(tensor.id, program.argument(tensor.dtype(), tensor.sizes(), strides));
  differentiator.run();

  for (const Tensor argument : wanted) {
    const std::optional<Tensor> gradient = differentiator.gradientOf(argument.id);
    backward.hasGradient.push_back(gradient.has_value());
    if (gradient)
      program.addResult(require(eq(*gradient * 0, 0), *gradient),
                        denseStridesLike(argument.sizes(), argument.strides()));
  }
  for (const int id : differentiator.saved()) {
    const Tensor value{&forward, id};
    backward.savedBytes.push_back(product(value.sizes()) * bytesOf(value.dtype()));
    forward.addResult(forward.restride(value, value.sizes(), identityMap(value.rank())), value.strides());
  }
  return backward;
}

}  // namespace torchgraft::tensor

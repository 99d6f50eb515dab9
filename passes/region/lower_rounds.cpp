#include "passes/region/lower_rounds.h"

#include <numeric>

#include "csrc/graph/bookkeeping.h"
#include "csrc/graph/edit.h"
#include "csrc/graph/spec.h"

namespace torchgraft::passes {
namespace {

using tensor::Size;
using tensor::Sizes;
using tensor::Tensor;
using torch::jit::Node;
using torch::jit::Value;

/// A loop keeps the states of all its rounds, where the original nodes keep one.
constexpr int64_t kMaxHistoryBytes = int64_t{64} << 20;

/// The body's arguments after its states, and the sequences that they are slices of.
struct Slices {
  ops::GraphLowering& outer;
  ops::GraphLowering& inner;
  Size rounds;
  std::vector<Tensor> sequences = {};

  Tensor sliceOf(Tensor sequence) {
    sequences.push_back(sequence);
    const Sizes sizes = sequence.sizes();
    const Sizes strides = sequence.strides();
    return inner.lowered.program.argument(sequence.dtype(), {sizes.begin() + 1, sizes.end()},
                                          {strides.begin() + 1, strides.end()},
                                          sequence.isFrozen() && strides.front() == 0);
  }

  Tensor inEachRound(Tensor same) const {
    Sizes sizes = same.sizes();
    sizes.insert(sizes.begin(), rounds);
    return same.program->broadcast(same, sizes);
  }

  void capture(const Value* value, const torch::jit::Block& body) {
    const Node& source = *value->node();
    if (source.kind() == c10::prim::Constant || graph::isInside(value, body) || inner.tensors.contains(value))
      return;
    if (!graph::isContainerOperation(source))
      return void(inner.tensors[value] = sliceOf(inEachRound(outer.tensorOf(value))));
    for (const Value* element : source.inputs()) capture(element, body);
  }

  /// `x[:, t]` needs neither a check nor a copy.
  void takeRows(const Node& select) {
    const Tensor x = outer.tensorOf(select.input(0));
    const int64_t dim =
        graph::wrapDim(outer.tracker.guardValue(outer.tracker.numbersOf(select.input(1))[0]), x.rank());
    if (outer.tracker.guardLess(x.sizes()[dim], rounds)) return;
    std::vector<size_t> order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin(), order.begin() + dim, order.begin() + dim + 1);
    inner.tensors[select.output()] = sliceOf(ops::narrow(x.program->permute(x, order), 0, 0, rounds));
  }

  /// Those that lowerings have asked for.
  void takeConstants() {
    const tensor::Program& body = inner.lowered.program;
    auto id = body.arguments().end() - std::ssize(inner.lowered.arguments);
    for (const ops::Lowered::Argument& source : inner.lowered.arguments) {
      const tensor::Node& node = body.nodes()[*id++];
      const auto* constant = std::get_if<at::Tensor>(&source);
      sequences.push_back(
          inEachRound(outer.argument(source, constant != nullptr ? constant->scalar_type() : at::kLong,
                                     node.sizes, node.address.strides)));
    }
  }
};

}  // namespace

std::vector<Tensor> lowerRounds(const Node& node, ops::GraphLowering& graph, LowerBlock lowerBlock) {
  const torch::jit::Block& block = *node.blocks()[0];
  const ops::Lowering in(node, graph);
  ops::GraphLowering inner(graph.tracker, graph.machine, graph.packedInputs);
  tensor::Program& body = inner.lowered.program;
  Slices slices{graph, inner, in.extent(in.numbers(0)[0])};

  std::vector<Tensor> initial;
  for (const Value* state : block.inputs().slice(1)) {
    const Tensor first = initial.emplace_back(in.operand(state->offset()));
    inner.tensors[state] = body.argument(first.dtype(), first.sizes(), contiguousStrides(first.sizes()));
  }
  inner.tensors[block.inputs()[0]] = slices.sliceOf(in.iota(slices.rounds));
  for (const Node* user : block.nodes()) {
    if (user->kind() == c10::aten::select && user->input(2) == block.inputs()[0] &&
        !graph::isInside(user->input(0), block))
      slices.takeRows(*user);
    for (const Value* input : user->inputs()) slices.capture(input, block);
  }
  for (const Value* output : block.outputs()) slices.capture(output, block);
  lowerBlock(block, inner);

  // A state that is also collected has one history.
  std::vector<Tensor> results;
  std::vector<size_t> positions;
  Size hiddenBytes = 0;
  for (const Value* output : block.outputs()) {
    const Tensor x = inner.tensorOf(output);
    const bool isState = positions.size() < initial.size();
    positions.push_back(isState ? results.size()
                                : std::ranges::find(results, x.id, &Tensor::id) - results.begin());
    if (positions.back() < results.size()) continue;
    for (int64_t dim = 0; isState && dim < x.rank(); ++dim)
      tensor::requireEqual(x.sizes()[dim], initial[results.size()].sizes()[dim]);
    graph::require(product(x.sizes()) != 0, "a loop's state is empty");
    if (isState && std::ranges::count(block.outputs(), output) == 1)
      hiddenBytes += product(x.sizes()) * bytesOf(x.dtype());
    results.push_back(x);
    body.addResult(x, contiguousStrides(x.sizes()));
  }
  graph::require(graph.tracker.guardLess(hiddenBytes * slices.rounds, kMaxHistoryBytes),
                 "a loop has too many rounds");
  slices.takeConstants();
  std::ranges::move(inner.lowered.kept, std::back_inserter(graph.lowered.kept));

  const auto sizes = c10::fmap(results, [](Tensor x) { return x.sizes(); });
  const std::vector<Tensor> histories = in.program().loop(initial, slices.sequences, std::move(body));
  std::vector<Tensor> outputs;
  for (const size_t position : positions) {
    const Tensor history = histories[position];
    Sizes kept = sizes[position];
    const bool isState = outputs.size() < initial.size();
    if (!isState) kept.insert(kept.begin(), slices.rounds);
    outputs.push_back(
        in.program().reshape(isState ? ops::narrow(history, 0, slices.rounds - 1, 1) : history, kept));
  }
  return outputs;
}

Tensor lowerCounting(const Node& node, ops::GraphLowering& graph) {
  const auto operands = c10::fmap(node.inputs(), [&](const Value* input) { return graph.tensorOf(input); });
  if (node.kind() == c10::aten::__derive_index) return operands[1] + operands[0] * operands[2];
  const tensor::Op op = node.kind() == c10::aten::add   ? tensor::Op::Add
                        : node.kind() == c10::aten::sub ? tensor::Op::Sub
                                                        : tensor::Op::Mul;
  return Tensor::apply(op, operands);
}

}  // namespace torchgraft::passes

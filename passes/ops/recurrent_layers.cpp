// A recurrent layer is one product for the inputs of all steps, and then a loop.
#include "csrc/graph/recurrent.h"
#include "passes/ops/exponential.h"
#include "passes/ops/families.h"
#include "passes/ops/indexing.h"
#include "passes/ops/recurrent_weights.h"

namespace torchgraft::ops {
namespace {

using graph::RecurrentCall;

/// The sizes that all operands of a call have to agree on, as numbers or as formulas.
template <class Number>
struct Dimensions {
  Number steps;
  Number batch;
  Number inputs;
  Number cells;
  Number outputs;  ///< Of one direction. Fewer than `cells` with a projection.

  std::vector<Number> ofState(const RecurrentCall& call, size_t position) const {
    return {call.layers * call.directions, batch, position == 0 ? outputs : cells};
  }

  std::vector<std::vector<Number>> ofWeights(const RecurrentCall& call, bool projects) const {
    const Number gates = cells * call.gates;
    std::vector<std::vector<Number>> all;
    for (int64_t i = 0; i < call.layers * call.directions; ++i) {
      all.push_back({gates, i < call.directions ? inputs : outputs * call.directions});
      all.push_back({gates, outputs});
      if (call.hasBiases) all.insert(all.end(), 2, {gates});
      if (projects) all.push_back({outputs, cells});
    }
    return all;
  }
};

/// `sizesOf` gives those of a value.
template <class SizesOf>
auto dimensionsOf(const RecurrentCall& call, const SizesOf& sizesOf) {
  const auto x = sizesOf(call.input);
  const auto first = sizesOf(call.states.front());
  const auto last = sizesOf(call.states.back());
  require(x.size() == (call.batchSizes ? 2 : 3) && first.size() == 3 && last.size() == 3,
          "an operand has the wrong rank");
  require(call.batchSizes == nullptr || sizesOf(call.batchSizes).size() == 1,
          "the batch sizes are not a vector");
  using Result = Dimensions<typename decltype(x)::value_type>;
  if (call.batchSizes != nullptr)
    return Result{sizesOf(call.batchSizes)[0], first[1], x[1], last[2], first[2]};
  return Result{x[call.isBatchFirst ? 1 : 0], x[call.isBatchFirst ? 0 : 1], x[2], last[2], first[2]};
}

/// ATen's kernels trust their operands, so this checks them all, and runs none.
std::vector<TensorSpec> layersShape(const Operands& operands) {
  const RecurrentCall call(operands.node());
  const double dropout = namedConstant(operands, "dropout").toDouble();
  require(dropout == 0 || !namedFlag(operands, "train"), "the layers have dropout");
  TensorSpec x = operands.tensor(0);
  const auto size =
      dimensionsOf(call, [](const torch::jit::Value* value) { return graph::specOf(value).sizes; });
  require((x.dtype == at::kFloat || x.dtype == at::kDouble) && c10::multiply_integers(x.sizes) > 0 &&
              size.steps > 0 && size.batch > 0 && size.cells > 0 && size.outputs > 0,
          "an operand is empty, or not float32 or float64");
  require(call.batchSizes == nullptr || graph::specOf(call.batchSizes).dtype == at::kLong,
          "the batch sizes are not int64");
  const auto check = [&](const TensorSpec& spec, const std::vector<int64_t>& sizes) {
    require(spec.sizes == sizes && spec.dtype == x.dtype && spec.device == x.device,
            "an operand does not fit the others");
    x.requiresGrad |= spec.requiresGrad;
  };
  if (hasQuantizedWeights(operands.node())) {
    require(x.dtype == at::kFloat && size.outputs == size.cells,
            "the operand is not float32, or its states differ in size");
  } else {
    const std::vector<TensorSpec> weights = operands.tensors(call.weightsPosition);
    const auto expected = size.ofWeights(call, size.outputs != size.cells);
    require(weights.size() == expected.size(), "there are too few or too many weights");
    for (size_t i = 0; i < weights.size(); ++i) check(weights[i], expected[i]);
  }
  for (size_t i = 0; i < call.states.size(); ++i) check(graph::specOf(call.states[i]), size.ofState(call, i));

  const int64_t width = size.outputs * call.directions;
  std::vector results{call.batchSizes ? x.withSizes({x.sizes[0], width})
                                      : x.withSizes({size.steps, size.batch, width})};
  if (call.isBatchFirst) {
    std::swap(results[0].sizes[0], results[0].sizes[1]);
    std::swap(results[0].strides[0], results[0].strides[1]);
  }
  for (size_t i = 0; i < call.states.size(); ++i) results.push_back(x.withSizes(size.ofState(call, i)));
  return results;
}

/// The next states. `fromInput` is the input's share of the gates.
Tensors cell(const RecurrentCall& call, Tensor fromInput, const Tensors& states, const Weights& weights) {
  const Tensor fromState = weights.state(states[0]);
  const auto gate = [&, width = fromState.sizes()[1] / call.gates](Tensor gates, int64_t i) {
    return narrow(gates, 1, width * i, width);
  };
  if (call.gates == 1)
    return {call.isRectified ? atLeast(fromState + fromInput, 0) : tanhOf(fromState + fromInput)};
  if (call.gates == 3) {
    const auto open = [&](int64_t i) { return sigmoidOf(gate(fromState, i) + gate(fromInput, i)); };
    const Tensor fresh = tanhOf(gate(fromInput, 2) + gate(fromState, 2) * open(0));
    return {(states[0] - fresh) * open(1) + fresh};
  }
  const Tensor gates = fromState + fromInput;
  const Tensor memory =
      sigmoidOf(gate(gates, 1)) * states[1] + sigmoidOf(gate(gates, 0)) * tanhOf(gate(gates, 2));
  const Tensor output = sigmoidOf(gate(gates, 3)) * tanhOf(memory);
  return {weights.projection ? (*weights.projection)(output) : output, memory};
}

/// Where the rows of a packed sequence would lie in a padded one. The loop runs on the whole batch, and a
/// sequence that has ended keeps its state.
struct Packing {
  Packing(const Lowering& in, Tensor batchSizes, const Size& rows, const Size& batch) {
    Program& program = in.program();
    const Size steps = batchSizes.sizes()[0];
    const Tensor ends = program.scan(batchSizes, 0);
    const Tensor before = program.concat({program.broadcast(ends.constant(batch), {1}), batchSizes}, 0, {1});
    const Tensor isWhole = eq(narrow(batchSizes, 0, 0, 1), batch) & eq(narrow(ends, 0, steps - 1, 1), rows);
    const Tensor sizes =
        require(isWhole & (batchSizes > 0) & (batchSizes <= narrow(before, 0, 0, steps)), batchSizes);

    const auto column = [&](Tensor vector) { return program.reshape(vector, {steps, 1}); };
    const Tensor isActive = in.iota(batch) < column(sizes);
    row = checkedIndex(select(isActive, column(ends - sizes) + in.iota(batch), rows), rows + 1);
    const Tensor table = program.broadcast(row.constant(0), {rows + 1});
    const auto inverse = [&](Tensor values) {
      return narrow(program.scatter(table, advancedIndex(table, {{0, row}}), values, tensor::Reducer::Last),
                    0, 0, rows);
    };
    positions = {{0, inverse(column(in.iota(steps)))}, {1, inverse(in.iota(batch))}};
  }

  Tensor row;  ///< For each step and sequence. One past the last where that has ended.
  std::map<int64_t, Tensor> positions;  ///< The step and the sequence of each row.
};

/// Returns the output, and then the last states.
Tensors runLayer(const RecurrentCall& call, Tensor x, const Tensors& initial, Weights weights,
                 const std::optional<Packing>& packing, bool isReversed) {
  Program& program = *x.program;
  const Tensor fromInput = weights.input(x);
  const auto ordered = [&](Tensor sequence) { return isReversed ? program.flip(sequence, 0) : sequence; };
  Tensors sequences{ordered(packing ? packing->row : fromInput)};
  const Size steps = sequences[0].sizes()[0];
  // A weight that is not packed is transposed once, and not in each round.
  Tensor& recurrent = weights.state.operands.front();
  if (steps > 1 && initial[0].sizes()[0] > 1 && !recurrent.isFrozen())
    recurrent = program.copy(recurrent, {0, 1});
  const auto inEachRound = [&](Tensor same) {
    Sizes sizes = same.sizes();
    sizes.insert(sizes.begin(), steps);
    sequences.push_back(program.broadcast(same, sizes));
  };
  if (packing) inEachRound(fromInput);
  for (const Tensor* operand : weights.ofRounds()) inEachRound(*operand);

  const Tensors histories =
      program.loop(initial, sequences, [&](const Tensors& states, const Tensors& slices) {
        auto slice = slices.begin() + (packing ? 2 : 1);
        Weights own = weights;
        for (Tensor* operand : own.ofRounds()) *operand = *slice++;
        if (!packing) return cell(call, slices[0], states, own);
        const Size rows = slices[1].sizes()[0];
        Tensors next = cell(call, indexWith(slices[1], {{0, atMost(slices[0], rows - 1)}}), states, own);
        const Tensor isActive = slices[0].program->reshape(slices[0], {slices[0].sizes()[0], 1}) < rows;
        for (size_t i = 0; i < next.size(); ++i) next[i] = select(isActive, next[i], states[i]);
        return next;
      });
  Tensors results{packing ? indexWith(ordered(histories[0]), packing->positions) : ordered(histories[0])};
  for (const Tensor history : histories) results.push_back(narrow(history, 0, steps - 1, 1));
  return results;
}

Tensor joined(const Tensors& parts, int64_t dim) {
  return parts.size() == 1 ? parts[0] : parts[0].program->concat(parts, dim, Sizes(parts[0].rank()));
}

Tensors layers(const Lowering& in) {
  Program& program = in.program();
  const RecurrentCall call(in.node());
  const auto size =
      dimensionsOf(call, [&](const torch::jit::Value* value) { return in.lowered(value).sizes(); });
  const bool projects = in.fixed(size.outputs) != in.fixed(size.cells);
  const auto lowered = [&](const torch::jit::Value* value, const Sizes& expected) {
    const Tensor tensor = in.lowered(value);
    for (size_t dim = 0; dim < expected.size(); ++dim)
      tensor::requireEqual(tensor.sizes()[dim], expected[dim]);
    return tensor;
  };
  const std::vector<Sizes> expected = size.ofWeights(call, projects);
  const std::vector<Weights> listed = hasQuantizedWeights(in.node()) ? quantizedWeights(in, call, expected)
                                                                     : floatWeights(in, call, expected);

  Tensor x = call.isBatchFirst ? program.permute(in.operand(0), {1, 0, 2}) : in.operand(0);
  std::optional<Packing> packing;
  if (call.batchSizes != nullptr) packing.emplace(in, in.lowered(call.batchSizes), x.sizes()[0], size.batch);
  std::vector<Tensors> lastStates(call.states.size());
  auto weight = listed.begin();
  for (int64_t layer = 0; layer < call.layers; ++layer) {
    Tensors outputs;
    for (int64_t direction = 0; direction < call.directions; ++direction) {
      Tensors initial;
      for (size_t i = 0; i < call.states.size(); ++i) {
        const Tensor all = lowered(call.states[i], size.ofState(call, i));
        initial.push_back(program.reshape(narrow(all, 0, layer * call.directions + direction, 1),
                                          {size.batch, all.sizes()[2]}));
      }
      const Tensors results = runLayer(call, x, initial, *weight++, packing, direction == 1);
      outputs.push_back(results[0]);
      for (size_t i = 0; i < lastStates.size(); ++i) lastStates[i].push_back(results[i + 1]);
    }
    x = joined(outputs, x.rank() - 1);
  }
  Tensors results{call.isBatchFirst ? program.permute(x, {1, 0, 2}) : x};
  for (const Tensors& states : lastStates) results.push_back(joined(states, 0));
  return results;
}

}  // namespace

void defineRecurrentLayers(Definer& op) {
  op("lstm.input lstm.data gru.input gru.data rnn_tanh.input rnn_tanh.data rnn_relu.input rnn_relu.data "
     "quantized_lstm.input quantized_gru.input")
      .shape(layersShape)
      .set(&OpDef::lowering, &layers)
      .set(&OpDef::hasNoDerivative)
      .except("dropout in training mode");
  op("quantized_lstm.input quantized_gru.input").except("dropout in training mode; packed sequences");
}

}  // namespace torchgraft::ops

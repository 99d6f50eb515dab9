// Translates an operator into the primitives of a tensor program.
#pragma once

#include <set>
#include <variant>

#include "csrc/cpu/machine_model/machine_model.h"
#include "csrc/ops/aten_call.h"
#include "csrc/symbolic/tracker.h"
#include "csrc/tensor/scalar_function.h"

namespace torchgraft::ops {

using tensor::DType;
using tensor::Op;
using tensor::Program;
using tensor::Size;
using tensor::Sizes;
using tensor::Tensor;

/// A tensor program, and how it connects to the graph that it came from.
struct Lowered {
  /// The numbers from 0 up, as int64.
  struct Iota {
    Size count;
  };
  /// The position of one of the graph's inputs, a constant, or a count.
  using Argument = std::variant<size_t, at::Tensor, Iota>;
  struct Result {
    SymbolicSpec spec;
    Size version = 0;  ///< How often the original nodes wrote to it.
    bool requiresGrad = false;
    bool isFromCall = false;  ///< It is the very tensor that ATen returned.
  };

  struct Backward {
    Program program;
    std::map<size_t, SymbolicSpec> gradients;  ///< Its results, by the positions of their inputs.
    Sizes savedBytes;                          ///< Of the forward program's further results.
  };

  Program program;
  std::optional<Backward> backward;
  std::vector<Argument> arguments;  ///< One for each of the program's.
  std::vector<Result> results;
  std::vector<std::shared_ptr<const void>> kept;  ///< What has to live as long as the plan.
  std::vector<AtenCall> calls;                    ///< By Node::callee.
  std::map<size_t, Size>
      writes;  ///< For each of the graph's inputs that the program changes: how often the original nodes do.
};

/// What one call of a backward asks of a region.
struct GradientRequest {
  std::set<size_t> given;   ///< The results that it has gradients for,
  std::set<size_t> wanted;  ///< and the inputs that it wants them for.
  bool operator==(const GradientRequest&) const = default;
};

/// A quantized tensor exists only inside a program, as whole numbers in float32: its steps from the zero
/// point.
struct Quantization {
  float scale;
  int64_t zeroPoint;

  bool operator==(const Quantization&) const = default;
};

/// The program so far, and the tensor that stands for each value of the graph.
class GraphLowering {
 public:
  GraphLowering(symbolic::SizeTracker& tracker, const cpu::MachineModel& machine,
                const std::set<size_t>& packedInputs)
      : tracker(tracker), machine(machine), packedInputs(packedInputs) {}

  /// Makes an argument or a literal of a value that no node computes.
  Tensor tensorOf(const torch::jit::Value* value);
  /// Does not need the tensor's elements, which may be of any dtype.
  Sizes sizesOf(const torch::jit::Value* tensor);
  Sizes resolve(const Sizes& sizes) const;
  Tensor argument(Lowered::Argument source, at::ScalarType dtype, const Sizes& sizes, const Sizes& strides);

  symbolic::SizeTracker& tracker;
  const cpu::MachineModel& machine;
  const std::set<size_t>& packedInputs;  ///< Parameters, which kernels may treat as they do constants.
  Lowered lowered;
  std::unordered_map<const torch::jit::Value*, Tensor> tensors;
  std::unordered_map<const torch::jit::Value*, Quantization> quantizations;

 private:
  Tensor lowerLeaf(const torch::jit::Value* value);
};

/// One node, as its lowering sees it. Operands gives the example's types and constants, whose sizes and
/// numbers may differ in other calls. The members here give those that hold in all.
class Lowering : public Operands {
 public:
  Lowering(const torch::jit::Node& node, GraphLowering& graph) : Operands(node), graph_(graph) {}

  Program& program() const { return graph_.lowered.program; }
  const cpu::MachineModel& machine() const { return graph_.machine; }
  symbolic::SizeTracker& assumptions() const { return graph_.tracker; }
  Tensor lowered(const torch::jit::Value* value) const { return graph_.tensorOf(value); }

  /// A tensor or a number, as it is or converted.
  Tensor operand(size_t position) const;
  Tensor operand(size_t position, DType dtype) const;
  /// The operand in the result's dtype, which is what most operators compute in.
  Tensor operator[](size_t position) const { return operand(position, resultType()); }

  Sizes sizesOf(size_t position) const { return graph_.sizesOf(node().input(position)); }
  /// A constant int, or a list of them.
  Sizes numbers(size_t position) const;
  /// The operand that names a dimension of the first.
  int64_t dim(size_t position) const;
  /// Makes the plan assume the value of each symbolic operand that was read only through Operands.
  void guardOtherOperands() const;

  /// Whether derivatives matter. Otherwise a surrogate need not be built.
  bool isDifferentiated() const { return program().notes().has_value(); }

  /// These two throw tensor::SizesDiffer where the graph has to be lowered again with fewer symbols.
  int64_t fixed(const Size& size) const;
  /// For the size of a tensor: one that is symbolic is at least 2 in the example, and positive in all calls.
  Size extent(const Size& size) const;
  Size divide(const Size& a, const Size& b) const;

  /// Makes a tensor that was computed just now a constant of the plan.
  Tensor frozen(const at::Tensor& tensor) const;
  void keep(std::shared_ptr<const void> object) const { graph_.lowered.kept.push_back(std::move(object)); }
  /// Throws Unsupported unless the value is quantized.
  Quantization quantizationOf(const torch::jit::Value* value) const;
  void quantizeResults(Quantization quantization) const;
  /// The contents of a weight that is a constant, or a view of one: all of that constant.
  std::optional<at::Tensor> constantBehind(Tensor weight) const;
  /// See tensor::WinogradFilters. Null unless the weight is frozen, and the node is outside all loops.
  std::optional<Tensor> winogradFilters(Tensor weight, int64_t side) const;
  /// 0, 1, ..., count - 1
  Tensor iota(const Size& count) const;

  TensorSpec result() const;
  DType resultType() const;
  /// Adds and drops dimensions of size 1 to match the result.
  Tensor withResultRank(Tensor x) const;
  /// As Program::reduce, but in stages where that suits the memory or the threads.
  Tensor reduce(tensor::Reducer reducer, Tensor x, const std::vector<int64_t>& dims) const;

 private:
  const Lowered::Argument* sourceOf(Tensor x) const;

  GraphLowering& graph_;
  mutable std::set<size_t> symbolicReads_;
};

/// `length` elements along `dim`, from `start` on.
Tensor narrow(Tensor x, int64_t dim, const Size& start, const Size& length, int64_t step = 1);

/// ATen's math library sees subnormal operands even on a thread that flushes them. Kernels cannot, and bail
/// out.
Tensor bailOutIfFlushed(Tensor x);

/// For a result that is built out of bits or passed through, which only arithmetic would flush.
Tensor flushed(Tensor x);

}  // namespace torchgraft::ops

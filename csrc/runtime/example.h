#pragma once

#include "csrc/runtime/signature.h"
#include "passes/pipeline.h"

namespace torchgraft::runtime {

/// One flag for each number of a signature.
using Positions = std::vector<bool>;

/// For an input that is no tensor: all that a plan can know of it, and nothing that it holds.
c10::IValue outlineOf(const c10::IValue& input);

/// One call of a region, without the contents of its tensors. Plans are made from these, on any thread.
class Example {
 public:
  /// `parameters` are positions among the inputs. Kernels may pack those in `packed`.
  Example(const SignatureBuilder& signatures, at::ArrayRef<c10::IValue> inputs, std::set<size_t> parameters,
          std::set<size_t> packed, Purpose purpose);

  const Signature& signature() const { return signature_; }
  /// Equal for calls that differ only in sizes and numbers, so that one plan might serve them all.
  size_t family() const;

  /// The sizes, strides and ints that differ from those of an `earlier` signature.
  Positions differences(at::ArrayRef<const Signature*> earlier) const;
  /// The sizes of all tensors but parameters.
  Positions activationSizes() const;
  /// Whether one of these sizes or ints is 1.
  bool hasOneAmong(const Positions& positions) const;

  /// With each of these sizes and ints `factor` times as large. A 1 stays, or else counts as 2. Null if a
  /// tensor's layout cannot grow, or if it would be much larger than the caller's.
  std::optional<Example> enlarged(const Positions& positions, int64_t factor, bool raisesOnes) const;

  /// A copy of the region's graph with the types of this call, and a symbol for each number at `symbols`.
  passes::RegionExample bindTo(torch::jit::Graph& region, const Positions& symbols = {}) const;

 private:
  /// Where the sizes of an input, or its ints, lie in the signature.
  struct Span {
    size_t first = 0;
    size_t count = 0;
  };

  void describe(int64_t state);

  const SignatureBuilder* signatures_;
  torch::jit::Stack inputs_;
  std::set<size_t> parameters_;
  std::set<size_t> packed_;
  Purpose purpose_;
  graph::Modes modes_ = graph::Modes::real();
  Signature signature_;
  std::vector<Span> spans_;
};

}  // namespace torchgraft::runtime

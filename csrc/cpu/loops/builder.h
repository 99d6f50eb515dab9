#pragma once

#include <functional>
#include <map>
#include <optional>

#include "csrc/cpu/loops/loop_ir.h"
#include "csrc/tensor/formula.h"

namespace torchgraft::cpu {

class Builder;

/// An instruction's result. Scalars are widened where they meet vectors.
struct Value {
  Builder* builder = nullptr;
  int id = -1;

  DType dtype() const;
  int lanes() const;
  template <class Number>
  Value constant(Number value) const;
  Value constant(const Size& value) const;
  Value cast(DType dtype) const;

  static Value apply(Op op, const std::vector<Value>& operands);
};

using Values = std::vector<Value>;

using tensor::ceilDiv;

/// Of operands that are not negative.
inline Value ceilDiv(Value a, Value b) {
  return (a + b - 1) / b;
}

/// The lanes of a vector.
struct Width {
  int lanes = 1;
  std::optional<Value> count = {};  ///< If set, only so many are in use: at least one.
};

/// Builds a Function that needs no optimizer: an instruction without effects is emitted once, in the
/// outermost loop where its operands exist.
class Builder {
 public:
  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Value literal(DType dtype, int64_t encoded);
  Value index(int64_t value) { return literal(DType::Int64, value); }
  Value size(const Size& size);
  Value parameter(int position, DType dtype, Code code = Code::Parameter);
  Value workspace(DType dtype, int64_t elements);
  Value firstTask() { return emitPure({.code = Code::FirstTask}); }
  Value endTask() { return emitPure({.code = Code::EndTask}); }

  Value elementwise(Op op, DType dtype, const Values& operands);
  Value addDot(Value left, Value right, Value sum);
  Value splat(Value value, int lanes);
  /// Lane i takes lane source(i) of `a` followed by `b`, two vectors of one length.
  Value shuffle(Value a, Value b, int lanes, const std::function<int64_t(int)>& source);
  /// Alternates the lanes of the lower or the upper halves of two vectors.
  Value zip(Value a, Value b, bool isUpper);
  /// Combines the two halves of a vector, until it has `lanes`.
  Value fold(Value value, int lanes, const std::function<Value(Value, Value)>& combine);
  /// Appends lanes that hold the scalar `filler`.
  Value pad(Value value, int lanes, Value filler);

  std::optional<int64_t> knownIndex(Value value) const;
  /// Of `count` points, or else of as many as fit in `lanes`.
  Width widthOf(Value count, int lanes);
  Value countOf(const Width& width) { return width.count.value_or(index(width.lanes)); }
  /// `value` in the lanes that are in use, and `filler` in the others.
  Value within(const Width& width, Value value, Value filler);

  /// With a `stride` of 0 the result is as wide as `offset`.
  Value load(Value pointer, Value offset, const Width& width = {}, const Size& stride = 1);
  void store(Value pointer, Value offset, Value value, const Size& stride = 1,
             std::optional<Value> count = {});

  void prefetch(Value pointer, Value offset);

  /// `body` maps the carried values to their successors; the last are returned.
  Values loop(Value begin, Value end, int64_t step, const Values& initial,
              const std::function<Values(Value, const Values&)>& body);
  void loop(Value begin, Value end, int64_t step, const std::function<void(Value)>& body);
  /// Takes `lanes` points at a time, and at most `tailLanes` of a rest whose length is not known.
  void forEachVector(Value begin, Value end, int lanes, int tailLanes,
                     const std::function<void(Value, Width)>& body);

  void when(Value condition, const std::function<void()>& body);

  const Instruction& operator[](Value value) const { return function_.instructions[value.id]; }
  const Sizes& sizes() const { return sizes_; }  ///< The symbolic ones that the function reads.
  Function finish() &&;

 private:
  struct Scope {
    std::vector<int> body;
    std::map<Instruction, int> known;
    size_t floor = 0;  ///< The outermost scope that instructions may move to: none leaves a conditional.
  };

  std::optional<Value> foldIndex(Op op, const Values& operands);
  Value laneNumbers(DType dtype, int lanes);
  Value maskOf(const Width& width);
  Value repeatFirstLane(const Width& width, Value value);
  Instruction access(Code code, Value pointer, Value offset, const Width& width, const Size& stride);
  Value emitPure(Instruction instruction);
  Value emitIn(size_t scope, Instruction instruction);
  Value emitHere(Instruction instruction) { return emitIn(scopes_.size() - 1, std::move(instruction)); }
  void close(Instruction owner);

  Function function_;
  Sizes sizes_;
  std::vector<size_t> scopeOf_;
  std::vector<Scope> scopes_;
};

template <class Number>
Value Value::constant(Number value) const {
  return builder->literal(dtype(), encode(dtype(), value));
}

}  // namespace torchgraft::cpu

// The nodes around a model's tensor operators: sizes, flags, checks, lists and tuples. Given the types of a
// region's inputs, all of them are decided at compile time.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::graph {

/// Whether a type is, or can hold, a tensor.
bool holdsTensors(const c10::TypePtr& type);

/// `is` or `is not`.
bool testsIdentity(const torch::jit::Node& node);

/// A pure function of numbers, strings and lists of them.
bool isArithmetic(const torch::jit::Node& node);

/// Reads a size, the dtype or another property that a plan's signature fixes.
bool isTensorQuery(const torch::jit::Node& node);

/// `append`, `pop` and `+=` on a list of tensors, or an assignment in a list of ints.
bool changesList(const torch::jit::Node& node);

/// Builds, changes, tests or takes apart a list, a tuple or an Optional. Splitting a tensor builds a list.
/// Of dicts, it only builds one.
bool isContainerOperation(const torch::jit::Node& node);

/// `a is b`, on tensors.
bool comparesTensors(const torch::jit::Node& node);

/// Traced code computes sizes through 0-dim tensors. These are the ways in and out.
bool makesTensorOfNumber(const torch::jit::Node& node);
bool makesNumberOfTensor(const torch::jit::Node& node);

/// Any of the above.
bool isBookkeeping(const torch::jit::Node& node);

}  // namespace torchgraft::graph

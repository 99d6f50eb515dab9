// What a plan assumes about the inputs of its region.
#pragma once

#include "csrc/symbolic/tracker.h"

namespace torchgraft::passes {

/// Whether a number for this input is only computed with, or used to select, and so can change from call
/// to call of one plan. Any other number may decide a shape, and is part of the plan's signature.
bool takesRunTimeNumber(const torch::jit::Value& input);

/// Whether a signature describes this input, which is no tensor, by its value.
bool isAssumable(const c10::IValue& input);
/// Of such an input: a copy that no one else can change.
c10::IValue copyToAssume(const c10::IValue& input);

/// Whether it matters to the graph's values if two tensors are one, or share their memory.
bool dependsOnIdentity(torch::jit::Graph& graph);

/// A plan assumes which of its inputs are the same object as one of these.
std::vector<size_t> identifiedInputs(torch::jit::Graph& graph);

/// The first of `identified` that is the same tensor, object or dict as the input at `position`. Otherwise
/// that.
size_t identityOf(at::ArrayRef<c10::IValue> inputs, size_t position, at::ArrayRef<size_t> identified);

/// Gives tensors and run-time numbers the types of `inputs`, and replaces by constants the other
/// inputs that a signature describes.
void bindInputs(torch::jit::Graph& graph, at::ArrayRef<c10::IValue> inputs, symbolic::SizeTracker& tracker);

/// The input of which bindInputs() made this list, string or packed weight, or null.
torch::jit::Value* inputBehind(torch::jit::Value* value);

}  // namespace torchgraft::passes

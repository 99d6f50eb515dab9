#include "passes/profile/side_profile.h"

#include <torch/csrc/jit/runtime/interpreter.h>

#include <mutex>

#include "csrc/ops/registry.h"

namespace torchgraft::passes {
namespace {

using c10::TensorType;
using c10::TensorTypePtr;
using torch::jit::Node;
using torch::jit::Value;

const c10::Symbol kProfile = c10::Symbol::attr("torchgraft_profile");

/// Shared by all copies of a node. A thread may still be profiling while another optimizes.
struct SideProfile : torch::CustomClassHolder {
  const torch::jit::Graph* graph = nullptr;  ///< The one with the probes.
  bool hidesGradients = false;
  std::mutex mutex;
  std::vector<TensorTypePtr> types;  ///< One for each of valuesOf(node). Null until a tensor is seen.
};
using SideProfilePtr = c10::intrusive_ptr<SideProfile>;

std::vector<Value*> valuesOf(Node& node) {
  std::vector<Value*> values = node.inputs().vec();
  std::ranges::copy(node.outputs(), std::back_inserter(values));
  return values;
}

/// Inside an object, because PyTorch's search for common subexpressions cannot compare a bare capsule.
void attach(const SideProfilePtr& profile, Node& node) {
  static const auto kType = c10::ClassType::create("torchgraft.SideProfile", {});
  const auto holder = c10::ivalue::Object::create(c10::StrongTypePtr(nullptr, kType), 1);
  holder->setSlot(0, c10::IValue::make_capsule(profile));
  node.ival_(kProfile, holder);
}

SideProfilePtr profileOf(const Node& node) {
  if (!node.hasAttribute(kProfile)) return {};
  return c10::static_intrusive_pointer_cast<SideProfile>(
      node.ival(kProfile).toObjectRef().getSlot(0).toCapsule());
}

/// Where a gradient is wanted and not hidden, the type says nothing else, so that PyTorch's fuser cannot take
/// the tensor.
TensorTypePtr typeOf(const at::Tensor& tensor, bool hidesGradients) {
  const TensorTypePtr type = torch::jit::tensorTypeInCurrentExecutionContext(tensor);
  if (type->requiresGrad() != true) return type;
  return tensor.is_cpu() && hidesGradients ? type->withRequiresGrad(false)
                                           : TensorType::get()->withRequiresGrad(true);
}

Node* createProbe(Value& value, const SideProfilePtr& profile, size_t slot) {
  const auto note = [profile, slot](torch::jit::Stack& stack) {
    stack.pop_back();  // The frame's number. The value stays, as the probe's result.
    if (!stack.back().isTensor()) return;
    const TensorTypePtr seen = typeOf(stack.back().toTensor(), profile->hidesGradients);
    const std::scoped_lock lock(profile->mutex);
    TensorTypePtr& type = profile->types[slot];
    type = type ? type->merge(*seen) : seen;
  };
  Node* probe = new torch::jit::ProfileIValueOp(value.owningGraph(), note);
  probe->addInput(&value);
  probe->addOutput()->setType(value.type());
  return probe;
}

}  // namespace

void addSideProfile(Node& node, bool hidesGradients) {
  const std::vector<Value*> values = valuesOf(node);
  if (node.kind().is_prim() || std::ranges::none_of(values, graph::isTensor)) return;
  // One from another graph is out of date: autodiff and fallbacks profile their nodes anew.
  if (const SideProfilePtr known = profileOf(node); known && known->graph == node.owningGraph()) return;
  const auto profile = c10::make_intrusive<SideProfile>();
  profile->graph = node.owningGraph();
  profile->hidesGradients = hidesGradients;
  profile->types.resize(values.size());
  attach(profile, node);
  for (size_t slot = 0; slot < values.size(); ++slot) {
    if (!graph::isTensor(values[slot])) continue;
    Node* probe = createProbe(*values[slot], profile, slot);
    slot < node.inputs().size() ? probe->insertBefore(&node) : probe->insertAfter(&node);
  }
}

void adoptSideProfile(Node& node) {
  const SideProfilePtr profile = profileOf(node);
  if (!profile) return;
  node.removeAttribute(kProfile);
  const std::vector<Value*> values = valuesOf(node);
  const std::scoped_lock lock(profile->mutex);
  for (size_t slot = 0; slot < values.size(); ++slot) {
    const TensorTypePtr& seen = profile->types.at(slot);
    const auto known = values[slot]->type()->cast<TensorType>();
    if (seen && known) values[slot]->setType(known == TensorType::get() ? seen : known->merge(*seen));
  }
}

}  // namespace torchgraft::passes

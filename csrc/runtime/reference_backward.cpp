#include "csrc/runtime/reference_backward.h"

#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/variable.h>

namespace torchgraft::runtime {
namespace {

std::unordered_set<const torch::autograd::Node*> nodesFrom(const torch::autograd::Node* first) {
  std::unordered_set<const torch::autograd::Node*> reached;
  for (std::vector pending{first}; !pending.empty();) {
    const torch::autograd::Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || !reached.insert(node).second) continue;
    for (const torch::autograd::Edge& edge : node->next_edges()) pending.push_back(edge.function.get());
  }
  return reached;
}

}  // namespace

ReferenceBackward::ReferenceBackward(const torch::jit::Code& code, torch::jit::Stack inputs,
                                     const std::vector<torch::autograd::Edge>* edges)
    : inputs_(std::move(inputs)), createsGraph_(edges != nullptr) {
  // As in the forward, whatever the backward is called under.
  const c10::InferenceMode normalTensors(false);
  const c10::impl::ForceDispatchKeyGuard usualKeys(c10::default_included_set, c10::default_excluded_set);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i].isTensor()) continue;
    at::Tensor standIn = inputs_[i].toTensor().variable_data();  // With a version of its own.
    if (createsGraph_ && (*edges)[i].is_valid()) {
      // The gradient is taken at the alias, so that it goes no further, and runs no hook.
      torch::autograd::impl::set_gradient_edge(standIn, (*edges)[i]);
      standIn = standIn.alias();
    } else if (inputs_[i].toTensor().requires_grad()) {
      standIn.set_requires_grad(true);
    }
    inputs_[i] = std::move(standIn);
  }
  results_ = inputs_;
  torch::jit::InterpreterState(code).run(results_);
}

void ReferenceBackward::noteWrites(const std::vector<bool>& changed) const {
  for (size_t i = 0; i < changed.size(); ++i) {
    if (changed[i])
      torch::autograd::impl::bump_version(
          (i < inputs_.size() ? inputs_[i] : results_[i - inputs_.size()]).toTensor());
  }
}

std::vector<ResultGroup> ReferenceBackward::groups() const {
  std::vector<ResultGroup> groups;
  for (size_t result = 0; result < results_.size(); ++result) {
    if (!results_[result].toTensor().requires_grad()) continue;
    // A result can be an input, and so have no node of its own.
    const torch::autograd::Edge edge = torch::autograd::impl::gradient_edge(results_[result].toTensor());
    const auto reached = nodesFrom(edge.function.get());
    std::vector<size_t> inputs;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].isTensor() &&
          reached.contains(torch::autograd::impl::try_get_grad_accumulator(inputs_[i].toTensor()).get()))
        inputs.push_back(i);
    }
    const auto same = std::ranges::find(groups, inputs, &ResultGroup::inputs);
    same != groups.end() ? same->results.push_back(result) : groups.push_back({{result}, inputs});
  }
  return groups;
}

std::vector<at::Tensor> ReferenceBackward::run(const ops::GradientRequest& request,
                                               at::ArrayRef<at::Tensor> given, bool keepsGraph) const {
  std::vector<at::Tensor> results;
  std::vector<at::Tensor> seeds;
  for (const size_t i : request.given) {
    if (!results_[i].toTensor().requires_grad()) continue;
    results.push_back(results_[i].toTensor());
    seeds.push_back(given[i].defined() ? given[i] : at::zeros_like(results.back()));
  }
  std::vector<at::Tensor> wanted;
  for (const size_t i : request.wanted) wanted.push_back(inputs_[i].toTensor());
  std::vector<at::Tensor> gradients(inputs_.size());
  if (results.empty() || wanted.empty()) return gradients;
  std::vector<at::Tensor> found =
      torch::autograd::grad(results, wanted, seeds, keepsGraph, createsGraph_, /*allow_unused=*/true);
  for (auto next = found.begin(); const size_t i : request.wanted) gradients[i] = std::move(*next++);
  return gradients;
}

}  // namespace torchgraft::runtime

#include "csrc/runtime/result_groups.h"

#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/graph_task.h>

namespace torchgraft::runtime {
namespace {

using torch::autograd::Node;
using Tensors = std::vector<at::Tensor>;

void addTo(at::Tensor& sum, const at::Tensor& part) {
  if (part.defined()) sum = sum.defined() ? sum.add(part) : part;
}

/// Holds the gradients of the results until one of an input is due. Autograd runs the newest node first, so
/// as a rule all have arrived by then, and the region's backward runs once.
class Meeting {
 public:
  explicit Meeting(NodePtr whole) : whole_(std::move(whole)) {}

  void arrive(const ResultGroup& group, const Tensors& given) {
    const std::scoped_lock lock(mutex_);
    Call& call = calls_[torch::autograd::get_current_graph_task_id()];
    ++call.openGroups;
    call.given.resize(whole_->num_inputs());
    for (size_t i = 0; i < given.size(); ++i) call.given[group.results[i]] = given[i];
  }

  Tensors leave(const ResultGroup& group) {
    const std::scoped_lock lock(mutex_);
    auto entry = calls_.extract(torch::autograd::get_current_graph_task_id());
    if (entry.empty()) return Tensors(group.inputs.size());
    Call& call = entry.mapped();
    call.found.resize(whole_->num_outputs());
    if (!call.given.empty()) {
      const Tensors gradients = (*whole_)(std::exchange(call.given, {}));
      for (size_t i = 0; i < gradients.size(); ++i) addTo(call.found[i], gradients[i]);
      if (!torch::autograd::get_current_graph_task_keep_graph()) whole_->release_variables();
    }
    Tensors own = c10::fmap(group.inputs, [&](size_t input) { return std::exchange(call.found[input], {}); });
    if (--call.openGroups > 0) calls_.insert(std::move(entry));
    return own;
  }

 private:
  struct Call {
    Tensors given;
    Tensors found;
    int openGroups = 0;
  };

  NodePtr whole_;
  std::mutex mutex_;
  std::map<int, Call> calls_;  ///< Several threads may differentiate one graph.
};

class GroupResults final : public Node {
 public:
  GroupResults(std::shared_ptr<Meeting> meeting, ResultGroup group, torch::autograd::edge_list edges)
      : Node(std::move(edges)), meeting_(std::move(meeting)), group_(std::move(group)) {}

  std::string name() const override { return "TorchgraftRegionBackward"; }

 private:
  Tensors apply(Tensors&& given) override {
    meeting_->arrive(group_, given);
    return Tensors(1);
  }

  std::shared_ptr<Meeting> meeting_;
  ResultGroup group_;
};

class GroupInputs final : public Node {
 public:
  GroupInputs(std::shared_ptr<Meeting> meeting, ResultGroup group, torch::autograd::edge_list edges)
      : Node(std::move(edges)), meeting_(std::move(meeting)), group_(std::move(group)) {
    add_input_metadata(undefined_input());
  }

  std::string name() const override { return "TorchgraftRegionInputs"; }

 private:
  Tensors apply(Tensors&& /*given*/) override { return meeting_->leave(group_); }

  std::shared_ptr<Meeting> meeting_;
  ResultGroup group_;
};

}  // namespace

void setHistories(const NodePtr& whole, const std::vector<ResultGroup>& groups,
                  std::span<const at::Tensor> results) {
  Tensors differentiable(results.size());
  for (const ResultGroup& group : groups) {
    for (const size_t i : group.results) differentiable[i] = results[i];
  }
  if (groups.size() <= 1) return torch::autograd::set_history(differentiable, whole);

  for (const at::Tensor& result : differentiable)
    result.defined() ? whole->add_input_metadata(result) : whole->add_input_metadata(Node::undefined_input());
  const auto meeting = std::make_shared<Meeting>(whole);
  const auto exits = c10::fmap(groups, [&](const ResultGroup& group) -> NodePtr {
    return makeNode<GroupInputs>(
        meeting, group, c10::fmap(group.inputs, [&](size_t input) { return whole->next_edge(input); }));
  });
  for (auto exit = exits.begin(); const ResultGroup& group : groups) {
    const NodePtr entry = makeNode<GroupResults>(meeting, group, torch::autograd::edge_list{{*exit++, 0}});
    for (const size_t i : group.results) torch::autograd::set_history(results[i], entry);
  }
}

}  // namespace torchgraft::runtime

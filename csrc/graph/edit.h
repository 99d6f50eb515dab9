// The graph edits that passes have in common.
#pragma once

#include <torch/csrc/jit/ir/ir.h>

namespace torchgraft::graph {

/// In graph order, each node before those in its blocks.
std::vector<torch::jit::Node*> allNodes(torch::jit::Block& block);

/// Redirects the uses of `value` to a new constant, and returns that.
torch::jit::Value* replaceWithConstant(torch::jit::Value* value, const c10::IValue& constant);

/// If all its operands are constants, replaces `node` by its results, and returns the first. Otherwise,
/// or if the node throws, returns null.
torch::jit::Value* foldConstants(torch::jit::Node* node);

/// Redirects the uses of the node's outputs, and erases it.
void replaceNode(torch::jit::Node* node, at::ArrayRef<torch::jit::Value*> values);

/// Puts a copy of `graph`, with the node's operands as its inputs, in the place of `node`.
void inlineGraph(torch::jit::Node* node, torch::jit::Graph& graph);

/// Inserts a copy of the block's nodes before `place`, and returns the copies of its outputs.
std::vector<torch::jit::Value*> copyBlock(torch::jit::Block& block, at::ArrayRef<torch::jit::Value*> inputs,
                                          torch::jit::Node* place);

/// Whether the value is defined in the block, or in one inside it.
bool isInside(const torch::jit::Value* value, const torch::jit::Block& block);

/// Appends a copy of `contents` to an empty block, and makes its outputs the block's.
void fillBlock(torch::jit::Block& block, torch::jit::Graph& contents,
               at::ArrayRef<torch::jit::Value*> inputs);

/// Gives `graph` the nodes and outputs of `contents`, which has the same inputs.
void replaceContents(torch::jit::Graph& graph, torch::jit::Graph& contents);

/// A copy of some nodes as a graph of their own, and how it connects to the nodes' graph.
struct Excerpt {
  std::shared_ptr<torch::jit::Graph> graph;
  std::vector<torch::jit::Value*> inputs;
  std::vector<torch::jit::Value*> outputs;  ///< Those that other nodes use.
};

using ConstantFilter = std::function<bool(const torch::jit::Value*)>;

/// Accepts the constants to whose memory nothing in `graph` writes now, and any that are made later.
ConstantFilter unwrittenConstants(const std::shared_ptr<torch::jit::Graph>& graph);

/// The dense tensors in a constant, which may be a list or a tuple. Without those that stand for a number.
std::vector<at::Tensor> tensorsIn(const torch::jit::Node& constant);

/// Those among the nodes' operands, and in their lists.
std::vector<at::Tensor> constantOperands(at::ArrayRef<torch::jit::Node*> nodes);

/// `nodes` come in graph order. Constants that the excerpt does not hold become inputs.
Excerpt copyNodes(at::ArrayRef<torch::jit::Node*> nodes, const ConstantFilter& holdsConstant);

/// Erases the nodes of an excerpt, once `values` can stand in for its outputs.
void replaceExcerpt(at::ArrayRef<torch::jit::Node*> nodes, const Excerpt& excerpt,
                    at::ArrayRef<torch::jit::Value*> values);

}  // namespace torchgraft::graph

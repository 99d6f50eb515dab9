// Autograd enters every node that an edge leads to, whether or not a gradient goes there. It runs their
// hooks, and frees what they have saved. So no result may lead to an input that it does not depend on.
#pragma once

#include "csrc/runtime/make_node.h"
#include "csrc/runtime/plan_cache.h"

namespace torchgraft::runtime {

/// Makes `whole` the history of the groups' results. It has an edge for each of the region's inputs. Where
/// there are several groups, each gets a pair of nodes of its own, which run `whole` between them.
void setHistories(const NodePtr& whole, const std::vector<ResultGroup>& groups,
                  std::span<const at::Tensor> results);

}  // namespace torchgraft::runtime

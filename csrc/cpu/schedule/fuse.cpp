#include "csrc/cpu/schedule/fuse.h"

#include <algorithm>
#include <map>
#include <set>

#include "csrc/cpu/schedule/repeat.h"

namespace torchgraft::cpu {
namespace {

using Kind = Node::Kind;

/// A kernel needs a node at `indices`, which are functions of the kernel's axes.
struct Demand {
  int kernel;
  IndexMap indices;

  auto operator<=>(const Demand&) const = default;

  bool dependsOn(size_t axis) const {
    return std::ranges::any_of(indices, [&](const Affine& index) { return index.strides[axis] != 0; });
  }
};

/// The nodes that will make up one kernel. Groups are made from the last to run to the first.
struct Group {
  struct Root {
    int node;
    IndexMap indices;
    Access destination;
  };

  Sizes extents;
  std::vector<Root> roots = {};
  int64_t cost = 0;
  bool takesProduct = true;
  int special = -1;          ///< The Reduce, Scan or Scatter node that this kernel computes, if any.
  bool hasSegments = false;  ///< The first axis only chooses a range of the second, and so repeats nothing.
  bool overwrites = false;
  int call = -1;  ///< If set, this is no kernel, but that Call or Loop node.
};

struct Usage {
  std::set<Demand> demands;
  int firstReader = -1;  ///< The first kernel to run among those that need the node in memory.
  bool isResult = false;
  int uses = 0;
  std::set<Demand> computedAt;  ///< Every other demand is met by a load.
};

class Fuser {
 public:
  Fuser(const Program& program, const MachineModel& machine)
      : machine_(machine), program_(program), nodes_(program.nodes()), usage_(nodes_.size()) {
    for (const int id : program.results()) usage_[id].isResult = true;
    for (size_t id = nodes_.size(); id-- > 0;) {
      if (!isNeeded(static_cast<int>(id))) continue;
      for (const int operand : nodes_[id].operands) ++usage_[operand].uses;
      if (nodes_[id].kind == Kind::Strided) ++usage_[nodes_[id].base].uses;
    }
    for (int id = static_cast<int>(nodes_.size()) - 1; id >= 0; --id) place(id);
  }

  Schedule schedule() {
    Schedule result{{}, Buffers(program_), program_.arguments(), program_.results()};
    for (int group = static_cast<int>(groups_.size()) - 1; group >= 0; --group) {
      const int call = groups_[group].call;
      if (call < 0) {
        result.items.emplace_back(kernelOf(group));
      } else if (const auto& body = nodes_[call].body) {
        result.items.emplace_back(
            repeat(fuse(body->program, machine_), nodes_[call], program_, result.buffers));
      } else {
        result.items.emplace_back(callOf(call));
      }
    }
    return result;
  }

 private:
  /// The uses by all later nodes have been counted.
  bool isNeeded(int id) {
    const Node& node = nodes_[id];
    if (node.isUpdate()) usage_[id].uses = isCommit(node) || isNeeded(nodes_[node.operands[0]].base) ? 1 : 0;
    return usage_[id].uses > 0 || usage_[id].isResult || (node.hasEffect() && !node.isUpdate());
  }

  bool isCommit(const Node& update) const { return nodes_[nodes_[update.operands[0]].base].isSupplied(); }

  Kernel kernelOf(int group) {
    Kernel kernel;
    kernel.extents = groups_[group].extents;
    kernel.overwrites = groups_[group].overwrites;
    terms_.clear();
    for (const auto& [id, indices, destination] : groups_[group].roots) {
      const Demand demand{group, indices};
      const Node& node = nodes_[id];
      const auto operand = [&](size_t position) { return termFor(kernel, node.operands[position], demand); };
      if (id != groups_[group].special) {
        kernel.stores.push_back({termFor(kernel, id, demand), destination});
      } else if (node.kind == Kind::Scatter) {
        kernel.scatter = {node.reducer, {operand(1), destination}, operand(2)};
      } else if (node.kind == Kind::Scan) {
        const Sizes& steps = indices[node.dim].strides;
        kernel.scan = {{operand(0), destination},
                       static_cast<size_t>(std::ranges::find(steps, Size(1)) - steps.begin())};
      } else {
        Reduction reduction{node.reducer, {operand(0), destination}};
        for (size_t i = 1; i < node.operands.size(); ++i) reduction.range.push_back(operand(i));
        kernel.reduction = std::move(reduction);
      }
    }
    return kernel;
  }

  ExternalCall callOf(int id) const {
    ExternalCall call{nodes_[id].callee};
    for (const int operand : nodes_[id].operands)
      call.operands.push_back(
          {nodes_[operand].base, nodes_[operand].address.offset * bytesOf(nodes_[operand].dtype)});
    while (++id < std::ssize(nodes_) && nodes_[id].kind == Kind::CallResult) call.results.push_back(id);
    return call;
  }

  /// Decides where a node is computed. All its users have been placed.
  void place(int id) {
    const Node& node = nodes_[id];
    const Usage& usage = usage_[id];
    if (node.isSupplied() || product(node.sizes) == 0) return;
    if (node.isUpdate()) {
      if (usage.uses == 0 || product(nodes_[node.operands[1]].sizes) == 0) return;
      return node.kind == Kind::Scatter ? storeScatter(id) : storeWrite(node);
    }
    if (node.hasEffect()) {
      groups_.push_back({.extents = {}, .call = id});
      for (const int operand : node.operands)
        readFromMemory(operand, {static_cast<int>(groups_.size()) - 1, {}});
      return;
    }
    if (node.kind == Kind::View || node.kind == Kind::Strided) {
      for (const Demand& demand : usage.demands) compute(id, demand);
      return;
    }
    // A check must see every element, even one that nothing reads: PyTorch would raise on it.
    const bool hasUnseenChecks =
        node.kind == Kind::Map && node.op == Op::Require &&
        std::ranges::none_of(usage.demands, [&](const Demand& demand) { return covers(demand, node); });
    const bool needsMemory = usage.isResult || usage.firstReader >= 0 || hasUnseenChecks;
    if (!needsMemory && (usage.demands.empty() || canInline(id))) {
      for (const Demand& demand : usage.demands) compute(id, demand);
    } else if (node.kind == Kind::Assembly || node.kind == Kind::History) {
      storeParts(id);
    } else if (node.kind == Kind::Reduce || node.kind == Kind::Scan) {
      storeReduction(id);
    } else {
      const auto shared = sharedKernel(id);
      const Demand demand = shared ? *shared : newKernel(node.sizes, node.address.strides);
      groups_[demand.kernel].roots.push_back({id, demand.indices, access(id, demand)});
      compute(id, demand);
    }
  }

  bool canInline(int id) const {
    const Node& node = nodes_[id];
    const std::set<Demand>& demands = usage_[id].demands;
    if (node.kind == Kind::Literal) return true;
    if (node.kind == Kind::Assembly || node.kind == Kind::Reduce || node.kind == Kind::Scan) return false;
    if (demands.size() > (node.kind == Kind::Product ? 1 : machine_.fusion.maxCopies)) return false;
    Size evaluations = 0;
    for (const Demand& demand : demands) {
      if (!hasRoom(id, demand)) return false;
      // What does not depend on the inner axes moves out of their loops, but is then computed lane by lane.
      Sizes loops = groups_[demand.kernel].extents;
      if (groups_[demand.kernel].hasSegments && !demand.dependsOn(0)) loops[0] = 1;
      const size_t axes = loops.size();
      while (!loops.empty() && !demand.dependsOn(loops.size() - 1)) loops.pop_back();
      if (!loops.empty() && loops.size() < axes && node.op == Op::Apply) return false;
      evaluations += product(loops);
    }
    return evaluations <= product(node.sizes) || product(node.sizes) == 1;
  }

  /// The product that is this node, or that only this node needs, point by point and in the same layout.
  const Node* productBehind(int id) const {
    std::map<int, int, std::greater<>> unseenUses{{id, 0}};
    for (int step = 0; step < machine_.fusion.longestEpilogue && !unseenUses.empty(); ++step) {
      const auto next = unseenUses.extract(unseenUses.begin());
      const Node& node = nodes_[next.key()];
      if (next.mapped() > 0 || (next.key() != id && usage_[next.key()].isResult)) continue;
      if (node.kind == Kind::Product) return &node;
      if (node.kind != Kind::Map && node.kind != Kind::View) continue;
      for (const int operand : node.operands) {
        if (walkOf(nodes_[operand]) == walkOf(node))
          --unseenUses.try_emplace(operand, usage_[operand].uses).first->second;
      }
    }
    return nullptr;
  }

  /// The size and the stride of each dimension, in memory order.
  static Sizes walkOf(const Node& node) {
    Sizes walk;
    for (const size_t dim : memoryOrder(node.sizes, node.address.strides))
      walk.insert(walk.end(), {node.sizes[dim], node.address.strides[dim]});
    return walk;
  }

  /// What could be the epilogue of a product goes only where the product can follow.
  bool hasRoom(int id, const Demand& demand) const {
    const Node& node = nodes_[id];
    const Group& group = groups_[demand.kernel];
    if (node.kind != Kind::Product && group.cost + machine_.costOf(node.op) > machine_.fusion.maxKernelCost)
      return false;
    const Node* product = productBehind(id);
    if (product == nullptr) return true;
    // A matmul can run as its transpose. A convolution would have to copy every window.
    const bool isMatmul =
        isFloat(product->dtype) && nodes_[product->operands[0]].sizes.size() == product->sizes.size() + 1;
    const Sizes strides = substitute(node.address, demand.indices, axesOf(demand)).strides;
    return group.takesProduct && isPermutation(demand, node) &&
           (isMatmul || strides.empty() || strides.back() == 1);
  }

  /// Views never visit an element twice, except along axes that they ignore. So counting is enough.
  bool covers(const Demand& demand, const Node& node) const {
    const Sizes& extents = groups_[demand.kernel].extents;
    Size visited = 1;
    for (size_t axis = 0; axis < extents.size(); ++axis)
      visited *= demand.dependsOn(axis) ? extents[axis] : 1;
    return visited == product(node.sizes);
  }

  /// Whether the kernel's axes are exactly the node's dimensions.
  bool isPermutation(const Demand& demand, const Node& node) const {
    const Sizes& extents = groups_[demand.kernel].extents;
    return covers(demand, node) && product(extents) == product(node.sizes) &&
           extents.size() == memoryOrder(node.sizes, node.address.strides).size();
  }

  /// A stored node can be computed by the first kernel that uses it, if their loops agree.
  std::optional<Demand> sharedKernel(int id) const {
    const Usage& usage = usage_[id];
    if (usage.demands.empty()) return std::nullopt;
    const Demand& first = *usage.demands.rbegin();
    const auto inFirst = [&](const Demand& demand) { return demand.kernel == first.kernel; };
    if (first.kernel <= usage.firstReader || std::ranges::count_if(usage.demands, inFirst) > 1)
      return std::nullopt;
    if (!isPermutation(first, nodes_[id]) || !hasRoom(id, first)) return std::nullopt;
    const Sizes strides = access(id, first).address.strides;
    if (!strides.empty() && strides.back() != 1) return std::nullopt;
    return first;
  }

  Demand newKernel(const Sizes& sizes, const Sizes& strides) {
    const std::vector<size_t> order = memoryOrder(sizes, strides);
    Demand demand{static_cast<int>(groups_.size()), IndexMap(sizes.size(), {0, Sizes(order.size())})};
    Group& group = groups_.emplace_back();
    for (const size_t dim : order) {
      demand.indices[dim].strides[group.extents.size()] = 1;
      group.extents.push_back(sizes[dim]);
    }
    return demand;
  }

  /// Each part is computed straight into its place. Those of one size share a kernel, and so what they have
  /// in common.
  void storeParts(int id) {
    const Node& node = nodes_[id];
    std::map<Sizes, Demand> shared;
    for (size_t i = node.operands.size(); i-- > 0;) {
      const int part = node.operands[i];
      const Sizes& sizes = nodes_[part].sizes;
      if (product(sizes) == 0) continue;
      const bool shares = isArithmetic(part) && productBehind(part) == nullptr;
      const auto known = shares ? shared.find(sizes) : shared.end();
      const bool joins =
          known != shared.end() && groups_[known->second.kernel].roots.size() < machine_.fusion.maxParts;
      const Demand demand = joins ? known->second : newKernel(sizes, node.address.strides);
      if (shares) shared.insert_or_assign(sizes, demand);
      Demand placed = demand;
      for (size_t dim = 0; dim < node.sizes.size(); ++dim) placed.indices[dim].offset = node.origins[i][dim];
      std::vector<Group::Root>& roots = groups_[demand.kernel].roots;
      roots.insert(roots.begin(), {part, demand.indices, access(id, placed)});
      usage_[part].demands.insert(demand);
    }
  }

  bool isArithmetic(int id) const {
    return nodes_[nodes_[id].kind == Kind::View ? nodes_[id].operands[0] : id].kind == Kind::Map;
  }

  void storeReduction(int id) {
    const Node& node = nodes_[id];
    const Node& source = nodes_[node.operands[0]];
    const bool hasOrder = node.operands.size() == 1 && !hasRepeats(source.sizes, source.address.strides);
    const Demand demand =
        newKernel(source.sizes, hasOrder ? source.address.strides : contiguousStrides(source.sizes));
    Group& group = groups_.back();
    group.takesProduct = false;
    group.special = id;
    group.hasSegments = node.operands.size() > 1 && node.sizes[0] > 1;
    group.roots.push_back({id, demand.indices, access(id, demand)});
    compute(id, demand);
  }

  void storeScatter(int id) {
    const Node& node = nodes_[id];
    const Sizes& sizes = nodes_[node.operands[1]].sizes;
    const Demand demand = newKernel(sizes, contiguousStrides(sizes));
    Group& group = groups_.back();
    group.takesProduct = false;
    group.special = id;
    group.roots.push_back({id, demand.indices, access(node.operands[0], through(node.indices, demand))});
    readFromMemory(node.operands[0], demand);
    // A commit must not compute anything that could bail out.
    group.overwrites = isCommit(node);
    for (const int operand : {node.operands[1], node.operands[2]})
      group.overwrites ? readFromMemory(operand, demand) : void(usage_[operand].demands.insert(demand));
  }

  /// The values are stored first, so that all which they read of the old contents has been read.
  void storeWrite(const Node& node) {
    const Node& target = nodes_[node.operands[0]];
    const Demand demand = newKernel(target.sizes, target.address.strides);
    groups_.back().overwrites = true;
    groups_.back().roots.push_back({node.operands[1], demand.indices, access(node.operands[0], demand)});
    for (const int operand : node.operands) readFromMemory(operand, demand);
  }

  void compute(int id, const Demand& demand) {
    const Node& node = nodes_[id];
    usage_[id].computedAt.insert(demand);
    if (node.kind == Kind::Map || node.kind == Kind::Gather)
      groups_[demand.kernel].cost += machine_.costOf(node.op);
    if (node.kind == Kind::Product) groups_[demand.kernel].takesProduct = false;
    if (node.kind == Kind::Strided) readFromMemory(id, demand);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (node.kind == Kind::Product || (node.kind == Kind::Gather && i == 0)) {
        readFromMemory(node.operands[i], demand);
      } else {
        usage_[node.operands[i]].demands.insert(onOperand(node, demand));
      }
    }
  }

  void readFromMemory(int id, const Demand& demand) {
    int& firstReader = usage_[nodes_[id].base].firstReader;
    firstReader = std::max(firstReader, demand.kernel);
  }

  /// What a demand on a node asks of the operands that it reads point by point.
  Demand onOperand(const Node& node, const Demand& demand) const {
    return node.kind == Kind::View ? through(node.indices, demand) : demand;
  }

  Demand through(const IndexMap& indices, const Demand& demand) const {
    return {demand.kernel, substitute(indices, demand.indices, axesOf(demand))};
  }

  size_t axesOf(const Demand& demand) const { return groups_[demand.kernel].extents.size(); }

  Access access(int id, const Demand& demand) const {
    const Node& node = nodes_[id];
    return {node.base, node.dtype, substitute(node.address, demand.indices, axesOf(demand))};
  }

  int termFor(Kernel& kernel, int id, const Demand& demand) {
    const Node& node = nodes_[id];
    if (node.kind == Kind::View) return termFor(kernel, node.operands[0], onOperand(node, demand));
    if (const auto known = terms_.find({id, demand}); known != terms_.end()) return known->second;

    Term term{.kind = Term::Kind::Load, .dtype = node.dtype};
    if (node.kind == Kind::Strided || !usage_[id].computedAt.contains(demand)) {
      term.access = access(id, demand);
    } else if (node.kind == Kind::Literal) {
      term = {.kind = Term::Kind::Literal, .dtype = node.dtype, .literal = node.literal};
    } else if (node.kind == Kind::Map) {
      term = {.kind = Term::Kind::Operation, .dtype = node.dtype, .op = node.op, .function = node.function};
      for (const int operand : node.operands) term.operands.push_back(termFor(kernel, operand, demand));
    } else if (node.kind == Kind::Gather) {
      term.operands = {termFor(kernel, node.operands[1], demand)};
      term.access = access(node.operands[0], through(node.indices, demand));
      term.access.isIndirect = true;
    } else {
      term.kind = Term::Kind::Product;
      kernel.product = productOf(node, demand);
    }
    return terms_[{id, demand}] = append(kernel, std::move(term));
  }

  Product productOf(const Node& node, Demand demand) const {
    const Sizes& all = nodes_[node.operands[0]].sizes;
    std::vector<size_t> dims;
    for (size_t dim = node.sizes.size(); dim < all.size(); ++dim) {
      if (all[dim] != 1 || (dims.empty() && dim + 1 == all.size())) dims.push_back(dim);
    }
    demand.indices.resize(all.size(), {0, Sizes(axesOf(demand))});
    const auto along = [&](const Sizes& values) {
      Sizes picked;
      for (const size_t dim : dims) picked.push_back(values[dim]);
      return picked;
    };
    const auto factor = [&](int id, std::optional<Margins> margins) {
      return Product::Factor{access(id, demand), along(nodes_[id].address.strides),
                             nodes_[nodes_[id].base].isFrozen, margins};
    };
    return {factor(node.operands[0], node.margins), factor(node.operands[1], std::nullopt), along(all)};
  }

  static int append(Kernel& kernel, Term term) {
    kernel.terms.push_back(std::move(term));
    return static_cast<int>(kernel.terms.size()) - 1;
  }

  const MachineModel& machine_;
  const Program& program_;
  const std::vector<Node>& nodes_;
  std::vector<Usage> usage_;
  std::vector<Group> groups_;
  std::map<std::pair<int, Demand>, int> terms_;  ///< Of the kernel being built.
};

}  // namespace

Schedule fuse(const Program& program, const MachineModel& machine) {
  return Fuser(program, machine).schedule();
}

}  // namespace torchgraft::cpu

#include "csrc/tensor/program.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace torchgraft::tensor {
namespace {

using Kind = Node::Kind;

Sizes followedBy(Sizes first, const Sizes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool isBroadcast(const Node& node) {
  return hasRepeats(node.sizes, node.address.strides);
}

/// The narrow floats that the node converts to float32, if it does.
const Node* narrowSourceOf(const Node& node, const std::vector<Node>& nodes) {
  if (node.kind != Kind::Map || node.op != Op::Cast || node.dtype != DType::Float32) return nullptr;
  const Node& source = nodes[node.operands[0]];
  return isNarrow(source.dtype) ? &source : nullptr;
}

}  // namespace

DType Tensor::dtype() const {
  return program->nodes()[id].dtype;
}

Sizes Tensor::sizes() const {
  return program->nodes()[id].sizes;
}

Sizes Tensor::strides() const {
  return program->nodes()[id].address.strides;
}

bool Tensor::isFrozen() const {
  const std::vector<Node>& nodes = program->nodes();
  const Node* narrow = narrowSourceOf(nodes[nodes[id].base], nodes);
  return nodes[narrow != nullptr ? narrow->base : nodes[id].base].isFrozen;
}

bool Tensor::isSupplied() const {
  return program->nodes()[program->nodes()[id].base].isSupplied();
}

Tensor Tensor::constant(const Size& value) const {
  return value.isConstant() ? constant(value.constant())
                            : program->literal(DType::Int64, value).cast(dtype());
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == this->dtype()) return *this;
  // A narrow type converts only to its wide one, and back.
  const DType between = widened(isNarrow(this->dtype()) ? this->dtype() : dtype);
  if (between != dtype && between != this->dtype()) return cast(between).cast(dtype);
  return program->map(Op::Cast, dtype, {*this});
}

Tensor Tensor::bitcast(DType dtype) const {
  return program->map(Op::Bitcast, dtype, {*this});
}

Tensor Tensor::apply(Op op, const std::vector<Tensor>& operands) {
  const Tensor last = operands.back();
  const auto values = operands.begin() + (takesCondition(op) ? 1 : 0);
  if (std::any_of(values, operands.end(), [&](Tensor x) { return x.dtype() != last.dtype(); })) {
    throw std::logic_error("the operands of an elementwise operation differ in type");
  }
  return last.program->map(op, resultType(op, last.dtype()), operands);
}

Tensor Program::argument(DType dtype, const Sizes& sizes, const Sizes& strides, bool isFrozen) {
  const Tensor x = append({.kind = Kind::Argument,
                           .dtype = dtype,
                           .sizes = sizes,
                           .isFrozen = isFrozen,
                           .address = {0, strides}});
  arguments_.push_back(x.id);
  return x;
}

Tensor Program::argument(const WinogradFilters& filters) {
  const Sizes sizes{filters.points(), filters.inputs, filters.outputs};
  const Tensor x = argument(DType::Float32, sizes, contiguousStrides(sizes), /*isFrozen=*/true);
  nodes_[x.id].filters = filters;
  return x;
}

Tensor Program::literal(DType dtype, const Size& encoded) {
  if (isNarrow(dtype)) return literal(widened(dtype), encoded).cast(dtype);
  return addComputed({.kind = Kind::Literal, .dtype = dtype, .sizes = {}, .literal = encoded}, {});
}

Tensor Program::map(Op op, DType dtype, const std::vector<Tensor>& operands, const ScalarFunction* function) {
  Node node{.kind = Kind::Map, .dtype = dtype, .sizes = {}, .op = op, .function = function};
  for (const Tensor operand : operands) node.sizes = broadcastSizes(node.sizes, operand.sizes());
  for (const Tensor operand : operands) node.operands.push_back(broadcast(operand, node.sizes).id);

  // Follow the layout of a full-sized operand, so that one loop order suits both. One that is computed here
  // counts for more than an argument: a network keeps the layout of its first convolution.
  const Node& model = nodes_[std::ranges::min(node.operands, {}, [&](int id) {
    return std::pair(isBroadcast(nodes_[id]), nodes_[nodes_[id].base].isSupplied());
  })];
  Sizes strides = isBroadcast(model) ? contiguousStrides(node.sizes)
                                     : denseStridesLike(node.sizes, model.address.strides);
  return addComputed(std::move(node), std::move(strides));
}

Tensor Program::assemble(const std::vector<Tensor>& parts, std::vector<Sizes> origins, const Sizes& sizes,
                         const Sizes& strides) {
  Node node{
      .kind = Kind::Assembly, .dtype = parts.front().dtype(), .sizes = sizes, .origins = std::move(origins)};
  for (const Tensor part : parts) node.operands.push_back(part.id);
  return addComputed(std::move(node), denseStridesLike(sizes, strides));
}

Tensor Program::concat(const std::vector<Tensor>& parts, int64_t dim, const Sizes& strides) {
  Sizes all = parts.front().sizes();
  Sizes origin(all.size());
  std::vector<Sizes> origins;
  for (const Tensor part : parts) {
    const Sizes sizes = part.sizes();
    all[dim] = sizes[dim];
    for (size_t i = 0; i < sizes.size(); ++i) requireEqual(sizes[i], all[i]);
    origins.push_back(origin);
    origin[dim] += sizes[dim];
  }
  all[dim] = origin[dim];
  return assemble(parts, std::move(origins), all, strides);
}

Tensor Program::pad(Tensor x, const Sizes& before, const Sizes& after, Tensor filler, const Sizes& strides) {
  Sizes padded = x.sizes();
  for (size_t dim = 0; dim < padded.size(); ++dim) padded[dim] += before[dim] + after[dim];
  std::vector parts{x};
  std::vector<Sizes> origins{before};
  // From the last dimension to the first, a slab goes on either side of all that there is so far.
  Sizes origin = before;
  Sizes slab = x.sizes();
  for (size_t dim = origin.size(); dim-- > 0; slab[dim] = padded[dim]) {
    for (const auto& [start, thickness] :
         {std::pair(before[dim] + slab[dim], after[dim]), {0, before[dim]}}) {
      origin[dim] = start;
      slab[dim] = thickness;
      if (thickness == 0) continue;
      parts.push_back(broadcast(filler, slab));
      origins.push_back(origin);
    }
  }
  return parts.size() == 1 ? x : assemble(parts, std::move(origins), padded, strides);
}

Tensor Program::offsetOf(Tensor table, const Selection& selection) {
  std::optional<Tensor> offset;
  for (const auto& [dim, index] : selection.indices) {
    const Tensor step = index.cast(DType::Int64) * table.strides()[dim];
    offset = offset ? *offset + step : step;
  }
  return broadcast(offset ? *offset : literal(DType::Int64, 0), selection.sizes);
}

Tensor Program::noteIndices(Tensor node, const Selection& selection) {
  if (!notes_) return node;
  std::map<int64_t, int>& indices = notes_->indices[node.id];
  for (const auto& [dim, index] : selection.indices) indices[dim] = index.id;
  return node;
}

Tensor Program::detached(Tensor x) {
  if (!notes_ || !isFloat(x.dtype())) return x;
  const Tensor own = ownCopy(x, isBroadcast(nodes_[x.id]) ? contiguousStrides(x.sizes()) : x.strides());
  notes_->surrogates[own.id] = -1;
  return own;
}

Tensor Program::differentiatedAs(Tensor value, Tensor surrogate) {
  if (!notes_ || !isFloat(value.dtype())) return value;
  const int id = broadcast(surrogate, value.sizes()).id;
  const Tensor own = detached(value);
  notes_->surrogates[own.id] = id;
  return own;
}

Tensor Program::gather(Tensor table, const Selection& selection, const Sizes& strides) {
  const std::vector operands{table.id, offsetOf(table, selection).id};
  return noteIndices(addComputed({.kind = Kind::Gather,
                                  .dtype = table.dtype(),
                                  .sizes = selection.sizes,
                                  .operands = operands,
                                  .indices = selection.position},
                                 denseStridesLike(selection.sizes, strides)),
                     selection);
}

Tensor Program::scatter(Tensor table, const Selection& selection, Tensor values, Reducer reducer) {
  const Sizes sizes = table.sizes();
  const Tensor target =
      ownCopy(table, isBroadcast(nodes_[table.id]) ? contiguousStrides(sizes) : table.strides());
  const std::vector operands{target.id, broadcast(values, selection.sizes).id,
                             offsetOf(target, selection).id};
  noteIndices(append({.kind = Kind::Scatter,
                      .dtype = table.dtype(),
                      .sizes = {},
                      .operands = operands,
                      .reducer = reducer,
                      .indices = selection.position}),
              selection);
  return restride(target, sizes, identityMap(sizes.size()));
}

Tensor Program::scan(Tensor x, size_t dim) {
  const Sizes sizes = x.sizes();
  const Sizes strides =
      isBroadcast(nodes_[x.id]) ? contiguousStrides(sizes) : denseStridesLike(sizes, x.strides());
  if (sizes[dim] == 1) return x + 0;
  return addComputed({.kind = Kind::Scan, .dtype = x.dtype(), .sizes = sizes, .operands = {x.id}, .dim = dim},
                     strides);
}

Tensor Program::overwrite(Tensor part, Tensor values) {
  const Tensor whole{this, nodes_[part.id].base};
  const std::vector operands{part.id, broadcast(values, part.sizes()).id};
  append({.kind = Kind::Write, .dtype = part.dtype(), .sizes = {}, .operands = operands});
  // Whatever reads the new contents has to come after the write.
  std::erase_if(known_, [&](const auto& entry) { return entry.first.base == whole.id; });
  return restride(whole, whole.sizes(), identityMap(whole.rank()));
}

std::vector<Tensor> Program::loop(const std::vector<Tensor>& initial, const std::vector<Tensor>& sequences,
                                  const Round& round) {
  Program body;
  std::vector<Tensor> states;
  for (const Tensor first : initial)
    states.push_back(body.argument(first.dtype(), first.sizes(), contiguousStrides(first.sizes())));
  std::vector<Tensor> slices;
  for (const Tensor sequence : sequences) {
    const Sizes sizes = sequence.sizes();
    const Sizes strides = sequence.strides();
    slices.push_back(body.argument(sequence.dtype(), {sizes.begin() + 1, sizes.end()},
                                   {strides.begin() + 1, strides.end()},
                                   sequence.isFrozen() && strides.front() == 0));
  }
  const std::vector<Tensor> next = round(states, slices);
  for (size_t i = 0; i < states.size(); ++i)
    body.addResult(body.broadcast(next.at(i), states[i].sizes()), states[i].strides());
  return loop(initial, sequences, std::move(body));
}

std::vector<Tensor> Program::loop(std::vector<Tensor> initial, const std::vector<Tensor>& sequences,
                                  Program body) {
  const Size rounds = sequences.front().sizes().front();
  while (initial.size() < body.results_.size()) {
    const Node result = body.nodes_[body.results_[initial.size()]];
    body.argument(result.dtype, result.sizes, result.address.strides);
    std::rotate(body.arguments_.begin() + std::ssize(initial), body.arguments_.end() - 1,
                body.arguments_.end());
    initial.push_back(broadcast(literal(result.dtype, 0), result.sizes));
  }
  std::vector<int> operands;
  for (const Tensor first : initial) {
    const Sizes sizes = followedBy({rounds + 1}, first.sizes());
    const std::vector parts{reshape(first, followedBy({1}, first.sizes())).id};
    operands.push_back(append({.kind = Kind::History,
                               .dtype = first.dtype(),
                               .sizes = sizes,
                               .operands = parts,
                               .origins = {Sizes(sizes.size())},
                               .address = {0, contiguousStrides(sizes)}})
                           .id);
  }
  for (const Tensor sequence : sequences) {
    requireEqual(sequence.sizes().front(), rounds);
    operands.push_back(sequence.id);
  }
  append({.kind = Kind::Loop,
          .dtype = DType::Bool,
          .sizes = {},
          .operands = operands,
          .body = std::make_shared<LoopBody>(std::move(body), rounds)});

  std::vector<Tensor> histories;
  for (const Tensor first : initial) {
    IndexMap afterFirst = identityMap(first.rank() + 1);
    afterFirst[0].offset = 1;
    histories.push_back(
        restride({this, operands[histories.size()]}, followedBy({rounds}, first.sizes()), afterFirst));
  }
  return histories;
}

Tensor Program::reduce(Reducer reducer, Tensor x, const std::vector<int64_t>& dims) {
  const Sizes old = x.sizes();
  Sizes sizes = old;
  for (const int64_t dim : dims) sizes[dim] = 1;
  if (sizes == old) return x;
  if (product(old) == 0) return broadcast(x.constant(0), sizes);

  const Sizes strides = isBroadcast(nodes_[x.id]) ? contiguousStrides(sizes)
                                                  : denseStridesLike(sizes, nodes_[x.id].address.strides);
  return addComputed(
      {.kind = Kind::Reduce, .dtype = x.dtype(), .sizes = sizes, .operands = {x.id}, .reducer = reducer},
      strides);
}

Tensor Program::sumSegments(Tensor rows, Tensor begin, Tensor end) {
  const Sizes all{begin.sizes()[0], rows.sizes()[0], rows.sizes()[1]};
  const Sizes sizes{all[0], 1, all[2]};
  if (all[1] == 0) return broadcast(rows.constant(0), {all[0], all[2]});
  if (all[1] == 1) return select(reshape(begin < end, {all[0], 1}), rows, 0);
  const auto spread = [&](Tensor bound) { return broadcast(reshape(bound, {all[0], 1, 1}), all).id; };
  const std::vector operands{broadcast(rows, all).id, spread(begin), spread(end)};
  return reshape(addComputed({Kind::Reduce, rows.dtype(), sizes, operands}, contiguousStrides(sizes)),
                 {all[0], all[2]});
}

Tensor Program::matmul(Tensor left, Tensor right) {
  const Sizes a = left.sizes();
  const Sizes b = right.sizes();
  const Sizes batch = broadcastSizes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  const Size rows = a.end()[-2];
  const Size& depth = a.back();
  const Size& columns = b.back();
  requireEqual(depth, b.end()[-2]);
  if (depth == 0) return broadcast(left.constant(0), followedBy(batch, {rows, columns}));
  if (depth == 1) return left * right;

  std::vector<size_t> transposed(b.size());
  std::iota(transposed.begin(), transposed.end(), 0);
  std::swap(transposed.end()[-2], transposed.back());
  const Sizes all = followedBy(batch, {rows, columns, depth});
  left = reshape(left, followedBy({a.begin(), a.end() - 1}, {1, depth}));
  right = reshape(permute(right, transposed), followedBy({b.begin(), b.end() - 2}, {1, columns, depth}));
  return contract(broadcast(left, all), broadcast(right, all), 1);
}

std::optional<Tensor> Program::beforeWidening(Tensor x) {
  const Node node = nodes_[x.id];
  const Node& wide = nodes_[node.base];
  const Node* narrow = narrowSourceOf(wide, nodes_);
  if (narrow == nullptr) return std::nullopt;
  if (node.kind == Kind::View && node.operands[0] == node.base)
    return view({this, wide.operands[0]}, node.sizes, node.indices);
  const auto agrees = [&](size_t dim) { return wide.address.strides[dim] == narrow->address.strides[dim]; };
  if (!std::ranges::all_of(memoryOrder(wide.sizes, wide.address.strides), agrees)) return std::nullopt;
  return add({.kind = Kind::Strided,
              .dtype = narrow->dtype,
              .sizes = node.sizes,
              .base = narrow->base,
              .address = {narrow->address.offset + node.address.offset, node.address.strides}});
}

Tensor Program::contract(Tensor left, Tensor right, size_t count, std::optional<Margins> margins) {
  // A weight, or the larger factor, is widened as it is read. The other one is read many times more.
  const auto weightOf = [&](Tensor x) {
    return std::pair(x.isFrozen(), product(nodes_[nodes_[x.id].base].sizes));
  };
  Tensor& larger = weightOf(left) > weightOf(right) ? left : right;
  if (const auto narrow = beforeWidening(larger); narrow && narrow->isSupplied()) larger = *narrow;
  Sizes sizes = left.sizes();
  sizes.resize(sizes.size() - count);
  return addComputed({.kind = Kind::Product,
                      .dtype = widened(left.dtype()),
                      .sizes = sizes,
                      .operands = {left.id, right.id},
                      .margins = margins},
                     contiguousStrides(sizes));
}

std::vector<Tensor> Program::call(size_t callee, const std::vector<Tensor>& operands,
                                  const std::vector<TensorType>& results) {
  Node node{.kind = Kind::Call, .dtype = DType::Bool, .sizes = {}, .callee = callee};
  for (const Tensor operand : operands) node.operands.push_back(operand.id);
  const int call = append(std::move(node)).id;
  std::vector<Tensor> tensors;
  for (const auto& [dtype, sizes, strides] : results)
    tensors.push_back(append({.kind = Kind::CallResult,
                              .dtype = dtype,
                              .sizes = sizes,
                              .operands = {call},
                              .address = {0, strides}}));
  return tensors;
}

Tensor Program::restride(Tensor x, const Sizes& sizes, const IndexMap& indices) {
  const Node& source = nodes_[x.id];
  return add({.kind = Kind::Strided,
              .dtype = source.dtype,
              .sizes = sizes,
              .base = source.base,
              .address = substitute(source.address, indices, sizes.size())});
}

Tensor Program::permute(Tensor x, const std::vector<size_t>& order) {
  const Sizes old = x.sizes();
  Sizes sizes;
  IndexMap indices(order.size(), {0, Sizes(order.size())});
  for (const size_t dim : order) {
    if (old[dim] != 1) indices[dim].strides[sizes.size()] = 1;
    sizes.push_back(old[dim]);
  }
  return view(x, sizes, std::move(indices));
}

Tensor Program::flip(Tensor x, size_t dim) {
  const Sizes sizes = x.sizes();
  if (sizes[dim] == 0 || sizes[dim] == 1) return x;
  IndexMap indices = identityMap(sizes.size());
  indices[dim].offset = sizes[dim] - 1;
  indices[dim].strides[dim] = -1;
  return view(x, sizes, std::move(indices));
}

Tensor Program::broadcast(Tensor x, const Sizes& sizes) {
  const Sizes old = x.sizes();
  if (old == sizes) return x;
  IndexMap indices(old.size(), {0, Sizes(sizes.size())});
  for (size_t dim = 0; dim < old.size(); ++dim) {
    if (old[dim] == 1) continue;
    const size_t axis = dim + sizes.size() - old.size();
    requireEqual(old[dim], sizes[axis]);
    indices[dim].strides[axis] = 1;
  }
  return view(x, sizes, std::move(indices));
}

Tensor Program::reshape(Tensor x, const Sizes& sizes) {
  requireEqual(product(x.sizes()), product(sizes));
  if (auto indices = reshapeMap(x.sizes(), sizes)) return view(x, sizes, std::move(*indices));
  // Merging dimensions would put divisions into every index. Going through memory needs none.
  const Node& source = nodes_[x.id];
  const auto strides = reshapeStrides(source.sizes, source.address.strides, sizes);
  if (!strides) return reshape(copy(x, contiguousStrides(source.sizes)), sizes);
  return add({.kind = Kind::Strided,
              .dtype = source.dtype,
              .sizes = sizes,
              .base = source.base,
              .address = {source.address.offset, *strides}});
}

void Program::addResult(Tensor x, const Sizes& strides) {
  const Node& node = nodes_[x.id];
  // A reshape of the whole of a node that already has the right layout is just another name for its memory.
  const Node& base = nodes_[node.base];
  const auto agrees = [&](size_t dim) { return node.address.strides[dim] == strides[dim]; };
  const bool isUsable = !base.isSupplied() && product(base.sizes) == product(node.sizes) &&
                        node.address.offset == 0 &&
                        std::ranges::all_of(memoryOrder(node.sizes, strides), agrees) &&
                        std::ranges::find(results_, node.base) == results_.end();
  results_.push_back(isUsable ? node.base : ownCopy(x, strides).id);  // It may be asked for twice.
}

bool Program::adoptResult(Tensor x) {
  if (std::ranges::count(results_, x.id) > 0) return false;
  results_.push_back(x.id);
  return true;
}

/// A scatter into a copy of the target can go to the target itself, and then touches only what it changes.
Node Program::updateFor(const Commit& commit) {
  const auto [target, values] = commit;
  const Node& changed = nodes_[values.id];
  const Node& copy = nodes_[changed.base];
  const auto isIntoCopy = [&](const Node& node) {
    return node.kind == Kind::Scatter && node.operands[0] == changed.base;
  };
  const auto scatter = std::ranges::find_if(nodes_, isIntoCopy);
  const auto agrees = [&](size_t dim) { return copy.address.strides[dim] == target.strides()[dim]; };
  if (scatter != nodes_.end() && copy.operands[0] == target.id && changed.sizes == copy.sizes &&
      changed.address == substitute(copy.address, identityMap(copy.sizes.size()), copy.sizes.size()) &&
      std::ranges::all_of(memoryOrder(copy.sizes, copy.address.strides), agrees)) {
    return {.kind = Kind::Scatter,
            .dtype = scatter->dtype,
            .sizes = {},
            .operands = {target.id, scatter->operands[1], scatter->operands[2]},
            .reducer = scatter->reducer,
            .indices = scatter->indices};
  }
  return {.kind = Kind::Write,
          .dtype = target.dtype(),
          .sizes = {},
          .operands = {target.id, broadcast(values, target.sizes()).id}};
}

void Program::commit(const std::vector<Commit>& commits) {
  std::set<int> targets;
  for (const Commit& one : commits) targets.insert(nodes_[one.target.id].base);
  std::vector<Node> updates;
  for (const Commit& one : commits) {
    int& values = updates.emplace_back(updateFor(one)).operands[1];
    if (targets.contains(nodes_[values].base))
      values = copy({this, values}, nodes_[values].address.strides).id;
  }
  for (Node& update : updates) append(std::move(update));
}

Tensor Program::append(Node node) {
  const auto id = static_cast<int>(nodes_.size());
  if (node.base < 0) node.base = id;
  nodes_.push_back(std::move(node));
  return {this, id};
}

Tensor Program::add(Node node) {
  const auto [entry, isNew] = known_.try_emplace(node);
  if (isNew) entry->second = append(std::move(node)).id;
  return {this, entry->second};
}

Tensor Program::addComputed(Node node, Sizes strides) {
  node.address.strides = std::move(strides);
  return add(std::move(node));
}

Tensor Program::ownCopy(Tensor x, const Sizes& strides) {
  return append({.kind = Kind::Map,
                 .dtype = x.dtype(),
                 .sizes = x.sizes(),
                 .operands = {x.id},
                 .address = {0, denseStridesLike(x.sizes(), strides)}});
}

Tensor Program::copy(Tensor x, const Sizes& strides) {
  return addComputed({Kind::Map, x.dtype(), x.sizes(), {x.id}, Op::Cast},
                     denseStridesLike(x.sizes(), strides));
}

Tensor Program::view(Tensor x, const Sizes& sizes, IndexMap indices) {
  const Node& source = nodes_[x.id];
  const bool isNested = source.kind == Kind::View;
  Affine address = substitute(source.address, indices, sizes.size());
  return add({.kind = Kind::View,
              .dtype = source.dtype,
              .sizes = sizes,
              .operands = {isNested ? source.operands[0] : x.id},
              .indices = isNested ? substitute(source.indices, indices, sizes.size()) : std::move(indices),
              .base = source.base,
              .address = std::move(address)});
}

}  // namespace torchgraft::tensor

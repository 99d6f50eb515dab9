#include "csrc/cpu/schedule/schedule.h"

#include <algorithm>

#include "csrc/tensor/verify.h"

namespace torchgraft::cpu {
namespace {

void verifyKernel(const Kernel& kernel, Checker check) {
  check(!kernel.product || !kernel.reduction, "it has both a product and a reduction");
  check(std::ranges::count(kernel.extents, Size(0)) == 0, "an extent is 0");
  const auto checkAccess = [&](const Access& access) {
    check(access.address.strides.size() == kernel.extents.size(), "an access needs a stride for each axis");
  };
  for (int id = 0; id < std::ssize(kernel.terms); ++id) {
    const Term& term = kernel.terms[id];
    for (const int operand : term.operands)
      check(operand >= 0 && operand < id, "a term comes before its operand");
    check(term.kind != Term::Kind::Product || kernel.product.has_value(), "a term refers to no product");
    if (term.kind == Term::Kind::Load) checkAccess(term.access);
  }
  const auto checkStore = [&](const Store& store) {
    checkAccess(store.access);
    check(store.term >= 0 && store.term < std::ssize(kernel.terms) &&
              kernel.terms[store.term].dtype == store.access.dtype,
          "a store has no term of its dtype");
  };
  for (const Store& store : kernel.stores) {
    checkStore(store);
    check(!hasRepeats(kernel.extents, store.access.address.strides), "two points store to one element");
  }
  if (kernel.reduction) checkStore(kernel.reduction->result);
  if (kernel.scan) checkStore(kernel.scan->result);
  if (kernel.scatter) checkStore(kernel.scatter->target);
}

template <class BuffersOf>
std::vector<size_t> usersOf(const Schedule& schedule, int buffer, BuffersOf buffersOf) {
  std::vector<size_t> users;
  for (size_t i = 0; i < schedule.items.size(); ++i) {
    if (schedule.buffers.ownersOf(std::visit(buffersOf, schedule.items[i])).contains(buffer))
      users.push_back(i);
  }
  return users;
}

}  // namespace

std::vector<size_t> Schedule::readersOf(int buffer) const {
  return usersOf(*this, buffer, [](const auto& item) { return item.buffersRead(); });
}

std::vector<size_t> Schedule::writersOf(int buffer) const {
  return usersOf(*this, buffer, [](const auto& item) { return item.buffersWritten(); });
}

std::set<int> Chain::buffersRead() const {
  std::set<int> all;
  for (const Kernel& kernel : kernels) all.merge(kernel.buffersRead());
  return all;
}

std::set<int> Chain::buffersWritten() const {
  std::set<int> all;
  for (const Kernel& kernel : kernels) all.merge(kernel.buffersWritten());
  return all;
}

std::set<int> ExternalCall::buffersRead() const {
  std::set<int> all;
  for (const Operand& operand : operands) all.insert(operand.buffer);
  return all;
}

void DataFlowChecker::step(size_t number, const std::set<int>& reads, const std::set<int>& writes,
                           bool isInTile) {
  const Checker check{"step ", number};
  for (const int id : reads) {
    check(buffers_[id].storage == Storage::Input || written_.contains(id) || buffers_[id].bytes == 0,
          "it reads a buffer that nothing has written");
    check(buffers_[id].isUpdated || !writes.contains(id), "it reads a buffer that it writes");
    check(isInTile || buffers_[id].storage != Storage::Tile, "it reads a tile from outside its loop");
  }
  for (const int id : writes)
    check(buffers_[id].storage != Storage::Input || buffers_[id].isUpdated, "it writes to an input");
  written_.insert(writes.begin(), writes.end());
}

void DataFlowChecker::finish() const {
  for (int id = 0; id < std::ssize(buffers_); ++id)
    Checker{"buffer b", static_cast<size_t>(id)}(
        buffers_[id].storage != Storage::Output || written_.contains(id) || buffers_[id].bytes == 0,
        "a result is never written");
}

void verify(const Schedule& schedule) {
  const Buffers& buffers = schedule.buffers;
  DataFlowChecker flow(buffers);
  size_t number = 0;
  const auto visitKernel = [&](const Kernel& kernel, bool isInTile) {
    verifyKernel(kernel, {"step ", number});
    flow.step(number++, buffers.ownersOf(kernel.buffersRead()), buffers.ownersOf(kernel.buffersWritten()),
              isInTile);
  };
  for (const Schedule::Item& item : schedule.items) {
    if (const auto* call = std::get_if<ExternalCall>(&item)) {
      flow.step(number++, call->buffersRead(), call->buffersWritten(), /*isInTile=*/false);
    } else if (const auto* chain = std::get_if<Chain>(&item)) {
      for (const Kernel& kernel : chain->kernels) visitKernel(kernel, /*isInTile=*/true);
    } else {
      visitKernel(std::get<Kernel>(item), /*isInTile=*/false);
    }
  }
  flow.finish();
}

}  // namespace torchgraft::cpu

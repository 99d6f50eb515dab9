#include "csrc/cpu/schedule/lift_subnormals.h"

#include <algorithm>

#include "csrc/tensor/scalar_function.h"

namespace torchgraft::cpu {
namespace {

/// The smallest number then stays normal when a weight of 2^-25 multiplies it.
constexpr double kScale = 0x1p48;

/// The comparisons also take a subnormal number for zero where the host has asked for that.
Tensor lift(Tensor x) {
  const Tensor isSubnormal = abs(x) < 0x1p-126;
  const Tensor steps = abs(x).bitcast(DType::Int32).cast(DType::Float32);
  const Tensor small = select(x > 0, steps, select(x < 0, -steps, 0));
  return select(isSubnormal, small, x) * select(isSubnormal, x.constant(0x1p-149 * kScale), kScale);
}

constexpr ScalarFunction kLift("lift", lift);

/// Whether the term is an exponential, or a multiple of one.
bool mayUnderflow(const Kernel& kernel, int id, int depth = 4) {
  const Term& term = kernel.terms[id];
  if (term.kind != Term::Kind::Operation || depth == 0) return false;
  if (term.op == Op::Apply) return term.function->name() == "exp";
  return (term.op == Op::Mul || term.op == Op::Cast || term.op == Op::Select) &&
         std::ranges::any_of(term.operands,
                             [&](int operand) { return mayUnderflow(kernel, operand, depth - 1); });
}

bool multipliesByWeight(const Kernel& kernel, int buffer) {
  return kernel.product && kernel.product->left.access.buffer == buffer && kernel.product->right.isFrozen;
}

/// Scales the kernel's product down. It bails out if that is not finite, which the scale may have caused.
void dropProduct(Kernel& kernel) {
  const auto sum = static_cast<int>(std::ranges::find(kernel.terms, Term::Kind::Product, &Term::kind) -
                                    kernel.terms.begin());
  const auto literal = [](double value) {
    return Term{
        .kind = Term::Kind::Literal, .dtype = DType::Float32, .literal = encode(DType::Float32, value)};
  };
  const auto operation = [&](Op op, std::vector<int> operands) {
    for (int& operand : operands) operand += sum;
    return Term{Term::Kind::Operation, resultType(op, DType::Float32), op, nullptr, std::move(operands)};
  };
  const std::array added{operation(Op::Abs, {0}),        literal(kInfinity),  operation(Op::Less, {1, 2}),
                         operation(Op::Require, {3, 0}), literal(1 / kScale), operation(Op::Mul, {4, 5})};
  const auto renumber = [&](int& id) { id += id >= sum ? static_cast<int>(added.size()) : 0; };
  for (Term& term : kernel.terms) std::ranges::for_each(term.operands, renumber);
  for (Store& store : kernel.stores) renumber(store.term);
  kernel.terms.insert(kernel.terms.begin() + sum + 1, added.begin(), added.end());
}

void liftStore(Kernel& producer, size_t position, Schedule& schedule) {
  const Store store = producer.stores[position];
  const int plain = store.access.buffer;
  const Buffer buffer = schedule.buffers[plain];
  if (store.access.dtype != DType::Float32 || !mayUnderflow(producer, store.term) || buffer.isUpdated ||
      buffer.bytes != product(producer.extents) * bytesOf(DType::Float32))
    return;
  int lifted = -1;
  for (Schedule::Item& item : schedule.items) {
    auto* reader = std::get_if<Kernel>(&item);
    if (reader == nullptr || !multipliesByWeight(*reader, plain)) continue;
    if (lifted < 0) lifted = schedule.buffers.add({buffer.bytes});
    reader->product->left.access.buffer = lifted;
    dropProduct(*reader);
  }
  if (lifted < 0) return;
  producer.terms.push_back({Term::Kind::Operation, DType::Float32, Op::Apply, &kLift, {store.term}});
  const Store scaled{static_cast<int>(producer.terms.size()) - 1,
                     {lifted, DType::Float32, store.access.address}};
  if (buffer.storage == Storage::Arena && schedule.readersOf(plain).empty()) {
    producer.stores[position] = scaled;
  } else {
    producer.stores.push_back(scaled);
  }
}

}  // namespace

void liftSubnormals(Schedule& schedule) {
  for (Schedule::Item& item : schedule.items) {
    auto* kernel = std::get_if<Kernel>(&item);
    for (size_t i = kernel != nullptr ? kernel->stores.size() : 0; i-- > 0;) liftStore(*kernel, i, schedule);
  }
}

}  // namespace torchgraft::cpu

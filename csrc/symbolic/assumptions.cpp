#include "csrc/symbolic/assumptions.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace torchgraft::symbolic {
namespace {

using tensor::Size;

int64_t floorDivide(int64_t a, int64_t b) {
  return a / b - (a % b < 0 ? 1 : 0);
}

}  // namespace

std::optional<std::vector<int64_t>> SizeGuard::admit(std::span<const int64_t> call) const {
  if (call.size() != signature.size()) return std::nullopt;
  std::vector<int64_t> values(call.begin(), call.end());
  const auto valueOf = [&](const Size& size) { return size.evaluate([&](int id) { return values[id]; }); };
  for (const auto& [id, operands] : quotients) {
    if (valueOf(operands.second) <= 0) return std::nullopt;
    values.resize(id + 1);
    values[id] = floorDivide(valueOf(operands.first), valueOf(operands.second));
  }
  const bool holds =
      std::ranges::equal(signature, call, {}, valueOf) &&
      std::ranges::all_of(less, [&](const Pair& p) { return valueOf(p.first) < valueOf(p.second); }) &&
      std::ranges::all_of(unequal, [&](const Pair& p) { return valueOf(p.first) != valueOf(p.second); });
  return holds ? std::optional(std::move(values)) : std::nullopt;
}

Corner SizeGuard::cornerOf(std::span<const int64_t> symbols) const {
  const auto valueOf = [&](const Size& size) { return size.evaluate([&](int id) { return symbols[id]; }); };
  Corner corner;
  for (const auto& [a, b] : distinct) corner.push_back(valueOf(a) == valueOf(b));
  return std::ranges::count(corner, true) > 0 ? corner : Corner();
}

Assumptions::Assumptions(std::span<const int64_t> example)
    : expected_(example.begin(), example.end()), examples_(example.begin(), example.end()) {}

Size Assumptions::vary(size_t position) {
  const auto id = static_cast<int>(position);
  const Size symbol = expected_[id] = Size::symbol(id, typical_[id] = examples_[id]);
  guardExtent(symbol);
  return symbol;
}

Size Assumptions::newSymbol(int64_t example) {
  examples_.push_back(example);
  return Size::symbol(static_cast<int>(examples_.size()) - 1, example);
}

Size Assumptions::placeholder(int64_t example) {
  return newSymbol(example);
}

void Assumptions::define(const Size& placeholder, const Size& size) {
  definitions_[placeholder.symbols().front()] = size;
}

int64_t Assumptions::exampleOf(const Size& size) const {
  return size.evaluate([&](int id) { return examples_[id]; });
}

bool Assumptions::guardLess(const Size& a, const Size& b) {
  const bool holds = exampleOf(a) < exampleOf(b);
  if (!(a - b).isConstant()) less_.insert(holds ? Pair(a, b) : Pair(b - 1, a));
  return holds;
}

bool Assumptions::guardEqual(const Size& a, const Size& b) {
  const bool holds = exampleOf(a) == exampleOf(b);
  if (!(a - b).isConstant()) (holds ? equal_ : unequal_).emplace(a, b);
  return holds;
}

bool Assumptions::guardEqualForLayout(const Size& a, const Size& b) {
  if (exampleOf(a) == exampleOf(b)) return guardEqual(a, b);
  if (!(a - b).isConstant()) distinct_.emplace(a, b);
  return false;
}

bool Assumptions::guardExtent(const Size& size) {
  if (exampleOf(size) > 1) return guardLess(0, size) && !guardEqualForLayout(size, 1);
  isExampleTooSmall_ |= exampleOf(size) == 1 && !size.isConstant();
  return false;
}

int64_t Assumptions::guardValue(const Size& size) {
  guardEqual(size, exampleOf(size));
  return exampleOf(size);
}

void Assumptions::guardAllValues() {
  for (const auto& [id, typical] : typical_) guardValue(Size::symbol(id, examples_[id]));
}

void Assumptions::guardEndsWith(const tensor::Sizes& sizes, const tensor::Sizes& last) {
  for (auto a = last.rbegin(), b = sizes.rbegin(); a != last.rend() && b != sizes.rend(); ++a, ++b) {
    if (*a != 1) guardEqual(*a, *b);
  }
}

Size Assumptions::divide(const Size& a, const Size& b) {
  if (!guardLess(0, b)) return divide(a * -1, -guardValue(b));
  if (a.isConstant() && b.isConstant()) return floorDivide(a.constant(), b.constant());
  const Size quotient = newSymbol(floorDivide(exampleOf(a), exampleOf(b)));
  divisions_[quotient.symbols().front()] = {a, b};
  return quotient;
}

Size Assumptions::resolve(const Size& size) {
  return size.evaluate([&](int id) {
    const auto known = resolved_.find(id);
    return known != resolved_.end() ? known->second : resolved_.emplace(id, resolveSymbol(id)).first->second;
  });
}

Size Assumptions::resolveSymbol(int id) {
  if (const auto definition = definitions_.find(id); definition != definitions_.end())
    return resolve(definition->second);
  if (const auto typical = typical_.find(id); typical != typical_.end())
    return Size::symbol(id, typical->second);
  const auto [a, b] = divisions_.at(id);
  return resolveQuotient(resolve(a), resolve(b));
}

/// Whole multiples come out first, so that (n - 1) / 2 + 1 and (n + 1) / 2 are seen to be one size.
Size Assumptions::resolveQuotient(const Size& a, const Size& b) {
  const auto symbolFor = [](int id, const Pair& operands) {
    return Size::symbol(
        id, floorDivide(operands.first.typical(), std::max<int64_t>(operands.second.typical(), 1)));
  };
  Size whole = a / b;
  if (b.isConstant()) whole += floorDivide((a % b).evaluate([](int) { return int64_t{0}; }), b.constant());
  const Size rest = a - whole * b;
  if (rest == 0 || (rest.isConstant() && b.isConstant())) return whole;
  // And n / 2 / 2 is n / 4.
  for (const auto& [operands, id] : quotients_) {
    const Size addend = rest - symbolFor(id, operands);
    if (addend.isConstant() && b.isConstant() && operands.second.isConstant() &&
        operands.second * b < INT32_MAX)
      return whole + resolveQuotient(operands.first + addend * operands.second, operands.second * b);
  }
  // A symbol stands for a positive number.
  if (const int64_t example = floorDivide(exampleOf(rest), exampleOf(b)); example < 1) {
    isExampleTooSmall_ |= example == 0 && b.isConstant();
    guardLess(rest, b * example);
    guardLess(rest, b * (example + 1));
    return whole + example;
  }
  guardLess(rest, b);
  const auto [entry, isNew] = quotients_.try_emplace({rest, b});
  if (isNew) entry->second = divide(rest, b).symbols().front();
  return whole + symbolFor(entry->second, entry->first);
}

void Assumptions::unify(const Size& a, const Size& b) {
  if (exampleOf(a) != exampleOf(b)) throw std::logic_error("sizes that have to be equal are not");
  const Size zero = resolve(a - b);
  const std::vector<int> ids = zero.symbols();
  const bool isOfInputs = std::ranges::all_of(ids, [&](int id) { return typical_.contains(id); });
  const bool isSolved =
      isOfInputs ? std::any_of(ids.rbegin(), ids.rend(), [&](int id) { return solveFor(id, zero); })
                 : removeQuotientFrom(zero);
  if (!isSolved) fixInputsOf(zero);
  forgetResolutions();
}

bool Assumptions::solveFor(int id, const Size& zero) {
  const Size symbol = resolveSymbol(id);
  const Size factor = zero / symbol;
  const Size rest = zero % symbol;
  if (std::ranges::count(factor.symbols(), id) > 0 || exampleOf(factor) == 0 || rest % factor != 0)
    return false;
  definitions_[id] = rest / factor * -1;
  return true;
}

/// A U-Net joins n with n / 2 * 2. That holds of every n that is even, so only its remainder has to be fixed.
bool Assumptions::removeQuotientFrom(const Size& size) {
  return std::ranges::any_of(size.symbols(), [&](int id) {
    if (typical_.contains(id)) return false;
    const auto [dividend, divisor] = divisions_.at(id);
    if (removeQuotientFrom(dividend)) return true;
    const auto isFree = [&](int one) { return typical_.contains(one); };
    if (!divisor.isConstant() || !std::ranges::all_of(dividend.symbols(), isFree)) return false;
    for (const int one : dividend.symbols()) fixRemainder(one, divisor.constant());
    return true;
  });
}

void Assumptions::fixRemainder(int id, int64_t divisor) {
  const int64_t example = examples_[id];
  definitions_[id] = example;
  isExampleTooSmall_ |= example < divisor;
  if (example < divisor) return;
  const Size multiple = newSymbol(example / divisor);
  definitions_[id] = multiple * divisor + example % divisor;
  const int own = multiple.symbols().front();
  typical_[own] = typical_[id] / divisor;
  multiples_[own] = {Size::symbol(id, example), divisor};
  guardLess(0, multiple);
}

void Assumptions::fixInputsOf(const Size& size) {
  for (const int id : size.symbols()) {
    if (typical_.contains(id)) {
      definitions_[id] = examples_[id];
    } else {
      fixInputsOf(divisions_.at(id).first);
      fixInputsOf(divisions_.at(id).second);
    }
  }
}

void Assumptions::forgetResolutions() {
  resolved_.clear();
  quotients_.clear();
}

bool Assumptions::settle(int64_t typicalSize) {
  bool isNews = false;
  for (const auto& [a, b] : equal_) {
    if (resolve(a - b) == 0) continue;
    unify(a, b);
    isNews = true;
  }
  return isNews || (!std::exchange(isEnlarged_, true) && enlargeTypicalSizes(typicalSize));
}

/// The typical sizes must be ones that the plan serves, or a size might seem to be negative.
bool Assumptions::enlargeTypicalSizes(int64_t least) {
  const auto isServed = [&] {
    forgetResolutions();
    const auto gap = [&](const Pair& pair) { return resolve(pair.second - pair.first).typical(); };
    return std::ranges::all_of(less_, [&](const Pair& pair) { return gap(pair) > 0; });
  };
  bool hasTried = false;
  for (auto& [id, typical] : typical_) {
    int64_t unit = 1;
    for (int one = id; multiples_.contains(one); one = multiples_[one].first.symbols().front())
      unit *= multiples_[one].second.constant();
    if (definitions_.contains(id) || typical * unit >= least) continue;
    typical = tensor::ceilDiv(least, unit);
    if (!isServed()) typical = examples_[id];
    forgetResolutions();
    hasTried = true;
  }
  return hasTried;
}

SizeGuard Assumptions::guard() {
  SizeGuard guard{.signature = {}, .quotients = multiples_};
  for (const Size& size : expected_) guard.signature.push_back(resolve(size));
  const auto copyResolved = [&](const std::set<Pair>& from, std::set<Pair>& to) {
    for (size_t count = 0; std::exchange(count, from.size()) != from.size();) {  // Resolving can add more.
      for (const auto& [a, b] : from) {
        if (!resolve(a - b).isConstant()) to.emplace(resolve(a), resolve(b));
      }
    }
  };
  copyResolved(unequal_, guard.unequal);
  copyResolved(distinct_, guard.distinct);
  copyResolved(less_, guard.less);
  for (const auto& [operands, id] : quotients_) guard.quotients[id] = operands;
  return guard;
}

}  // namespace torchgraft::symbolic

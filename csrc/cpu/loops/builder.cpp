#include "csrc/cpu/loops/builder.h"

#include <algorithm>

#include "csrc/cpu/machine_model/machine_model.h"

namespace torchgraft::cpu {

DType Value::dtype() const {
  return (*builder)[*this].dtype;
}

int Value::lanes() const {
  return (*builder)[*this].lanes;
}

Value Value::constant(const Size& value) const {
  return builder->size(value).cast(dtype());
}

Value Value::cast(DType dtype) const {
  return dtype == this->dtype() ? *this : builder->elementwise(Op::Cast, dtype, {*this});
}

Value Value::apply(Op op, const Values& operands) {
  return operands.back().builder->elementwise(op, resultType(op, operands.back().dtype()), operands);
}

Builder::Builder() : scopes_(1) {}

Value Builder::literal(DType dtype, int64_t encoded) {
  return emitPure({.code = Code::Constant, .dtype = dtype, .immediates = {encoded}});
}

Value Builder::size(const Size& size) {
  if (size.isConstant()) return index(size.constant());
  const int64_t position = std::ranges::find(sizes_, size) - sizes_.begin();
  if (position == std::ssize(sizes_)) sizes_.push_back(size);
  return emitPure({.code = Code::Size, .immediates = {position}});
}

Value Builder::parameter(int position, DType dtype, Code code) {
  return emitPure({.code = code, .dtype = dtype, .immediates = {position}});
}

Value Builder::workspace(DType dtype, int64_t elements) {
  const int64_t offset = function_.workspaceBytes;
  function_.workspaceBytes += roundUp(elements * bytesOf(dtype), kAlignment);
  return emitPure({.code = Code::Workspace, .dtype = dtype, .immediates = {offset}});
}

std::optional<int64_t> Builder::knownIndex(Value value) const {
  const Instruction& instruction = (*this)[value];
  if (instruction.code != Code::Constant || instruction.dtype != DType::Int64) return std::nullopt;
  return instruction.immediates[0];
}

/// Only identities that also hold when integers wrap around.
std::optional<Value> Builder::foldIndex(Op op, const Values& operands) {
  if (const Instruction& first = (*this)[operands[0]]; op == Op::Select && first.code == Code::Constant) {
    return splat(operands[first.immediates[0] != 0 ? 1 : 2],
                 std::max(operands[1].lanes(), operands[2].lanes()));
  }
  if (operands.size() != 2) return std::nullopt;
  const auto a = knownIndex(operands[0]);
  const auto b = knownIndex(operands[1]);
  if (a && b) {
    if (op == Op::Add || op == Op::Sub) return size(op == Op::Add ? Size(*a) + *b : Size(*a) - *b);
    if (op == Op::Mul) return size(Size(*a) * *b);
    if ((op == Op::Div || op == Op::Rem) && *b > 0) return index(op == Op::Div ? *a / *b : *a % *b);
    if (op == Op::Equal || op == Op::Less) return literal(DType::Bool, op == Op::Equal ? *a == *b : *a < *b);
  }
  if (op == Op::Add && a == 0) return operands[1];
  if (((op == Op::Add || op == Op::Sub) && b == 0) || ((op == Op::Mul || op == Op::Div) && b == 1))
    return operands[0];
  if (operands[0].lanes() > 1 || operands[1].lanes() > 1) return std::nullopt;
  if ((op == Op::Mul && (a == 0 || b == 0)) || (op == Op::Rem && b == 1)) return index(0);
  if (op == Op::Sub && operands[0].id == operands[1].id && operands[0].dtype() == DType::Int64)
    return index(0);
  return std::nullopt;
}

Value Builder::elementwise(Op op, DType dtype, const Values& operands) {
  if (const auto folded = foldIndex(op, operands)) return *folded;
  Instruction instruction{.code = Code::Elementwise, .dtype = dtype, .op = op};
  for (const Value operand : operands) instruction.lanes = std::max(instruction.lanes, operand.lanes());
  for (const Value operand : operands) instruction.operands.push_back(splat(operand, instruction.lanes).id);
  return emitPure(std::move(instruction));
}

Value Builder::addDot(Value left, Value right, Value sum) {
  const int lanes = sum.lanes();
  return emitPure({Code::Dot, sum.dtype(), lanes, {splat(left, lanes).id, splat(right, lanes).id, sum.id}});
}

Value Builder::splat(Value value, int lanes) {
  if (value.lanes() == lanes) return value;
  return emitPure({.code = Code::Splat, .dtype = value.dtype(), .lanes = lanes, .operands = {value.id}});
}

Value Builder::shuffle(Value a, Value b, int lanes, const std::function<int64_t(int)>& source) {
  std::vector<int64_t> picks(lanes);
  for (int lane = 0; lane < lanes; ++lane) picks[lane] = source(lane);
  return emitPure({Code::Shuffle, a.dtype(), lanes, {a.id, b.id}, picks});
}

Value Builder::zip(Value a, Value b, bool isUpper) {
  const int lanes = a.lanes();
  return shuffle(a, b, lanes, [&](int i) { return (isUpper ? lanes / 2 : 0) + i / 2 + i % 2 * lanes; });
}

Value Builder::fold(Value value, int lanes, const std::function<Value(Value, Value)>& combine) {
  for (int half = value.lanes() / 2; half >= lanes; half /= 2) {
    const Value low = shuffle(value, value, half, [](int i) { return i; });
    value = combine(low, shuffle(value, value, half, [&](int i) { return half + i; }));
  }
  return value;
}

Value Builder::pad(Value value, int lanes, Value filler) {
  const int count = value.lanes();
  if (count == lanes) return value;
  const Value vector = splat(value, std::max(count, 2));
  return shuffle(vector, splat(filler, vector.lanes()), lanes,
                 [&](int i) { return i < count ? i : vector.lanes(); });
}

Width Builder::widthOf(Value count, int lanes) {
  const auto known = knownIndex(count);
  if (known) return {static_cast<int>(std::min<int64_t>(*known, lanes))};
  return lanes == 1 ? Width{} : Width{lanes, atMost(count, lanes)};
}

Value Builder::laneNumbers(DType dtype, int lanes) {
  return emitPure({Code::Lanes, dtype, lanes});
}

Value Builder::maskOf(const Width& width) {
  return laneNumbers(DType::Int32, width.lanes) < width.count->cast(DType::Int32);
}

Value Builder::within(const Width& width, Value value, Value filler) {
  return width.count ? select(maskOf(width), value, filler) : value;
}

Value Builder::repeatFirstLane(const Width& width, Value value) {
  return width.count ? within(width, value, shuffle(value, value, width.lanes, [](int) { return 0; }))
                     : value;
}

/// Unless adjacent lanes can be masked, those that are not in use do again what the first does.
Instruction Builder::access(Code code, Value pointer, Value offset, const Width& width, const Size& stride) {
  Instruction instruction{code, pointer.dtype(), width.lanes, {pointer.id, offset.id}, {1}};
  const bool isGather = offset.lanes() > 1;
  if (width.lanes == 1 || (!isGather && stride == 1)) {
    if (width.count && width.lanes > 1) instruction.operands.push_back(maskOf(width).id);
  } else if (stride.isConstant() && !width.count) {
    instruction.immediates = {stride.constant()};
    if (isGather) instruction.operands = {pointer.id, index(0).id, offset.id};
  } else {
    Value spread = isGather ? offset : index(0);
    if (stride != 0) spread = spread + laneNumbers(DType::Int64, width.lanes) * stride;
    instruction.immediates = {0};
    instruction.operands = {pointer.id, (isGather ? index(0) : offset).id, repeatFirstLane(width, spread).id};
  }
  return instruction;
}

Value Builder::load(Value pointer, Value offset, const Width& width, const Size& stride) {
  const bool isScalar = stride == 0 && offset.lanes() == 1;
  Instruction instruction = access(Code::Load, pointer, offset, isScalar ? Width{} : width, stride);
  return (*this)[pointer].code != Code::Parameter ? emitHere(std::move(instruction))
                                                  : emitPure(std::move(instruction));
}

void Builder::store(Value pointer, Value offset, Value value, const Size& stride,
                    std::optional<Value> count) {
  const Width width{value.lanes(), value.lanes() > 1 ? count : std::nullopt};
  Instruction instruction = access(Code::Store, pointer, offset, width, stride);
  instruction.operands.insert(instruction.operands.begin(),
                              (stride == 1 ? value : repeatFirstLane(width, value)).id);
  emitHere(std::move(instruction));
}

void Builder::prefetch(Value pointer, Value offset) {
  emitHere({Code::Prefetch, pointer.dtype(), 1, {pointer.id, offset.id}});
}

Values Builder::loop(Value begin, Value end, int64_t step, const Values& initial,
                     const std::function<Values(Value, const Values&)>& body) {
  const auto first = knownIndex(begin);
  const auto last = knownIndex(end);
  if (first && last && *first + step >= *last) return *first < *last ? body(begin, initial) : initial;

  scopes_.push_back({.body = {}, .known = {}, .floor = scopes_.back().floor});
  const Value counter = emitHere({.code = Code::Index});
  Values carried;
  for (const Value value : initial) {
    carried.push_back(emitHere({Code::Carry, value.dtype(), value.lanes(), {value.id}}));
  }
  const Values results = body(counter, carried);
  Instruction loop{.code = Code::Loop, .operands = {begin.id, end.id}, .immediates = {step}};
  for (const Value next : results) loop.operands.push_back(next.id);
  close(std::move(loop));
  for (Value& value : carried) value = emitHere({Code::Result, value.dtype(), value.lanes(), {value.id}});
  return carried;
}

void Builder::loop(Value begin, Value end, int64_t step, const std::function<void(Value)>& body) {
  loop(begin, end, step, {}, [&](Value counter, const Values&) {
    body(counter);
    return Values{};
  });
}

void Builder::forEachVector(Value begin, Value end, int lanes, int tailLanes,
                            const std::function<void(Value, Width)>& body) {
  const Value whole = begin + (end - begin) / lanes * lanes;
  loop(begin, whole, lanes, [&](Value i) { body(i, {lanes}); });
  const int step = knownIndex(whole) ? lanes : std::min(lanes, tailLanes);
  loop(whole, end, step, [&](Value i) { body(i, widthOf(end - i, step)); });
}

void Builder::when(Value condition, const std::function<void()>& body) {
  if ((*this)[condition].code == Code::Constant) {
    if ((*this)[condition].immediates[0] != 0) body();
    return;
  }
  scopes_.push_back({.body = {}, .known = {}, .floor = scopes_.size()});
  body();
  close({.code = Code::If, .operands = {condition.id}});
}

Function Builder::finish() && {
  function_.body = std::move(scopes_.front().body);
  return std::move(function_);
}

Value Builder::emitPure(Instruction instruction) {
  size_t scope = instruction.operands.empty() ? 0 : scopes_.back().floor;
  for (const int operand : instruction.operands) scope = std::max(scope, scopeOf_[operand]);
  const auto [entry, isNew] = scopes_[scope].known.try_emplace(instruction);
  if (isNew) entry->second = emitIn(scope, std::move(instruction)).id;
  return {this, entry->second};
}

/// A loop joins its parent only when it is closed, so whatever moves out of it comes before it.
Value Builder::emitIn(size_t scope, Instruction instruction) {
  const auto id = static_cast<int>(function_.instructions.size());
  function_.instructions.push_back(std::move(instruction));
  scopeOf_.push_back(scope);
  scopes_[scope].body.push_back(id);
  return {this, id};
}

void Builder::close(Instruction owner) {
  owner.body = std::move(scopes_.back().body);
  scopes_.pop_back();
  emitHere(std::move(owner));
}

}  // namespace torchgraft::cpu

#include "csrc/cpu/loops/loop_ir.h"

#include <array>
#include <map>
#include <ostream>
#include <string>

#include "csrc/tensor/verify.h"

namespace torchgraft::cpu {
namespace {

std::string_view mnemonic(const Instruction& instruction) {
  constexpr std::array kNames{"constant",  "lanes", "size",  "first_task", "end_task", "parameter", "target",
                              "workspace", "",      "dot",   "splat",      "shuffle",  "load",      "store",
                              "prefetch",  "loop",  "index", "carry",      "result",   "if"};
  static_assert(kNames.size() == static_cast<size_t>(Code::If) + 1);
  return instruction.code == Code::Elementwise ? nameOf(instruction.op)
                                               : kNames.at(static_cast<size_t>(instruction.code));
}

void print(std::ostream& out, const Function& function, const std::vector<int>& body,
           const std::string& indent) {
  for (const int id : body) {
    const Instruction& instruction = function.instructions[id];
    const bool hasBody = instruction.code == Code::Loop || instruction.code == Code::If;
    out << indent;
    if (!hasBody && instruction.code != Code::Store) {
      out << '%' << id << ": " << nameOf(instruction.dtype);
      if (instruction.lanes > 1) out << 'x' << instruction.lanes;
      out << " = ";
    }
    out << mnemonic(instruction);
    for (const int operand : instruction.operands) out << " %" << operand;
    if (instruction.code == Code::Constant && isFloat(instruction.dtype)) {
      out << ' ' << std::bit_cast<double>(instruction.immediates[0]);
    } else {
      for (const int64_t immediate : instruction.immediates) out << ' ' << immediate;
    }
    out << '\n';
    if (hasBody) print(out, function, instruction.body, indent + "  ");
  }
}

class Verifier {
 public:
  explicit Verifier(const Function& function)
      : function_(function), isVisible_(function.instructions.size()) {}

  void verifyBody(const std::vector<int>& body) {
    for (const int id : body) {
      verifyInstruction(function_.instructions[id], {"instruction %", static_cast<size_t>(id)});
      isVisible_[id] = true;
    }
  }

 private:
  void verifyInstruction(const Instruction& instruction, Checker check) {
    const auto checkVisible = [&](size_t first, size_t end) {
      for (size_t i = first; i < end; ++i)
        check(isVisible_[instruction.operands[i]], "an operand is not defined here");
    };
    const auto operand = [&](size_t i) -> const Instruction& {
      return function_.instructions[instruction.operands.at(i)];
    };
    const size_t count = instruction.operands.size();
    if (instruction.code == Code::Result)
      return check(operand(0).code == Code::Carry, "it is not that of a Carry");

    // A loop's next values come from inside it.
    checkVisible(0, instruction.code == Code::Loop ? 2 : count);
    verifyBody(instruction.body);
    checkVisible(0, count);
    for (const int inner : instruction.body) isVisible_[inner] = false;

    if (instruction.code == Code::Elementwise) {
      check(count == operandCount(instruction.op), "it has the wrong number of operands");
      for (size_t i = 0; i < count; ++i) {
        check(operand(i).lanes == instruction.lanes, "an operand has another number of lanes");
        check(operand(i).dtype ==
                  (i == 0 && takesCondition(instruction.op) ? DType::Bool : operand(count - 1).dtype),
              "an operand has the wrong dtype");
      }
    } else if (instruction.code == Code::Load || instruction.code == Code::Store) {
      const Instruction& pointer = operand(instruction.code == Code::Store ? 1 : 0);
      check((pointer.code == Code::Parameter || pointer.code == Code::Target ||
             pointer.code == Code::Workspace) &&
                pointer.dtype == instruction.dtype,
            "it needs a pointer to its dtype");
      if (pointer.code != Code::Parameter) return;
      const auto [use, isNew] = useOfParameter_.try_emplace(pointer.immediates[0], instruction.code);
      check(use->second == instruction.code, "a parameter is both read and written");
    }
  }

  const Function& function_;
  std::vector<bool> isVisible_;
  std::map<int64_t, Code> useOfParameter_;
};

}  // namespace

void verify(const Function& function) {
  Verifier(function).verifyBody(function.body);
}

std::ostream& operator<<(std::ostream& out, const Function& function) {
  print(out, function, function.body, "  ");
  return out;
}

}  // namespace torchgraft::cpu

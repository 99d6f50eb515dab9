// The loop IR: structured SSA over explicit vectors. It is all that the code generator sees.
#pragma once

#include <compare>
#include <iosfwd>

#include "csrc/cpu/machine_model/machine_model.h"

namespace torchgraft::cpu {

enum class Code : uint8_t {
  Constant,   ///< immediates: the value, as encode() gives it.
  Lanes,      ///< 0, 1, 2, ...
  Size,       ///< One of the numbers that the function is called with. immediates: its position.
  FirstTask,  ///< Of the non-empty range of tasks that this call runs.
  EndTask,    ///< One past the last.
  Parameter,  ///< A pointer to memory that the function only reads or only writes. immediates: its position.
  Target,     ///< As Parameter, but to memory that it reads and writes.
  Workspace,  ///< A pointer to the calling thread's scratch memory. immediates: the offset in bytes.
  Elementwise,  ///< `op` of the operands.
  Dot,    ///< (left, right, sum), on whole registers: adds to each lane the products of the bytes in `right`,
          ///< which are signed, and as many parts of `left`: two signed ones, or four unsigned.
          ///< With a float32 sum, of any width, each lane of both holds two bfloat16.
  Splat,  ///< (scalar)
  Shuffle,  ///< (a, b). immediates: for each lane, which of the lanes of a, then b, it takes.
  Load,  ///< (pointer, offset[, lanes]). immediates: the distance between lanes. The last operand is a mask
         ///< for adjacent lanes, with zeros loaded where it is false, or else a further offset for each lane.
  Store,     ///< (value, pointer, offset[, lanes]), as Load.
  Prefetch,  ///< (pointer, offset), which need not be valid.

  Loop,    ///< (begin, end, next value of each Carry). immediates: the step.
  Index,   ///< First in a loop's body: its counter.
  Carry,   ///< (initial value). Follows the Index.
  Result,  ///< (a Carry of a finished loop): what it would have been in another round.
  If,      ///< (condition)
};

struct Instruction {
  Code code;
  DType dtype = DType::Int64;
  int lanes = 1;  ///< Any count: the code generator masks memory accesses, so tails need no special form.
  std::vector<int> operands = {};
  std::vector<int64_t> immediates = {};
  Op op = Op::Add;
  std::vector<int> body = {};

  auto operator<=>(const Instruction&) const = default;
};

struct Function {
  std::vector<Instruction> instructions;  ///< Operands and bodies refer to these by position.
  std::vector<int> body;
  int64_t workspaceBytes = 0;

  auto operator<=>(const Function&) const = default;
};

/// A compiled Function. It returns false if a Require failed.
using Entry = bool (*)(void* const* parameters, const int64_t* sizes, void* workspace, int64_t firstTask,
                       int64_t endTask);

std::ostream& operator<<(std::ostream& out, const Function& function);

/// Throws std::logic_error, naming the first instruction that breaks a rule.
void verify(const Function& function);

}  // namespace torchgraft::cpu

// A schedule says which kernels compute a program, in which order, and through which buffers.
#pragma once

#include <variant>

#include "csrc/cpu/schedule/buffers.h"
#include "csrc/cpu/schedule/tiling.h"

namespace torchgraft::cpu {

/// Kernels that all run on one tile before any moves on to the next. Their extents are those of a tile.
struct Chain {
  std::vector<Kernel> kernels;
  Tiling tiling;

  std::set<int> buffersRead() const;
  std::set<int> buffersWritten() const;
};

/// Runs code that the plan's owner knows as `callee`. That allocates the results.
struct ExternalCall {
  struct Operand {
    int buffer;
    Size offset;  ///< In bytes.
  };

  size_t callee = 0;
  std::vector<Operand> operands = {};
  std::vector<int> results = {};

  std::set<int> buffersRead() const;
  std::set<int> buffersWritten() const { return {results.begin(), results.end()}; }
};

struct Schedule {
  using Item = std::variant<Kernel, Chain, ExternalCall>;

  std::vector<Item> items;
  Buffers buffers;
  std::vector<int> arguments;  ///< The buffers of the program's arguments,
  std::vector<int> results;    ///< and of its results.

  /// The positions of the items that read the buffer, and that write it.
  std::vector<size_t> readersOf(int buffer) const;
  std::vector<size_t> writersOf(int buffer) const;
};

std::ostream& operator<<(std::ostream& out, const ExternalCall& call);
std::ostream& operator<<(std::ostream& out, const Schedule& schedule);

/// Throws std::logic_error, naming the first kernel or call that breaks a rule.
void verify(const Schedule& schedule);

/// Follows reads and writes in the order in which they happen.
class DataFlowChecker {
 public:
  explicit DataFlowChecker(const Buffers& buffers) : buffers_(buffers) {}

  /// For a kernel or a call. `number` names it in the error.
  void step(size_t number, const std::set<int>& reads, const std::set<int>& writes, bool isInTile);
  /// At the end, every result must have been written.
  void finish() const;

 private:
  const Buffers& buffers_;
  std::set<int> written_;
};

}  // namespace torchgraft::cpu

#pragma once

#include "csrc/cpu/schedule/kernel.h"

namespace torchgraft::cpu {

enum class Storage : uint8_t {
  Input,       ///< An argument or a packed weight.
  Output,      ///< One of the program's results, which kernels write.
  CallResult,  ///< Made by an external call. Unless it is a result, it is freed after its last use.
  Arena,       ///< An intermediate.
  Tile,        ///< One tile of an intermediate, in each thread's own memory.
  Moving,      ///< A pointer into another buffer that moves from tile to tile.
};

struct Buffer {
  Size bytes = 0;
  Storage storage = Storage::Arena;
  int movedFrom = -1;      ///< For a moving pointer: the buffer,
  Sizes tileStrides = {};  ///< and the bytes for one step along each of the chain's axes.

  bool isUpdated = false;  ///< A loop, a scatter or a write changes it after it has been filled.
  std::optional<WinogradFilters> filters = {};  ///< As in Node. It exists only in packed form.

  bool isIntermediate() const { return storage == Storage::Arena || storage == Storage::Tile; }
};

/// Indexed by Access::buffer. The first are those of a program's nodes, and passes append more.
class Buffers : public std::vector<Buffer> {
 public:
  Buffers() = default;
  explicit Buffers(const Program& program) {
    for (const Node& node : program.nodes())
      push_back({product(node.sizes) * bytesOf(node.dtype),
                 node.kind == Node::Kind::CallResult ? Storage::CallResult : Storage::Arena});
    for (const Node& node : program.nodes()) {
      const size_t updated = node.body ? node.body->program.results().size() : node.isUpdate() ? 1 : 0;
      for (size_t i = 0; i < updated; ++i) (*this)[program.nodes()[node.operands[i]].base].isUpdated = true;
    }
    for (const int id : program.arguments()) {
      (*this)[id].storage = Storage::Input;
      (*this)[id].filters = program.nodes()[id].filters;
    }
    for (const int id : program.results()) {
      if ((*this)[id].storage == Storage::Arena) (*this)[id].storage = Storage::Output;
    }
  }

  /// The buffer whose memory this one is.
  int ownerOf(int id) const { return (*this)[id].storage == Storage::Moving ? (*this)[id].movedFrom : id; }

  std::set<int> ownersOf(const std::set<int>& ids) const {
    std::set<int> owners;
    for (const int id : ids) owners.insert(ownerOf(id));
    return owners;
  }

  int add(Buffer buffer) {
    push_back(std::move(buffer));
    return static_cast<int>(size()) - 1;
  }
};

}  // namespace torchgraft::cpu

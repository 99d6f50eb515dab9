// Tensor programs: what a plan computes, as a graph of a few primitives.
#pragma once

#include <functional>
#include <iosfwd>
#include <map>
#include <stdexcept>

#include "csrc/tensor/formula.h"
#include "csrc/tensor/layout.h"
#include "csrc/tensor/winograd.h"

namespace torchgraft::tensor {

class Program;
class ScalarFunction;
struct LoopBody;

/// A node of a program. Elementwise operations broadcast, and never convert types.
struct Tensor {
  Program* program = nullptr;
  int id = -1;

  DType dtype() const;
  Sizes sizes() const;
  Sizes strides() const;    ///< That it would have in memory.
  bool isFrozen() const;    ///< Also of a frozen tensor that has been widened.
  bool isSupplied() const;  ///< Its elements are in the memory of an argument or of a call's result.
  int64_t rank() const { return std::ssize(sizes()); }
  template <class Number>
  Tensor constant(Number value) const;
  Tensor constant(const Size& value) const;
  Tensor cast(DType dtype) const;
  Tensor bitcast(DType dtype) const;
  static Tensor apply(Op op, const std::vector<Tensor>& operands);
};

struct Node {
  enum class Kind : uint8_t {
    Argument,  ///< Memory that the caller supplies.
    Literal,
    Map,       ///< `op` of operands that have this node's sizes.
    View,      ///< Its operand at the position `indices`. It needs no memory.
    Strided,   ///< Reads the memory of `base` with other strides.
    Assembly,  ///< Of parts that lie at `origins`, and together cover it once.
    Gather,    ///< (table, offset): the table's element that lies `offset` in memory after the one at
               ///< `indices`.
    Reduce,   ///< (x[, begin, end]): over the dimensions in which this node has size 1, or that range of one.
    Scan,     ///< (x): its running sums along `dim`. Those of float32 are taken in float64.
    Product,  ///< (left, right): the sum of their product over the dimensions that follow this node's own.
    History,  ///< (first): room for a loop's state before each round and after the last.
    CallResult,  ///< Memory that the Call before it supplies.

    // These have no elements. Only Strided nodes after them read what they write.
    Call,     ///< Runs `callee` on operands in memory.
    Scatter,  ///< (target, values, offset): combines each value in turn with the element that a Gather would
              ///< read.
    Write,    ///< (target, values): stores the values where the target's elements are.
    Loop,     ///< (histories..., sequences...): runs `body` on each position along their first dimension in
              ///< turn.
  };

  Kind kind;
  DType dtype;
  Sizes sizes;
  std::vector<int> operands = {};
  Op op = Op::Cast;
  const ScalarFunction* function = nullptr;  ///< For Op::Apply.
  size_t callee = 0;
  size_t dim = 0;
  std::shared_ptr<const LoopBody> body = nullptr;
  Reducer reducer = Reducer::Sum;
  std::vector<Sizes> origins = {};
  Size literal = 0;  ///< As encode() gives it. Only an Int64 can be symbolic.
  IndexMap indices = {};
  bool isFrozen = false;                ///< An argument that seldom changes, and so is worth packing.
  std::optional<Margins> margins = {};  ///< Of a product's left operand.
  /// Of a frozen argument that stands for the transform of what the caller supplies. Only products may read
  /// it.
  std::optional<WinogradFilters> filters = {};

  /// Where the elements are, if the node `base` is given memory.
  int base = -1;
  Affine address = {};

  auto operator<=>(const Node&) const = default;

  /// No kernel computes it, and its layout is not ours to choose.
  bool isSupplied() const { return kind == Kind::Argument || kind == Kind::CallResult; }
  bool hasEffect() const { return kind >= Kind::Call; }
  /// It changes the memory of its first operand.
  bool isUpdate() const { return kind == Kind::Scatter || kind == Kind::Write; }
};

/// Thrown where two sizes have to be equal, and are not the same polynomial.
struct SizesDiffer : std::logic_error {
  SizesDiffer(Size one, Size other) : logic_error("sizes differ"), a(std::move(one)), b(std::move(other)) {}

  Size a;
  Size b;
};

inline void requireEqual(const Size& a, const Size& b) {
  if (a != b) throw SizesDiffer(a, b);
}

/// Of a tensor in memory.
struct TensorType {
  DType dtype;
  Sizes sizes;
  Sizes strides;
};

/// Elements of a table, one for each point of `sizes`: those at `position`, moved along some dimensions by
/// tensors that broadcast to `sizes`. They must be in range: see Op::Require.
struct Selection {
  Sizes sizes;
  IndexMap position;
  std::map<int64_t, Tensor> indices;
};

/// What differentiating a program takes, beyond its nodes. Both go by their ids.
struct DerivativeNotes {
  std::map<int, int> surrogates;                  ///< -1 for a node that is detached.
  std::map<int, std::map<int64_t, int>> indices;  ///< Of each gather and scatter, as in a Selection.
};

class Program {
 public:
  /// Only a program that will be differentiated keeps notes.
  explicit Program(bool isDifferentiated = false) {
    if (isDifferentiated) notes_.emplace();
  }
  const std::optional<DerivativeNotes>& notes() const { return notes_; }
  /// `value`, but with the derivative of `surrogate`, whose own value is never computed for that.
  Tensor differentiatedAs(Tensor value, Tensor surrogate);
  /// `x`, as a constant.
  Tensor detached(Tensor x);
  /// A node of another program, whose operands and base are now ids in this one.
  Tensor insert(Node node) { return add(std::move(node)); }
  Tensor argument(DType dtype, const Sizes& sizes, const Sizes& strides, bool isFrozen = false);
  Tensor argument(const WinogradFilters& filters);
  Tensor literal(DType dtype, const Size& encoded);
  Tensor map(Op op, DType dtype, const std::vector<Tensor>& operands,
             const ScalarFunction* function = nullptr);
  /// The next five lay their result out in the order of `strides`.
  Tensor assemble(const std::vector<Tensor>& parts, std::vector<Sizes> origins, const Sizes& sizes,
                  const Sizes& strides);
  Tensor concat(const std::vector<Tensor>& parts, int64_t dim, const Sizes& strides);
  Tensor pad(Tensor x, const Sizes& before, const Sizes& after, Tensor filler, const Sizes& strides);
  Tensor copy(Tensor x, const Sizes& strides);
  Tensor gather(Tensor table, const Selection& selection, const Sizes& strides);
  /// A copy of `table`, in which `values` have been combined with the selected elements, one after another.
  Tensor scatter(Tensor table, const Selection& selection, Tensor values, Reducer reducer);
  /// A copy that no other node shares.
  Tensor ownCopy(Tensor x, const Sizes& strides);
  /// `part` is a view of an own copy, which no one reads. Returns that copy with `values` in the place of
  /// `part`.
  Tensor overwrite(Tensor part, Tensor values);
  /// Keeps the reduced dimensions, with size 1. Only a sum may be empty.
  Tensor reduce(Reducer reducer, Tensor x, const std::vector<int64_t>& dims);
  Tensor scan(Tensor x, size_t dim);
  /// Row i sums the rows of a matrix from begin[i] up to end[i]. Together the ranges must cover every row.
  Tensor sumSegments(Tensor rows, Tensor begin, Tensor end);
  /// The same elements of the narrow floats that `x` was widened from, if it was.
  std::optional<Tensor> beforeWidening(Tensor x);
  /// Of operands with two or more dimensions. The leading ones broadcast.
  Tensor matmul(Tensor left, Tensor right);
  /// Sums the product of two tensors of equal sizes over their last `count` dimensions, none of them empty.
  /// Integers are summed in int32: the right factor is frozen int8, and the left one int16 or uint8. Both lie
  /// contiguous along the last dimension, in whole words of the left one.
  Tensor contract(Tensor left, Tensor right, size_t count, std::optional<Margins> margins = {});

  /// Gives the next states, from the last ones and a slice of each sequence. All belong to a program of their
  /// own.
  using Round = std::function<std::vector<Tensor>(const std::vector<Tensor>& states,
                                                  const std::vector<Tensor>& slices)>;
  /// Runs a round for each position along the first dimension of `sequences`, which is not empty. Returns
  /// each state as it is after every round.
  std::vector<Tensor> loop(const std::vector<Tensor>& initial, const std::vector<Tensor>& sequences,
                           const Round& round);

  /// Likewise, of a body that is finished. Its states are contiguous. Any further results are states that no
  /// round reads.
  std::vector<Tensor> loop(std::vector<Tensor> initial, const std::vector<Tensor>& sequences, Program body);
  /// Calls code from outside the program, which must have no effect but its results.
  std::vector<Tensor> call(size_t callee, const std::vector<Tensor>& operands,
                           const std::vector<TensorType>& results);

  /// `indices` must not visit an element twice, except along dimensions that it ignores.
  Tensor view(Tensor x, const Sizes& sizes, IndexMap indices);
  /// A view that may visit elements any number of times, and so goes through memory.
  Tensor restride(Tensor x, const Sizes& sizes, const IndexMap& indices);
  Tensor permute(Tensor x, const std::vector<size_t>& order);
  Tensor flip(Tensor x, size_t dim);
  Tensor broadcast(Tensor x, const Sizes& sizes);
  Tensor reshape(Tensor x, const Sizes& sizes);

  /// Makes `x` the next result, in memory of its own with these dense strides.
  void addResult(Tensor x, const Sizes& strides);
  /// Makes the result of a call the next result, where it is. Returns false if it is one already.
  bool adoptResult(Tensor x);
  /// New contents for a view of an argument.
  struct Commit {
    Tensor target;
    Tensor values;
  };
  /// Ends the program with these writes, in order. They come after all that reads an argument, or can bail
  /// out.
  void commit(const std::vector<Commit>& commits);

  const std::vector<Node>& nodes() const { return nodes_; }  ///< Operands come first.
  const std::vector<int>& arguments() const { return arguments_; }
  const std::vector<int>& results() const { return results_; }

 private:
  Tensor append(Node node);
  Tensor add(Node node);
  Tensor addComputed(Node node, Sizes strides);

  Tensor offsetOf(Tensor table, const Selection& selection);
  Tensor noteIndices(Tensor node, const Selection& selection);

  Node updateFor(const Commit& commit);

  std::vector<Node> nodes_;
  std::map<Node, int> known_;  ///< Equal nodes are made once.
  std::vector<int> arguments_;
  std::vector<int> results_;
  std::optional<DerivativeNotes> notes_;
};

/// Its arguments are a slice of each of the loop's operands, and its results the next slice of each history.
struct LoopBody {
  Program program;
  Size rounds;
};

/// Prints one line for each node that a result or a call needs.
std::ostream& operator<<(std::ostream& out, const Program& program);

/// Throws std::logic_error, naming the first node that breaks a rule of its kind.
void verify(const Program& program);

template <class Number>
Tensor Tensor::constant(Number value) const {
  return program->literal(dtype(), encode(dtype(), value));
}

}  // namespace torchgraft::tensor

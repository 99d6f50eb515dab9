#include "csrc/cpu/loops/gemm_tiling.h"

#include <algorithm>
#include <utility>

namespace torchgraft::cpu {
namespace {

using Method = GemmTiling::Method;

class Tiler : public GemmTiling {
 public:
  Tiler(Kernel& kernel, const MachineModel& machine, const PackFrozen& packFrozen)
      : kernel_(kernel),
        left_(kernel.product->left),
        right_(kernel.product->right),
        depth_(kernel.product->depth),
        total_(product(depth_)),
        tuning_(machine.gemm),
        chainsInFlight_(machine.chainsInFlight),
        outOfL2Bytes_(machine.outOfL2Bytes),
        registers_(machine.registers),
        lanes_(machine.lanes(kernel.product->dtype())),
        bytes_(bytesOf(kernel.product->dtype())) {
    chooseAxes();
    method = chooseMethod();
    chooseTile();
    chooseBlock();
    chooseChunk();
    if (method == Method::Frozen) pack(panel, packFrozen);
    if (method == Method::Dot && right_.steps.back() != 1) pack(1, packFrozen);
  }

 private:
  static const Size& strideOf(const Product::Factor& factor, size_t axis) {
    return factor.access.address.strides[axis];
  }

  /// Columns are the innermost axis along which only one operand changes, and that operand becomes the
  /// right one. So a matrix times a vector runs as its transpose, and results are stored in whole vectors.
  void chooseAxes() {
    const auto movesBoth = [&](size_t axis) {
      return strideOf(left_, axis) != 0 && strideOf(right_, axis) != 0;
    };
    size_t axis = kernel_.extents.size();
    isLanewise = axis > 0 && movesBoth(axis - 1) && strideOf(left_, axis - 1) == 1 &&
                 kernel_.extents.back().isConstant();
    while (!isLanewise && axis > 0 && movesBoth(axis - 1)) --axis;
    columnAxis = axis > 0 ? axis - 1 : kernel_.addUnitAxis();
    columns = kernel_.extents[columnAxis];
    if (!isLanewise && strideOf(left_, columnAxis) != 0) std::swap(left_, right_);

    rows = 1;
    for (axis = kernel_.extents.size(); axis-- > 0;) {
      if (axis == columnAxis || strideOf(right_, axis) != 0) continue;
      rowAxes.insert(rowAxes.begin(), axis);
      rows *= kernel_.extents[axis];
      if (isLanewise) break;  // Neighbours along one axis share their loads.
    }
  }

  /// Those along which there are several right operands.
  std::vector<size_t> batchAxes() const {
    std::vector<size_t> axes;
    for (size_t axis = 0; axis < kernel_.extents.size(); ++axis) {
      if (axis != columnAxis && strideOf(right_, axis) != 0) axes.push_back(axis);
    }
    return axes;
  }

  Method chooseMethod() const {
    const Sizes& strides = right_.access.address.strides;
    const auto isConstant = [](const Size& size) { return size.isConstant(); };
    const bool isFixed =
        columns.isConstant() && total_.isConstant() && right_.access.address.offset.isConstant() &&
        std::ranges::all_of(batchAxes(), isConstant,
                            [&](size_t axis) { return kernel_.extents[axis] * strides[axis]; });
    const bool canPack =
        right_.isFrozen && isFixed && (batchAxes().empty() || (!isLanewise && 2 * columns > lanes_));
    if (!isFloat(left_.access.dtype)) return Method::Frozen;
    const bool canDot = !isLanewise && left_.steps.back() == 1 && (right_.steps.back() == 1 || canPack) &&
                        total_ >= lanes_ && 2 * depth_.back() >= lanes_;
    if (canDot && 2 * columns <= lanes_) return Method::Dot;
    if (canPack) return Method::Frozen;
    if (strides[columnAxis] == 0 || strides[columnAxis] == 1) {
      const Size distance = right_.steps.back() * bytes_;
      // Sweeping costs each tile a little, so several tiles do it only for a matrix that no L2 cache holds.
      const bool isLarge =
          total_ * columns * bytes_ >= outOfL2Bytes_ * (rows > tuning_.maxTileHeight ? 4 : 1) &&
          columns * bytes_ >= tuning_.sweptRowBytes;
      if (isLarge && strides[columnAxis] == 1 && !isLanewise && rows < tuning_.copiedRows &&
          depth_.size() == 1)
        return Method::Swept;
      const bool isWorthIt =
          distance >= tuning_.aliasingBytes && total_ >= tuning_.copiedDepth &&
          rows >= (distance % tuning_.aliasingBytes == 0 ? tuning_.copiedAliasedRows : tuning_.copiedRows);
      return isWorthIt && !isLanewise ? Method::Copied : Method::Direct;
    }
    const bool straddles = strides[columnAxis].isConstant() && strides[columnAxis] % lanes_ != 0;
    if (straddles && rows >= tuning_.straddlingRows) return Method::Copied;
    // Cycles for one result: transposing an element takes about one, and summing a vector's lanes four.
    return canDot && total_ > rows * (4 + total_.typical() / 100) ? Method::Dot : Method::Copied;
  }

  int64_t tallestOf(int64_t vectors) const {
    return std::clamp<int64_t>((registers_ - 2) / vectors - 1, 1, tuning_.maxTileHeight);
  }

  /// A packed panel does not depend on the rows, so that plans for all batch sizes share it. One that is
  /// swept gets the registers that few rows leave. Its loads often straddle cache lines, so more rows share
  /// each.
  int64_t vectorsOfPanel() const {
    const int64_t usual = registers_ / 8;
    if (method != Method::Swept) return usual;
    if (rows.isConstant() && rows <= 2) return 8 / rows.constant();
    return rows > tallestOf(usual) && usual > 2 ? usual - 1 : usual;
  }

  void chooseTile() {
    const int64_t widest = vectorsOfPanel() * lanes_;
    const int64_t width = columns.isConstant() ? std::min(columns.constant(), widest) : widest;
    panel = roundUp(width, lanes_);
    int64_t vectors = isLanewise ? 1 : panel / lanes_;
    if (method == Method::Dot) {
      group = std::min({rows == 1 ? 8 : registers_ / 8, lanes_,
                        static_cast<int>(std::bit_floor(static_cast<uint64_t>(width)))});
      vectors = group;
    }
    height = tallestOf(vectors);
    if (!rows.isConstant()) return;

    // The last tile overlaps the one before it. Take the height that wastes least, given that a tile costs
    // one row more than it has and that too few sums leave the CPU waiting.
    const auto costOf = [&](int64_t candidate) {
      return ceilDiv(rows.constant(), candidate) * (std::max(candidate * vectors, chainsInFlight_) + vectors);
    };
    height = std::min(height, rows.constant());
    for (int64_t lower = height; lower > 0; --lower) {
      if (costOf(lower) < costOf(height)) height = lower;
    }
  }

  /// The windows of a convolution overlap, so a row adds only its innermost depth to what a block reads.
  void chooseBlock() {
    const int64_t fitting =
        tuning_.blockBytes / (std::min(depth_.back().typical(), 2 * tuning_.chunkDepth) * bytes_);
    const int64_t most = columns >= 4 * panel ? tuning_.wideBlockRows : tuning_.narrowBlockRows;
    block =
        method == Method::Copied ? tuning_.copiedBlockRows : std::clamp(fitting, tuning_.minBlockRows, most);
    if (method == Method::Swept) block = tuning_.copiedRows;
    if (rows.isConstant()) block = std::min(block, rows.constant());
    if (method == Method::Swept)
      sweep = ceilDiv(std::min(tuning_.sweptBytes, tuning_.blockBytes / block), panel * bytes_);
  }

  void chooseChunk() {
    const int64_t inner = product({depth_.begin() + 1, depth_.end()}).constant();
    const int64_t longest = method == Method::Frozen && rows > height && !isLanewise
                                ? std::min(tuning_.chunkDepth, tuning_.packedChunkBytes / (panel * bytes_))
                                : tuning_.chunkDepth;
    chunk = ceilDiv(longest, inner);
    if (method == Method::Swept)
      chunk = std::clamp(ceilDiv(total_.typical(), tuning_.sweptSubtotals), tuning_.sweptDepth, longest);
    if (method == Method::Swept || !total_.isConstant()) return;
    const int64_t extent = depth_[0].constant();
    const int64_t even = ceilDiv(extent, ceilDiv(extent, chunk));
    chunk = total_ < 2 * longest ? extent : inner == 1 ? roundUp(even, lanes_) : even;
  }

  void pack(int64_t width, const PackFrozen& packFrozen) {
    Affine& address = right_.access.address;
    Packing packing{right_.access.dtype,
                    address.offset.constant(),
                    {},
                    {columns.constant(), address.strides[columnAxis].constant()},
                    width};
    for (size_t i = 0; i < depth_.size(); ++i)
      packing.depth.push_back({depth_[i].constant(), right_.steps[i].constant()});
    const std::vector<size_t> batch = batchAxes();
    Size step = total_ * roundUp(columns.constant(), width);
    for (auto axis = batch.rbegin(); axis != batch.rend(); step *= kernel_.extents[*axis++])
      packing.batch.insert(packing.batch.begin(), {kernel_.extents[*axis].constant(),
                                                   std::exchange(address.strides[*axis], step).constant()});

    right_.access.buffer = packFrozen(right_.access.buffer, packing);
    address.offset = 0;
    address.strides[columnAxis] = total_;  // True of the first column of every panel.
    right_.steps = panelSteps(depth_, width);
  }

  Kernel& kernel_;
  Product::Factor& left_;
  Product::Factor& right_;
  const Sizes& depth_;
  Size total_;
  const MachineModel::Gemm& tuning_;
  int64_t chainsInFlight_;
  int64_t outOfL2Bytes_;
  int registers_;
  int lanes_;
  int bytes_;
};

/// Whether both factors lie in whole groups of adjacent elements along the depth.
bool liesInGroups(const Product& product, int64_t group) {
  const auto isWhole = [&](const Size& size) { return size % group == 0; };
  const auto fits = [&](const Product::Factor& factor) {
    return factor.steps.back() == 1 && std::all_of(factor.steps.begin(), factor.steps.end() - 1, isWhole) &&
           isWhole(factor.access.address.offset) &&
           std::ranges::all_of(factor.access.address.strides, isWhole);
  };
  return isWhole(product.depth.back()) && fits(product.left) && fits(product.right);
}

/// One instruction multiplies a word of the left operand by as many elements of the right one, and adds them
/// up. From here on, such a group is one element.
void formGroups(Product& product, int64_t group, DType left, DType right) {
  const auto inGroups = [&](Size& size) { size = size / group; };
  inGroups(product.depth.back());
  product.left.access.dtype = left;
  product.right.access.dtype = right;
  for (Product::Factor* factor : {&product.left, &product.right}) {
    inGroups(factor->access.address.offset);
    std::ranges::for_each(factor->access.address.strides, inGroups);
    std::for_each(factor->steps.begin(), factor->steps.end() - 1, inGroups);
  }
}

}  // namespace

GemmTiling tileGemm(Kernel& kernel, const MachineModel& machine, const PackFrozen& packFrozen) {
  Product& product = *kernel.product;
  const bool isPaired = machine.hasPairProducts && product.left.access.dtype == DType::BFloat16 &&
                        product.right.access.dtype == DType::BFloat16 && liesInGroups(product, 2);
  if (isPaired) formGroups(product, 2, DType::Float32, DType::Float32);
  if (!isFloat(product.dtype())) {
    const int64_t group = bytesOf(DType::Int32) / bytesOf(product.left.access.dtype);
    if (!liesInGroups(product, group)) throw std::logic_error("a product of integers has a part of a group");
    formGroups(product, group, DType::Int32, group == 2 ? DType::Int16 : DType::Int32);
  }
  GemmTiling tiling = Tiler(kernel, machine, packFrozen);
  tiling.isPaired = isPaired;
  return tiling;
}

}  // namespace torchgraft::cpu

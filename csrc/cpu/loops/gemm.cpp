#include "csrc/cpu/loops/gemm.h"

#include <algorithm>

#include "csrc/cpu/loops/microkernel.h"
#include "csrc/cpu/loops/pointwise.h"

namespace torchgraft::cpu {
namespace {

using Method = GemmTiling::Method;

class GemmEmitter : GemmTiling {
 public:
  GemmEmitter(const Kernel& kernel, GemmTiling tiling, const MachineModel& machine)
      : GemmTiling(std::move(tiling)),
        kernel_(kernel),
        left_(kernel.product->left),
        right_(kernel.product->right),
        depth_(kernel.product->depth),
        machine_(machine),
        lanes_(machine.lanes(kernel.product->dtype())),
        inner_(product({depth_.begin() + 1, depth_.end()}).constant()),
        isChunked_(depth_[0] != chunk),
        spreadsRows_(!rows.isConstant() && columns.isConstant() && depth_.size() == 1),
        b_(kernel),
        sumsOfPanel_((isChunked_ ? block + 2 * height : height) * panel),
        sums_(b_.workspace(kernel.product->dtype(), sumsOfPanel_ * sweep)),
        copy_(b_.workspace(kernel.product->dtype(), method == Method::Copied ? chunk * inner_ * panel : 0)) {}

  LoopNest emit() && {
    std::vector<TiledAxis> tasks;
    for (const Size& extent : kernel_.extents) tasks.push_back({extent});
    for (const size_t axis : rowAxes) tasks[axis] = {};
    tasks[columnAxis] = {};
    tasks.insert(tasks.end(), {{rows, block}, {columns, panel}});

    b_.forEachTaskRun(tasks, sweep, [&](const Values& counters, Value panels) {
      b_.loop(b_.index(0), b_.size(depth_[0]), chunk, [&](Value k) {
        b_.loop(b_.index(0), panels, 1, [&](Value number) {
          const Value column = (counters.back() + number) * panel;
          forWidthAt(column, [&](Width width) {
            std::copy_n(counters.begin(), b_.position.size(), b_.position.begin());
            emitChunk(counters.end()[-2], column, width, k, number * sumsOfPanel_);
          });
        });
      });
    });

    // Fetching the right operand costs about as much as multiplying it by two rows.
    const Size work = product(kernel_.extents) * (product(depth_) + kernel_.cost(machine_));
    return std::move(b_).finish(work, (1 + 2 / static_cast<double>(rows.typical())) / lanes_);
  }

 private:
  /// Branches on the width of the panel that starts at `column`.
  void forWidthAt(Value column, const std::function<void(Width)>& body) {
    const auto whole = static_cast<int>(panel);
    if (!columns.isConstant()) return body({whole, atMost(b_.size(columns) - column, panel)});
    const auto rest = static_cast<int>(columns.constant() % panel);
    if (columns < panel || rest == 0) return body({rest == 0 ? whole : rest});
    const Value isLast = eq(column, columns.constant() - rest);
    b_.when(eq(isLast, false), [&] { body({whole}); });
    b_.when(isLast, [&] { body({rest}); });
  }

  bool hasCodeFor(int64_t tileHeight) const {
    return tileHeight == height || spreadsRows_ || (!rows.isConstant() && tileHeight == 1);
  }

  /// The rows of one tile. It computes `height` of them from `top` on, but those before `first` are done.
  struct Band {
    Value top;
    Value first;
    Value height;
  };

  Band bandOf(Value number, Value tiles, Value tallest) {
    const Value allRows = b_.size(rows);
    if (spreadsRows_) {
      const Value top = number * allRows / tiles;
      return {top, top, (number + 1) * allRows / tiles - top};
    }
    const Value first = number * tallest;
    return {rows.isConstant() && rows % height == 0 ? first : atMost(first, allRows - tallest), first,
            tallest};
  }

  /// Weights come from far away. Each tile of a block fetches its share of the next chunk or panel, at an
  /// even pace: in a burst, the tile would wait for memory.
  void prefetchWeights(Tile& tile, Value number, Value tiles) {
    const Value start = tile.columns.offset;
    tile.ahead.clear();
    if (method == Method::Swept && rows <= height) tile.ahead = {start + right_.steps[0] * chunk};
    if (isLanewise || rows <= height) return;

    const int64_t fewest =
        rows.isConstant() ? ceilDiv(rows.constant(), height) / ceilDiv(rows.constant(), block) : 2;
    const int bytes = bytesOf(right_.access.dtype);
    const Size& stride = right_.access.address.strides[columnAxis];
    if (method == Method::Frozen) {
      const int64_t steps = chunk * inner_;
      const Value pace = *(tile.aheadPace = ceilDiv(b_.index(panel), tiles));
      const int64_t lines = ceilDiv(ceilDiv(panel, fewest) * bytes, kAlignment);
      for (int64_t i = 0; i < lines; ++i)
        tile.ahead.push_back(start + number * steps * pace + (steps * panel + i * kAlignment / bytes));
    } else if (method == Method::Swept) {
      const int64_t line = kAlignment / bytes;
      const int64_t lines = ceilDiv(panel, line);
      const int64_t share = ceilDiv(lines, fewest);
      for (int64_t i = 0; i < share; ++i)
        tile.ahead.push_back(start + atMost(number * share, lines - share) * line +
                             (right_.steps[0] * chunk + i * line));
    } else if (method == Method::Dot && columns * stride * bytes >= machine_.outOfL2Bytes) {
      const int64_t share = ceilDiv(group, fewest);
      for (int64_t i = 0; i < share; ++i)
        tile.ahead.push_back(start + atMost(number * share, group - share) * stride + stride * (panel + i));
    }
  }

  Value chooseHeight(Value allRows) {
    if (rows.isConstant()) return b_.index(height);
    if (spreadsRows_) return ceilDiv(allRows, ceilDiv(allRows, b_.index(height)));
    return select(allRows < height, 1, b_.index(height));
  }

  /// The rows of one block, by the `width` columns from `column` on, for the chunk that starts at `k`.
  void emitChunk(Value blockNumber, Value column, Width width, Value k, Value sumsStart) {
    const Value allRows = b_.size(rows);
    const Value tallest = chooseHeight(allRows);
    const Value tiles = ceilDiv(allRows, tallest);
    const Value blocks = ceilDiv(allRows, b_.index(block));
    const Value firstTile = blockNumber * tiles / blocks;
    const Value endTile = (blockNumber + 1) * tiles / blocks;
    const Value deep = b_.size(depth_[0]);

    b_.position[columnAxis] = column;
    const Value leftStart = b_.offset(left_.access);
    const Value rightStart = b_.offset(right_.access);
    Tile tile = startChunk(k, rightStart, width);
    b_.loop(firstTile, endTile, 1, [&](Value number) {
      const Band band = bandOf(number, tiles, tallest);
      tile.sums = {sums_, isChunked_ ? sumsStart + (number - firstTile) * tallest * panel : sumsStart, panel};
      prefetchWeights(tile, number - firstTile, endTile - firstTile);
      if (product(kernel_.extents) * bytesOf(sums_.dtype()) >= machine_.outOfL2Bytes &&
          method != Method::Swept)
        b_.loop(b_.index(0), band.height, 1,
                [&](Value i) { prefetchForEpilogue(unravelRow(band.top, i), column, width); });
      for (int64_t tileHeight = 1; tileHeight <= height; ++tileHeight) {
        if (!hasCodeFor(tileHeight)) continue;
        b_.when(eq(band.height, tileHeight), [&] {
          tile.rows = rowsFrom(leftStart + k * left_.steps[0], band.top, tileHeight);
          emitTile(withoutMargins(tile));
        });
      }
      b_.when(isChunked_ ? k + chunk >= deep : b_.literal(DType::Bool, 1), [&] {
        b_.loop(band.first - band.top, band.height, 1, [&](Value i) {
          emitEpilogue(unravelRow(band.top, i), column, width, tile.sums.offset + i * panel);
        });
      });
    });
  }

  /// What all tiles have in common in the chunk that starts at `k`.
  Tile startChunk(Value k, Value rightStart, Width width) {
    const bool isEven = depth_[0].isConstant() && depth_[0] % chunk == 0;
    Tile tile{.columns = {b_.pointer(right_.access), rightStart + k * right_.steps[0],
                          right_.access.address.strides[columnAxis]},
              .width = width,
              .machine = &machine_,
              .lanes = lanes_,
              .isPaired = isPaired};
    for (size_t i = 0; i < depth_.size(); ++i)
      tile.depth.push_back({b_.size(depth_[i]), left_.steps[i], right_.steps[i]});
    tile.depth[0].count = isEven ? b_.index(chunk) : atMost(tile.depth[0].count - k, chunk);
    if (isChunked_) tile.continues = k > 0;
    if (method == Method::Copied) {
      const Sizes steps = panelSteps(depth_, panel);
      emitPanelCopy(b_, tile, copy_, steps);
      tile.columns = {copy_, b_.index(0), 1};
      for (size_t i = 0; i < steps.size(); ++i) tile.depth[i].rightStep = steps[i];
    } else if (method == Method::Frozen) {
      tile.columns.stride = 1;
      if (!isLanewise)
        tile.width.lanes =
            static_cast<int>(roundUp(width.lanes, isFloat(sums_.dtype()) ? lanes_ / 2 : lanes_));
    }
    return tile;
  }

  /// The counter of each row axis, `below` rows after the first of a tile. Dividing for each row would cost
  /// as much as a shallow product does, so only the first one's number is divided, and the others carry.
  Values unravelRow(Value top, Value below) {
    Values extents;
    for (const size_t axis : rowAxes) extents.push_back(b_.size(kernel_.extents[axis]));
    if (extents.size() < 2 || b_.knownIndex(extents.back()).value_or(0) < height)
      return b_.unravel(top + below, extents);
    Values counters = b_.unravel(top, extents);
    counters.back() = counters.back() + below;
    for (size_t i = counters.size() - 1; i > 0; --i) {
      const Value isInside = counters[i] < extents[i];
      counters[i] = select(isInside, counters[i], counters[i] - extents[i]);
      counters[i - 1] = select(isInside, counters[i - 1], counters[i - 1] + 1);
    }
    return counters;
  }

  Rows rowsFrom(Value start, Value top, int64_t count) {
    Sizes extents;
    Sizes strides;
    for (const size_t axis : rowAxes) {
      extents.push_back(kernel_.extents[axis]);
      strides.push_back(left_.access.address.strides[axis]);
    }
    const auto even = reshapeStrides(extents, strides, {rows});
    Rows result{b_.pointer(left_.access), even ? start + top * even->front() : start, {}};
    for (int64_t i = 0; i < count; ++i) {
      Value place = b_.size(even ? even->front() * i : 0);
      const Values counters = even ? Values() : unravelRow(top, b_.index(i));
      for (size_t j = 0; j < counters.size(); ++j) place = place + counters[j] * strides[j];
      result.places.push_back(place);
    }
    // Of a left operand that no L2 cache holds, each tile fetches the rows of the next, at up to a line a
    // step.
    const Size span = even && depth_.size() == 1 && left_.steps[0] == 1 ? even->front() * count : 0;
    const int bytes = bytesOf(left_.access.dtype);
    if (span.isConstant() && span > 0 && span * bytes <= chunk * kAlignment &&
        rows * even->front() * bytes >= 4 * machine_.outOfL2Bytes) {
      result.ahead = result.offset + span;
      result.aheadPace = ceilDiv(span.constant(), chunk);
    }
    return result;
  }

  /// Leaves out the outer steps in which every row meets only padding: a tenth of all on a 7x7 image.
  Tile withoutMargins(Tile tile) {
    if (!left_.margins || inner_ < machine_.gemm.paddingWorthSkipping) return tile;
    const auto [period, begin, end] = *left_.margins;
    Value lowest = tile.rows.places.front();
    Value highest = lowest;
    for (const Value place : tile.rows.places) {
      lowest = atMost(lowest, place);
      highest = atLeast(highest, place);
    }
    const Value low = (tile.rows.offset + lowest) % period;
    const Value high = low + (highest - lowest);
    DepthLoop& run = tile.depth.front();
    const auto stepsUpTo = [&](Value distance) {
      return atMost(ceilDiv(atLeast(distance, 0), b_.size(run.leftStep)), run.count);
    };
    const Value first = stepsUpTo(begin - high);
    run.count = select(high < period, stepsUpTo(end - low), run.count) - first;
    tile.rows.offset = tile.rows.offset + first * run.leftStep;
    tile.columns.offset = tile.columns.offset + first * run.rightStep;
    return tile;
  }

  void emitTile(const Tile& tile) {
    if (method == Method::Dot) return emitDotProducts(b_, tile, group);
    isLanewise ? emitLanewiseProducts(b_, tile) : emitOuterProducts(b_, tile);
  }

  void moveTo(const Values& row, Value column) {
    for (size_t i = 0; i < rowAxes.size(); ++i) b_.position[rowAxes[i]] = row[i];
    b_.position[columnAxis] = column;
  }

  /// The result and any residual then arrive while the tile multiplies.
  void prefetchForEpilogue(const Values& row, Value column, Width width) {
    moveTo(row, column);
    std::vector<Access> accesses;
    for (const Store& store : kernel_.stores) accesses.push_back(store.access);
    for (const Term& term : kernel_.terms) {
      if (term.kind == Term::Kind::Load && !term.access.isIndirect) accesses.push_back(term.access);
    }
    for (const Access& access : accesses) {
      const Sizes& strides = access.address.strides;
      if (strides[columnAxis] != 1 || hasRepeats(kernel_.extents, strides)) continue;
      for (int64_t j = 0; j < width.lanes; j += kAlignment / bytesOf(access.dtype))
        b_.prefetch(b_.pointer(access), b_.offset(access) + j);
    }
  }

  void emitEpilogue(const Values& row, Value column, Width width, Value start) {
    moveTo(row, column);
    const auto term = static_cast<int>(std::ranges::find(kernel_.terms, Term::Kind::Product, &Term::kind) -
                                       kernel_.terms.begin());

    const int lanes =
        kernel_.cost(machine_) <= machine_.gemm.shortEpilogueCost && !width.count
            ? static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(width.lanes, lanes_))))
            : pointwiseLanes(kernel_, columnAxis, width.lanes, machine_);
    b_.forEachVector(b_.index(0), b_.countOf(width), lanes, lanes_, [&](Value j, Width part) {
      b_.position[columnAxis] = column + j;
      b_.emitPoints(columnAxis, part, {{term, b_.load(sums_, start + j, {part.lanes})}});
    });
  }

  const Kernel& kernel_;
  const Product::Factor& left_;
  const Product::Factor& right_;
  const Sizes& depth_;
  const MachineModel& machine_;
  int lanes_;
  int64_t inner_;  ///< The depth of one step along the outermost.
  bool isChunked_;
  /// Symbolic rows are spread evenly over tiles, which takes code for every height. Symbolic columns already
  /// take code for every width, and a convolution has rows to spare. Those get only the tallest tile and the
  /// lowest.
  bool spreadsRows_;
  LoopNestBuilder b_;
  int64_t sumsOfPanel_;
  Value sums_;
  Value copy_;
};

}  // namespace

LoopNest gemmLoops(Kernel kernel, const MachineModel& machine, const PackFrozen& packFrozen) {
  GemmTiling tiling = tileGemm(kernel, machine, packFrozen);
  return GemmEmitter(kernel, std::move(tiling), machine).emit();
}

}  // namespace torchgraft::cpu

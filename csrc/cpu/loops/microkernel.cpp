#include "csrc/cpu/loops/microkernel.h"

#include <algorithm>
#include <iterator>
#include <span>

namespace torchgraft::cpu {
namespace {

/// Adds step `k + shift` to each sum. The constant is separate so that it ends up in addressing modes.
using Step = std::function<Values(Value k, int64_t shift, const Values& sums)>;

/// Adds to each sum the innermost run, which starts so far into each operand.
using Innermost = std::function<Values(const DepthLoop& run, Value left, Value right, const Values& sums)>;

/// Joins each run to the next where both operands just carry on.
std::vector<DepthLoop> joined(const Builder& b, std::vector<DepthLoop> runs) {
  for (size_t i = runs.size() - 1; i > 0; --i) {
    const auto count = b.knownIndex(runs[i].count);
    const DepthLoop& outer = runs[i - 1];
    if (!count || outer.leftStep != runs[i].leftStep * *count ||
        outer.rightStep != runs[i].rightStep * *count)
      continue;
    runs[i].count = outer.count * *count;
    runs.erase(runs.begin() + static_cast<int64_t>(i) - 1);
  }
  return runs;
}

Values walk(Builder& b, std::span<const DepthLoop> runs, Value left, Value right, const Values& sums,
            const Innermost& innermost) {
  const DepthLoop& run = runs.front();
  if (runs.size() == 1) return innermost(run, left, right, sums);
  return b.loop(b.index(0), run.count, 1, sums, [&](Value k, const Values& carried) {
    return walk(b, runs.subspan(1), left + k * run.leftStep, right + k * run.rightStep, carried, innermost);
  });
}

Values walk(Builder& b, const std::vector<DepthLoop>& runs, const Values& sums, const Innermost& innermost) {
  return walk(b, joined(b, runs), b.index(0), b.index(0), sums, innermost);
}

Value addProduct(const Tile& tile, Value left, Value right, Value sum) {
  if (tile.isPaired || !isFloat(sum.dtype())) return sum.builder->addDot(left, right, sum);
  return mulAdd(left.cast(sum.dtype()), right.cast(sum.dtype()), sum);
}

Value zerosLike(Value value, int lanes) {
  return value.builder->splat(value.constant(0), lanes);
}

/// Runs `count` steps. Few sums cannot keep the CPU busy, so they are split into interleaved sets.
Values accumulate(Builder& b, const Tile& tile, Value count, const Values& initial, const Step& step) {
  const int64_t size = std::ssize(initial);
  const auto known = b.knownIndex(count);
  const int64_t sets = std::clamp<int64_t>(tile.machine->chainsInFlight / size, 1,
                                           known ? std::max<int64_t>(*known / 4, 1) : 4);
  const auto set = [&](const Values& all, int64_t i) {
    return Values(all.begin() + i * size, all.begin() + (i + 1) * size);
  };
  Values all = initial;
  for (int64_t i = size; i < sets * size; ++i) all.push_back(zerosLike(all[0], all[i % size].lanes()));
  const Value whole = count / sets * sets;
  all = b.loop(b.index(0), whole, sets, all, [&](Value k, const Values& carried) {
    Values next;
    for (int64_t i = 0; i < sets; ++i)
      std::ranges::copy(step(k, i, set(carried, i)), std::back_inserter(next));
    return next;
  });
  for (int64_t i = size; i < sets * size; ++i) all[i % size] = all[i % size] + all[i];
  if (sets == 1) return all;
  return b.loop(whole, count, 1, set(all, 0),
                [&](Value k, const Values& carried) { return step(k, 0, carried); });
}

void storeSum(Builder& b, const Tile& tile, int64_t row, Value column, Value sum) {
  const Value place = tile.sums.offset + (column + tile.sums.stride * row);
  if (tile.continues)
    sum = select(*tile.continues, sum + b.load(tile.sums.pointer, place, {sum.lanes()}), sum);
  b.store(tile.sums.pointer, place, sum);
}

/// Lane i of the result is the sum of all lanes of vectors[i].
Value sumLanes(Builder& b, Values vectors) {
  const auto count = static_cast<int>(vectors.size());
  for (int half = count / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) {
      const Value low = b.zip(vectors[i], vectors[i + half], /*isUpper=*/false);
      vectors[i] = low + b.zip(vectors[i], vectors[i + half], /*isUpper=*/true);
    }
  }
  return b.fold(vectors[0], count, [](Value low, Value high) { return low + high; });
}

/// With one vector of columns for each of `widths`.
void emitOuterProducts(Builder& b, const Tile& tile, const std::vector<Width>& widths) {
  const auto vectors = std::ssize(widths);
  const auto& [rows, rowsStart, places, rowsAhead, rowsPace] = tile.rows;
  const auto& [columns, columnsStart, stride] = tile.columns;
  Values sums;
  for (int64_t i = 0; i < std::ssize(places) * vectors; ++i)
    sums.push_back(zerosLike(tile.sums.pointer, widths[i % vectors].lanes));

  sums = walk(b, tile.depth, sums, [&](const DepthLoop& run, Value left, Value right, const Values& initial) {
    return accumulate(b, tile, run.count, initial, [&](Value k, int64_t shift, Values next) {
      const Value along = right + k * run.rightStep;
      for (const Value ahead : tile.ahead) {
        const Value pace = tile.aheadPace.value_or(b.size(run.rightStep));
        const Value before = tile.aheadPace ? right / b.size(run.rightStep) * pace : right;
        b.prefetch(columns, (ahead + before + pace * shift) + k * pace);
      }
      if (rowsPace != 0) b.prefetch(rows, (rowsAhead + rowsPace * shift) + k * rowsPace);
      Values across;
      for (int64_t v = 0; v < vectors; ++v) {
        const Size displacement = run.rightStep * shift + stride * (v * tile.lanes);
        across.push_back(b.load(columns, columnsStart + along + displacement, widths[v], stride));
      }
      for (int64_t i = 0; i < std::ssize(places); ++i) {
        const Value element =
            b.load(rows, rowsStart + left + k * run.leftStep + (places[i] + run.leftStep * shift));
        for (int64_t v = 0; v < vectors; ++v)
          next[i * vectors + v] = addProduct(tile, element, across[v], next[i * vectors + v]);
      }
      return next;
    });
  });
  for (int64_t i = 0; i < std::ssize(sums); ++i)
    storeSum(b, tile, i / vectors, b.index(i % vectors * tile.lanes), sums[i]);
}

}  // namespace

void emitOuterProducts(Builder& b, const Tile& tile) {
  std::vector<Width> widths;
  for (int first = 0; first < tile.width.lanes; first += tile.lanes) {
    widths.push_back({std::min(tile.lanes, tile.width.lanes - first)});
    if (!tile.width.count) continue;
    std::vector<Width> masked = widths;
    masked.back().count = *tile.width.count - first;
    b.when(eq((*tile.width.count - 1) / tile.lanes, first / tile.lanes),
           [&] { emitOuterProducts(b, tile, masked); });
  }
  if (!tile.width.count) emitOuterProducts(b, tile, widths);
}

void emitLanewiseProducts(Builder& b, const Tile& tile) {
  const auto& [rows, rowsStart, places, rowsAhead, rowsPace] = tile.rows;
  b.forEachVector(b.index(0), b.index(tile.width.lanes), tile.lanes, tile.lanes, [&](Value j, Width width) {
    const auto innermost = [&](const DepthLoop& run, Value left, Value right, Values sums) {
      const auto step = [&](Value k, int64_t shift, Values next) {
        const Value column = tile.columns.offset + j + right + k * run.rightStep + run.rightStep * shift;
        const Value weight = b.load(tile.columns.pointer, column, width);
        for (size_t i = 0; i < next.size(); ++i) {
          const Value row = rowsStart + j + left + k * run.leftStep + (places[i] + run.leftStep * shift);
          next[i] = addProduct(tile, b.load(rows, row, width), weight, next[i]);
        }
        return next;
      };
      // Written out, the steps of neighbouring rows turn out to load the same vectors.
      const int64_t count = b.knownIndex(run.count).value_or(INT64_MAX);
      if (count > tile.machine->gemm.maxUnrolledDepth) return accumulate(b, tile, run.count, sums, step);
      for (int64_t shift = 0; shift < count; ++shift) sums = step(b.index(0), shift, sums);
      return sums;
    };
    const Values zeros(places.size(), zerosLike(tile.sums.pointer, width.lanes));
    const Values sums = walk(b, tile.depth, b.index(0), b.index(0), zeros, innermost);
    for (int64_t i = 0; i < std::ssize(sums); ++i) storeSum(b, tile, i, j, sums[i]);
  });
}

void emitDotProducts(Builder& b, const Tile& tile, int group) {
  const auto& [rows, rowsStart, places, rowsAhead, rowsPace] = tile.rows;
  const auto& [columns, columnsStart, stride] = tile.columns;
  const Value width = b.countOf(tile.width);
  const bool isEven = !tile.width.count && tile.width.lanes % group == 0;

  b.loop(b.index(0), width, group, [&](Value j) {
    const auto innermost = [&](const DepthLoop& run, Value left, Value right, const Values& initial) {
      const auto step = [&](Value k, int64_t shift, Values next, Width part) {
        const auto load = [&](Value pointer, Value start, Value place) {
          const Value vector = b.load(pointer, start + k * tile.lanes + (place + shift * tile.lanes), part)
                                   .cast(tile.sums.pointer.dtype());
          return b.pad(vector, tile.lanes, vector.constant(0));
        };
        for (const Value ahead : tile.ahead)
          b.prefetch(columns, ahead + j * stride + right + k * tile.lanes + shift * tile.lanes);
        for (int i = 0; i < std::ssize(next); ++i) {
          const Value row = load(rows, rowsStart + left, places[i / group]);
          // The last group repeats the last column, so that it needs no code of its own.
          const Value place = (isEven ? b.index(i % group) : atMost(width - 1 - j, i % group)) * stride;
          next[i] = addProduct(tile, row, load(columns, columnsStart + j * stride + right, place), next[i]);
        }
        return next;
      };
      const Value whole = run.count / tile.lanes;
      const Values sums =
          accumulate(b, tile, whole, initial, [&](Value k, int64_t shift, const Values& carried) {
            return step(k, shift, carried, {tile.lanes});
          });
      return b.loop(whole * tile.lanes, run.count, tile.lanes, sums, [&](Value, const Values& carried) {
        return step(whole, 0, carried, b.widthOf(run.count % tile.lanes, tile.lanes));
      });
    };
    const Values sums = walk(
        b, tile.depth, Values(places.size() * group, zerosLike(tile.sums.pointer, tile.lanes)), innermost);
    for (int64_t i = 0; i < std::ssize(places); ++i) {
      storeSum(b, tile, i, j, sumLanes(b, {sums.begin() + i * group, sums.begin() + (i + 1) * group}));
    }
  });
}

void emitPanelCopy(Builder& b, const Tile& tile, Value destination, const Sizes& steps) {
  const auto& [source, start, stride] = tile.columns;
  std::vector<DepthLoop> runs = tile.depth;
  for (size_t i = 0; i < runs.size(); ++i) runs[i].leftStep = steps[i];
  const auto copy = [&](Value j, Width part) {
    walk(b, runs, {}, [&](const DepthLoop& run, Value to, Value from, const Values& none) {
      b.loop(b.index(0), run.count, 1, [&](Value k) {
        const Value vector = b.load(source, start + j * stride + from + k * run.rightStep, part, stride);
        b.store(destination, j + to + k * run.leftStep,
                b.splat(vector.cast(destination.dtype()), part.lanes));
      });
      return none;
    });
  };
  if (stride == 0 || stride == 1) return copy(b.index(0), tile.width);
  // Few columns at a time: with a stride that is a power of two they all fall into one cache set.
  const int few = std::min(tile.lanes, 8);
  b.forEachVector(b.index(0), b.countOf(tile.width), few, few, copy);
}

}  // namespace torchgraft::cpu

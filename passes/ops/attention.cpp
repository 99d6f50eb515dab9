// Nothing here is fused by hand: the scheduler chains the two products and the softmax between them.
#include <ATen/Context.h>
#include <torch/csrc/jit/ir/constants.h>

#include "csrc/ops/widening.h"
#include "passes/ops/families.h"
#include "passes/workarounds/torch_versions.h"

namespace torchgraft::ops {
namespace {

bool suitsFusedKernel(const Operands& in) {
  const TensorSpec query = in.tensor(0);
  const auto hasOneHead = [&](size_t position) {
    return in.tensor(position).rank() > 2 && in.tensor(position).sizes.end()[-3] == 1;
  };
  const bool isGrouped = in.constant(7).toBool() || (hasOneHead(1) && hasOneHead(2));
  const auto suits = [&](const TensorSpec& operand) {
    return operand.rank() == query.rank() && operand.strides.back() == 1 &&
           operand.sizes.back() == query.sizes.back() &&
           (operand.sizes.end()[-3] == query.sizes.end()[-3] || isGrouped) &&
           (query.rank() == 3 || operand.sizes[0] == query.sizes[0]);
  };
  return at::globalContext().userEnabledFlashSDP() &&
         (query.rank() == 4 || (query.rank() == 3 && passes::fusesAttentionWithoutBatch())) &&
         std::ranges::all_of(std::array{query, in.tensor(1), in.tensor(2)}, suits);
}

/// The fused kernel wants values of the keys' sizes.
void guardKernelChoice(torch::jit::Node& node, symbolic::SizeTracker& tracker) {
  tracker.guardOperandValues(node);
  const Sizes keys = tracker.sizesOf(node.input(1));
  tracker.guardEndsWith(keys, tracker.sizesOf(node.input(2)));
}

bool isLongAndCausal(const torch::jit::Node& node, const cpu::MachineModel& machine) {
  const auto queries = node.input(0)->type()->expectRef<c10::TensorType>().sizes().concrete_sizes();
  return torch::jit::constant_as<bool>(node.input(5)) == true && queries && queries->size() == 4 &&
         (*queries)[2] > machine.lowering.longCausalQueries;
}

/// Where several heads of the queries share one of the keys, they get a dimension of their own. Along that
/// the keys broadcast, so they are read once and never copied.
class HeadGroups {
 public:
  explicit HeadGroups(const Decomposition& in) : in_(in) {
    if (!in.constant(7).toBool() || in.tensor(0).rank() <= 2) return;
    require(headsOf(1) == headsOf(2), "the keys and the values differ in their heads");
    isGrouped_ = headsOf(1) != headsOf(0);
  }

  /// The operand, with its heads in two dimensions: the groups, and the members of one.
  Expr split(size_t position) const {
    if (!isGrouped_ || in_.tensor(position).rank() <= 2) return in_[position];
    if (position == 1 || position == 2 || headsOf(position) == 1) return call("unsqueeze", in_[position], -3);
    return call("unflatten", in_[position], -3, std::vector<Expr>{size(in_[1], -3), -1});
  }

  Expr join(const Expr& result) const { return isGrouped_ ? call("flatten", result, -4, -3) : result; }

 private:
  int64_t headsOf(size_t position) const { return in_.tensor(position).sizes.end()[-3]; }

  const Decomposition& in_;
  bool isGrouped_ = false;
};

/// A row that is masked whole gives zeros. Normalizing after the second product saves a pass over the scores.
Expr scaledDotProduct(const Decomposition& in) {
  require(in.wideFloat().sizes.back() > 0, "the queries are empty");
  require(in.constant(4).toDouble() == 0, "the operator has dropout");
  const HeadGroups heads(in);
  const Expr query = heads.split(0);
  const bool isCausal = in.constant(5).toBool();
  // ATen's fused kernel reads no row past the last query's, and overwrites the NaN of a hidden key. Its other
  // one lets both spoil every result.
  const bool hidesRows = isCausal && suitsFusedKernel(in);
  const auto rowsOf = [&](size_t position) {
    const Expr rows = heads.split(position);
    return hidesRows && !in.isTensor(3) ? call("slice", rows, -2, 0, size(query, -2), 1) : rows;
  };
  const auto asBias = [&](const Expr& isSeen) {
    return call("type_as", where(isSeen, 0.0, -kInfinity), query);
  };

  const Expr keys = rowsOf(1);
  const Expr scale = in.isNone(6) ? 1.0 / call("sqrt", size(query, -1)) : in.constant(6).toDouble();
  Expr scores = call("matmul", query, call("transpose", keys, -2, -1)) * scale;
  if (in.isTensor(3))
    scores = scores + (in.tensor(3).dtype == at::kBool ? asBias(heads.split(3))
                                                       : call("type_as", heads.split(3), query));
  if (isCausal) {
    require(in.isNone(6) || static_cast<float>(in.constant(6).toDouble()) > 0,
            "ATen's fused kernel scales the mask too");
    const Expr isSeen =
        call("le", call("arange", size(keys, -2)), call("unsqueeze", call("arange", size(query, -2)), 1));
    scores = hidesRows ? where(isSeen, scores, -kInfinity) : scores + asBias(isSeen);
  }
  const Expr top = detached(call("amax", scores, Dims{-1}, true));
  const Expr e = call("exp", scores - where(call("eq", top, -kInfinity), 0, top));
  const Expr total = call("sum", e, Dims{-1}, true);
  const Expr y =
      call("matmul", e, rowsOf(2)) * call("reciprocal", where(call("eq", total, 0), kInfinity, total));
  // How far the NaN of a later value spreads depends on the size of ATen's blocks.
  return heads.join(hidesRows ? bailOutIf(y, call("logical_and", call("ne", y, y), call("eq", total, total)))
                              : y);
}

/// ATen rounds between the parts of a layer in bfloat16, and a product of rounded factors can be faster.
Expr rounded(const Decomposition& in, const Expr& x) {
  if (!standsForBfloat16(in.node().input(0))) return x;
  return call("to.dtype", call("to.dtype", x, at::kBFloat16), at::kFloat);
}

struct MultiHead {
  Expr weights;
  Expr result;
};

/// `sources` are the queries, the keys and the values.
MultiHead multiHead(const Decomposition& in, const std::array<Expr, 3>& sources) {
  in.wideFloat();
  const size_t width = in.node().schema().argumentIndexWithName("embed_dim").value();
  const size_t mask = in.node().schema().argumentIndexWithName("mask").value();
  const int64_t heads = in.constant(width + 1).toInt();
  const int64_t depth = in.constant(width).toInt() / heads;
  const auto project = [&](int64_t i) {
    const Expr all = call("linear", sources.at(i), partOf(in.named("qkv_weight"), 0, i, 3),
                          partOf(in.named("qkv_bias"), 0, i, 3));
    return call("transpose", call("unflatten", all, -1, Dims{heads, depth}), 1, 2);
  };
  // Naming the values first keeps their product out of the chain of kernels that share the scores.
  const Expr values = project(2);
  Expr scores = call("matmul", call("type_as", project(0), values), call("transpose", project(1), -2, -1)) *
                (1 / std::sqrt(static_cast<double>(depth)));
  if (in.isTensor(mask)) {
    constexpr int64_t kPaddingMask = 1;
    const bool isPadding =
        namedConstant(in, "mask_type").toOptional<int64_t>() == kPaddingMask && in.tensor(mask).rank() == 2;
    const Expr hidden = isPadding ? call("unsqueeze", call("unsqueeze", in[mask], 1), 1) : in[mask];
    scores = where(call("ne", hidden, 0), -kInfinity, scores);
  }
  const Expr weights = call("softmax", scores, -1);
  const Expr attended = call("flatten", call("transpose", call("matmul", weights, values), 1, 2), 2);
  return {weights, call("linear", rounded(in, attended), in.named("proj_weight"), in.named("proj_bias"))};
}

Expr multiHeadAttention(const Decomposition& in) {
  const auto [weights, result] = multiHead(in, {in[0], in[1], in[2]});
  if (!namedFlag(in, "need_weights")) return Expr::tuple({result, std::nullopt});
  return Expr::tuple(
      {result, namedFlag(in, "average_attn_weights") ? call("mean", weights, Dims{1}) : weights});
}

Expr encoderLayer(const Decomposition& in) {
  const auto norm = [&](const Expr& x, const std::string& which) {
    return call("layer_norm", x, Dims{in.constant(1).toInt()}, in.named("norm_weight_" + which),
                in.named("norm_bias_" + which), in.named("eps"));
  };
  const auto linear = [&](const Expr& x, const std::string& which) {
    return call("linear", rounded(in, x), in.named("ffn_weight_" + which), in.named("ffn_bias_" + which));
  };
  const auto feedForward = [&](const Expr& x) {
    return linear(call(namedFlag(in, "use_gelu") ? "gelu" : "relu", linear(x, "1")), "2");
  };
  const auto attend = [&](const Expr& x) { return multiHead(in, {x, x, x}).result; };
  if (namedFlag(in, "norm_first")) {
    const Expr y = attend(rounded(in, norm(in[0], "1"))) + in[0];
    return feedForward(norm(y, "2")) + y;
  }
  const Expr y = norm(attend(in[0]) + in[0], "1");
  return norm(feedForward(y) + y, "2");
}

}  // namespace

void defineAttention(Definer& op) {
  op("scaled_dot_product_attention")
      .shapeFromAten()
      .set(&OpDef::guardChecks, &guardKernelChoice)
      .set(&OpDef::isAtenFaster, &isLongAndCausal)
      .decomposesTo(scaledDotProduct)
      .except(
          "dropout; keys and values that are grouped differently; causal, with a scale that is not positive, "
          "or with so many queries that ATen is faster");
  op("_native_multi_head_attention").shapeFromAten().decomposesTo(multiHeadAttention);
  op("_transformer_encoder_layer_fwd").shapeFromAten().decomposesTo(encoderLayer);
}

}  // namespace torchgraft::ops

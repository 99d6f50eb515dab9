// The plugin inside the executor, with faults that only C++ can plant.
#include <ATen/ops/celu.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/ones.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/library.h>
#include <torchgraft/decompose.h>
#include <torchgraft/shape.h>

#include "csrc/cpu/llvm/jit.h"
#include "test/graph/graphs.h"

TORCH_LIBRARY(faulty, library) {
  library.def("twice(Tensor x) -> Tensor", [](const at::Tensor& x) { return x.mul(2); });
}

namespace torchgraft::testing {
namespace {

/// Its operator's shape function has a bug that shows only for tensors of size 7.
class CompileFailure : public ::testing::Test, public c10::WarningHandler {
 protected:
  void SetUp() override {
    if (!cpu::isAvailable()) GTEST_SKIP();
    registerDecomposition({"twice", "faulty::twice(x)", "add(x, x)"});
    registerShapeFunction("faulty::twice", [](const Operands& operands) {
      if (operands.tensor(0).sizes.at(0) == 7) throw std::logic_error("planted fault");
      return std::vector{operands.tensor(0)};
    });
    resetStats();
  }

  void TearDown() override { disable(); }
  void process(const c10::Warning& warning) override { warnings.push_back(warning.msg()); }
  float sumForSize(int64_t size) { return function({at::ones({size})}).toTensor().sum().item<float>(); }

  torch::jit::GraphFunction function{
      "f", parseGraph("graph(%x : Tensor):\n  %r : Tensor = faulty::twice(%x)\n  return (%r)"), nullptr};
  std::vector<std::string> warnings;
  c10::WarningUtils::WarningHandlerGuard catchWarnings{this};
};

TEST_F(CompileFailure, WarnsOnceAndRunsTheOriginal) {
  enable({.strict = false});
  for (const int size : {3, 3, 7, 7}) EXPECT_EQ(sumForSize(size), 2 * size);
  EXPECT_EQ(stats().compiledCalls, 1);
  EXPECT_EQ(stats().fallbackCalls, 2);
  ASSERT_EQ(warnings.size(), 1);
  EXPECT_NE(warnings[0].find("planted fault"), std::string::npos);
}

TEST_F(CompileFailure, RaisesInStrictMode) {
  enable({.strict = true});
  for (const int size : {3, 3}) sumForSize(size);
  EXPECT_NE(errorOf<std::exception>([&] { sumForSize(7); }).find("planted fault"), std::string::npos);
  EXPECT_EQ(sumForSize(3), 6);
  EXPECT_EQ(stats().compiledCalls, 2);
}

TEST_F(CompileFailure, IsTriedOnceInTheBackground) {
  enable({.strict = true, .background = true});
  for (const int size : {3, 3}) sumForSize(size);
  wait();
  EXPECT_EQ(sumForSize(7), 14);
  EXPECT_NE(errorOf<std::exception>([] { wait(); }).find("planted fault"), std::string::npos);
  EXPECT_EQ(sumForSize(7), 14);
  EXPECT_NO_THROW(wait());
}

struct DecimalComma : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

TEST(Locale, ADecimalCommaChangesNothing) {
  if (!cpu::isAvailable()) GTEST_SKIP();
  torch::jit::GraphFunction function{"f", parseGraph(R"(graph(%x : Tensor):
    %none : NoneType = prim::Constant()
    %yes : bool = prim::Constant[value=1]()
    %groups : int = prim::Constant[value=1200]()
    %eps : float = prim::Constant[value=1234.5]()
    %normed : Tensor = aten::group_norm(%x, %groups, %none, %none, %eps, %yes)
    %r : Tensor = aten::celu(%normed, %eps)
    return (%r))"),
                                     nullptr};
  const at::Tensor x = at::ones({1, 2400}).cumsum(1);
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  const auto restore = c10::make_scope_exit([&] {
    std::locale::global(before);
    disable();
  });
  enable({.strict = true});
  resetStats();
  // In float32, PyTorch 2.7's own celu is too far off to judge by.
  const at::Tensor want =
      at::celu(at::group_norm(x.to(at::kDouble), 1200, {}, {}, 1234.5), 1234.5).to(at::kFloat);
  function({x});
  EXPECT_TRUE(function({x}).toTensor().allclose(want, 1e-4, 1e-5));
  EXPECT_EQ(stats().compiledCalls, 1);
  const std::string text = "sum(mul(x, 1234.5), [1200, 2], 10000)";
  EXPECT_EQ(Pattern(text).str(), text);
}

TEST(Registration, ALiteralMatchesOneValueOfASymbolicSize) {
  if (!cpu::isAvailable()) GTEST_SKIP();
  registerDecomposition({"times 23", "mul(x, 23)", "mul(x, 23.0)"});
  torch::jit::GraphFunction function{"f", parseGraph(R"(graph(%x : Tensor):
    %n : int = aten::numel(%x)
    %r : Tensor = aten::mul(%x, %n)
    return (%r))"),
                                     nullptr};
  resetStats();
  enable({.strict = true});
  for (const int size : {3, 3, 23, 5})
    EXPECT_EQ(function({at::ones({size})}).toTensor().sum().item<float>(), size * size);
  EXPECT_EQ(stats().compiledCalls, 3);
  disable();
}

TEST(Registration, NamesAnUnknownOverload) {
  EXPECT_NE(errorOf([] { registerShapeFunction("aten::add.Tnesor", nullptr); }).find("aten::add.Tnesor"),
            std::string::npos);
}

}  // namespace
}  // namespace torchgraft::testing

// Every shape function against real execution, on operands drawn at random from the operator's schema.
#include <ATen/ops/empty_strided.h>

#include <random>

#include "csrc/ops/op_def.h"
#include "csrc/ops/registry.h"
#include "test/graph/graphs.h"

namespace torchgraft::testing {
namespace {

using c10::IValue;
using c10::TypeKind;
using Sizes = std::vector<int64_t>;

class OperandSource {
 public:
  /// Starts a call. Its tensors mostly share sizes and a dtype, or too few calls would be valid.
  void next() {
    sizes_ = drawSizes();
    dtype_ = drawType();
  }

  IValue draw(const c10::Argument& argument) {
    if (argument.default_value() && chance(40)) return *argument.default_value();
    return draw(argument.name(), argument.real_type());
  }

 private:
  IValue draw(const std::string& name, const c10::TypePtr& type) {
    if (name == "approximate") return pick<IValue>({"none", "tanh", "other"});
    if (name == "rounding_mode") return pick<IValue>({IValue(), "floor", "trunc"});
    switch (type->kind()) {
      case TypeKind::OptionalType: return chance(35) ? IValue() : draw(name, type->containedType(0));
      case TypeKind::TensorType: return drawTensor(name);
      case TypeKind::ListType: return drawList(name, type->containedType(0));
      case TypeKind::NumberType: return pick<IValue>({1, 2, -3, 0.5, 2.0, int64_t{1} << 40, 1e300});
      case TypeKind::FloatType: return pick({0.0, 0.5, 1.5});
      case TypeKind::BoolType: return chance(30);
      case TypeKind::DeviceObjType: return at::Device(at::kCPU);
      case TypeKind::LayoutType: return at::kStrided;
      case TypeKind::ScalarTypeType: return name == "cpu_dtype" && chance(70) ? at::kBFloat16 : drawType();
      case TypeKind::MemoryFormatType: return between(0, 3);
      default: return name == "dtype" ? IValue(drawType()) : IValue(between(-2, 3));
    }
  }

  IValue drawList(const std::string& name, const c10::TypePtr& element) {
    if (element->kind() == TypeKind::TensorType || element->kind() == TypeKind::OptionalType) {
      c10::impl::GenericList list(element);
      for (int64_t i = between(1, 3); i > 0; --i) list.push_back(draw(name, element));
      return list;
    }
    Sizes list = chance(50) ? sizes_ : drawSizes();
    if (name.starts_with("dim")) {
      std::iota(list.begin(), list.end(), chance(50) ? 0 : -std::ssize(list));
      std::ranges::shuffle(list, random_);
    } else if (!list.empty() && chance(30)) {
      list[between(0, std::ssize(list) - 1)] = -1;
    }
    return list;
  }

  at::Tensor drawTensor(const std::string& name) {
    Sizes sizes = chance(25) ? drawSizes() : sizes_;
    if (chance(30)) sizes.erase(sizes.begin(), sizes.begin() + between(0, std::ssize(sizes)));
    for (int64_t& size : sizes) size = chance(10) ? 1 : size;

    Sizes order(sizes.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (chance(50)) std::ranges::shuffle(order, random_);
    if (order.size() == 4 && chance(30)) order = {1, 3, 2, 0};
    Sizes strides(sizes.size());
    int64_t stride = 1;
    for (const int64_t dim : order) {
      stride *= chance(10) ? 2 : 1;
      strides[dim] = chance(5) ? 0 : stride;
      stride *= std::max<int64_t>(sizes[dim], 1);
    }

    const bool isIndex = name.starts_with("ind") || name == "offsets";
    const bool isMask = name == "mask" || name == "condition";
    const at::ScalarType dtype = chance(20) ? drawType() : isIndex ? at::kLong : isMask ? at::kBool : dtype_;
    const at::Tensor tensor =
        at::empty_strided({stride}, {1}, dtype).fill_(isIndex ? 0 : 1).as_strided(sizes, strides);
    return tensor.detach().set_requires_grad(at::isFloatingType(dtype) && chance(15));
  }

  Sizes drawSizes() {
    Sizes sizes(pick({0, 1, 2, 2, 2, 3, 3, 4, 4, 5}), between(2, 3));
    if (chance(60)) std::ranges::generate(sizes, [&] { return chance(3) ? 0 : between(1, 4); });
    return sizes;
  }

  at::ScalarType drawType() {
    return pick({at::kFloat, at::kFloat, at::kDouble, at::kLong, at::kInt, at::kBool, at::kBFloat16});
  }
  int64_t between(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random_); }
  bool chance(int percent) { return between(0, 99) < percent; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  std::mt19937 random_{11};
  Sizes sizes_;
  at::ScalarType dtype_ = at::kFloat;
};

torch::jit::Value* addOperand(torch::jit::Graph& graph, const IValue& operand) {
  if (operand.isTensor()) return graph.addInput()->setType(c10::TensorType::create(operand.toTensor()));
  if (!operand.isList() || operand.isIntList()) return graph.insertConstant(operand);
  const auto elements =
      c10::fmap(operand.toListRef(), [&](const IValue& element) { return addOperand(graph, element); });
  return graph.insertNode(graph.createList(operand.toList().elementType(), elements))->output();
}

/// Strides of an empty tensor mean nothing, and ATen's differ from one path to the next.
std::string describe(const TensorSpec& spec) {
  const bool isEmpty = c10::multiply_integers(spec.sizes) == 0;
  return c10::str(spec.dtype, at::IntArrayRef(spec.sizes), " strides ",
                  at::IntArrayRef(isEmpty ? Sizes() : spec.strides), " on ", spec.device, " grad ",
                  spec.requiresGrad, " shares ", spec.aliasing != Aliasing::Fresh);
}

/// Returns false if the shape function refused the call.
bool checkCall(torch::jit::Node& node, torch::jit::Stack stack) {
  std::vector<TensorSpec> predicted;
  try {
    predicted = ops::predictTypes(node);
  } catch (const Unsupported&) {
    return false;
  }
  const IValue first = stack.front();
  try {
    node.getOperation()(stack);
  } catch (const std::exception& error) {
    const bool isAboutValues = std::string_view(error.what()).find("index") != std::string_view::npos;
    EXPECT_TRUE(isAboutValues) << "accepted, but raises " << c10::GetExceptionString(error).substr(0, 200)
                               << '\n'
                               << *node.owningGraph();
    return false;
  }
  for (size_t i = 0; i < predicted.size(); ++i) {
    const at::Tensor& result = stack.at(i).toTensor();
    TensorSpec actual = graph::specOf(result);
    if (first.isTensor() && result.is_alias_of(first.toTensor())) actual.aliasing = Aliasing::View;
    EXPECT_EQ(describe(predicted[i]), describe(actual)) << *node.owningGraph();
    EXPECT_TRUE(predicted[i].aliasing != Aliasing::SameTensor || result.is_same(first.toTensor()))
        << *node.owningGraph();
    EXPECT_TRUE(predicted[i].aliasing == Aliasing::Fresh || ops::mayReturnAlias(node));
    EXPECT_TRUE(graph::typeOf(actual)->matchTensor(result)) << "a guard would miss\n" << *node.owningGraph();
  }
  return true;
}

class ShapeFunctionTest : public ::testing::TestWithParam<std::string> {};

TEST_P(ShapeFunctionTest, AgreesWithExecution) {
  const std::string& overload = GetParam();
  const auto op = ops::findOverload(overload);
  ASSERT_NE(op, nullptr);
  const bool isChunk = overload == "prim::ConstantChunk";
  const auto arguments = isChunk ? std::vector{c10::Argument("self")} : op->schema().arguments();

  OperandSource source;
  int accepted = 0;
  for (int attempt = 0; attempt < 4000 && accepted < 200 && !HasFailure(); ++attempt) {
    source.next();
    const auto stack =
        c10::fmap(arguments, [&](const c10::Argument& argument) { return source.draw(argument); });
    torch::jit::Graph graph;
    const auto inputs = c10::fmap(stack, [&](const IValue& operand) { return addOperand(graph, operand); });
    const auto kind = c10::Symbol::fromQualString(op->schema().name());
    torch::jit::Node* node =
        graph.insertNode(graph.create(kind, inputs, isChunk ? 2 : op->schema().returns().size()));
    if (isChunk) node->i_(c10::attr::chunks, 2)->i_(c10::attr::dim, attempt % 3 - 1);
    if (ops::overloadName(*node) == overload && checkCall(*node, stack)) ++accepted;
  }
  EXPECT_TRUE(HasFailure() || accepted >= 15) << "only " << accepted << " calls were checked";
}

/// The others get their answers from real execution in the first place. No random call of a recurrent layer
/// is valid, and ATen would crash on some: test_recurrent.py checks those.
std::vector<std::string> predictedOverloads() {
  std::vector<std::string> all;
  for (const auto& definition : ops::allDefinitions()) {
    const bool isLayer = definition->overload.ends_with(".input") || definition->overload.ends_with(".data");
    const bool isOurs = definition->overload.starts_with("torchgraft::");  // Those never run as nodes.
    if (!definition->shapeRunsAten && !isLayer && !isOurs) all.push_back(definition->overload);
  }
  return all;
}

TEST(Definitions, EachNamesAnOverloadAndSaysHowToCompileIt) {
  for (const auto& definition : ops::allDefinitions()) {
    if (!definition->overload.starts_with("aten::")) continue;  // Other tests register their own.
    EXPECT_NE(ops::findOverload(definition->overload), nullptr) << definition->overload;
    EXPECT_NE(!definition->lowering, !definition->decomposition)
        << definition->overload << " needs a lowering or a decomposition";
  }
}

INSTANTIATE_TEST_SUITE_P(All, ShapeFunctionTest, ::testing::ValuesIn(predictedOverloads()),
                         [](const auto& info) {
                           std::string name = info.param;
                           std::ranges::replace_if(name, [](char c) { return c == ':' || c == '.'; }, '_');
                           return name;
                         });

}  // namespace
}  // namespace torchgraft::testing

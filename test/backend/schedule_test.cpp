// Each pass that makes a schedule, alone.
#include "csrc/cpu/schedule/merge_epilogues.h"
#include "test/backend/programs.h"

namespace torchgraft::cpu {
namespace {

Schedule fused(std::initializer_list<Tensor> results) {
  return fuse(returning(results), kMachine);
}

Tensor transposedInput(Program& program, int64_t rows, int64_t columns) {
  return program.argument(DType::Float32, {rows, columns}, {1, rows});
}

TEST(Program, PrintsWhatItsResultsNeed) {
  Program program;
  const Tensor x = input(program, {4, 8});
  kCube({x});
  EXPECT_EQ(verifiedText(returning({program.reduce(Reducer::Sum, x * 2, {1})})), R"(
%0: f32[4, 8] = argument
%2: f32[] = 2
%3: f32[4, 8] = view %2
%4: f32[4, 8] = mul %0 %3
%5: f32[4, 1] = sum %4
return %5
)");
}

TEST(Program, TheVerifierFindsOperandsOfTwoTypes) {
  Program program;
  const Tensor x = input(program, {4});
  program.map(Op::Add, DType::Float32, {x.cast(DType::Int32), x});
  EXPECT_EQ(faultOf(program), "node %2: an operand has the wrong dtype");
}

TEST(Fuse, PointwiseWorkJoinsTheEpilogueOfAProduct) {
  Program program;
  const Tensor x = input(program, {2, 3});
  const Tensor product = program.matmul(x, input(program, {3, 4}));
  EXPECT_EQ(verifiedText(fused({-product})), R"(
kernel over [2, 4]:
  t0 = product over [3], b0[3*i0] by [1], b1[i1] by [4]
  t1 = neg t0
  b8[4*i0 + i1] = t1
)");
}

TEST(Fuse, OnlyTheOperandOfACallIsStoredBeforeIt) {
  Program program;
  const Tensor x = input(program, {8});
  const Tensor called = program.call(0, {-x}, {{DType::Float32, {8}, {1}}}).front();
  EXPECT_EQ(verifiedText(fused({called + abs(x)})), R"(
kernel over [8]:
  t0 = b0[i0]
  t1 = neg t0
  b1[i0] = t1
call0 on b1 -> b3
kernel over [8]:
  t0 = b3[i0]
  t1 = b0[i0]
  t2 = abs t1
  t3 = add t0 t2
  b5[i0] = t3
)");
}

TEST(Fuse, ACallRunsEvenIfNoOneReadsItsResult) {
  Program program;
  const Tensor x = input(program, {8});
  program.call(0, {x}, {{DType::Float32, {8}, {1}}});
  EXPECT_TRUE(std::holds_alternative<ExternalCall>(fused({-x}).items.at(0)));
}

TEST(StageOperands, CopiesAStridedOperandThatManyRowsRead) {
  Program program;
  const Tensor rows = input(program, {16, 32});
  Schedule schedule = fused({rows + program.argument(DType::Float32, {32}, {3})});
  stageStridedOperands(schedule, kMachine);
  EXPECT_EQ(verifiedText(schedule), R"(
kernel over [1, 32]:
  t0 = b1[3*i1]
  b4[i1] = t0
kernel over [16, 32]:
  t0 = b0[32*i0 + i1]
  t1 = b4[i1]
  t2 = add t0 t1
  b3[32*i0 + i1] = t2
)");
}

TEST(StageOperands, LeavesOneThatIsReadOnce) {
  Program program;
  Schedule schedule = fused({-transposedInput(program, 16, 32)});
  const std::string before = verifiedText(schedule);
  stageStridedOperands(schedule, kMachine);
  EXPECT_EQ(verifiedText(schedule), before);
}

/// The rows of `x`, each followed by its negative.
Tensor interleaved(Program& program) {
  const Tensor x = program.reshape(input(program, {2, 8}), {2, 1, 8});
  return program.reshape(program.concat({abs(x), -x}, 1, {16, 8, 1}), {4, 8});
}

TEST(MergeEpilogues, EachPartOfAnAssemblyGetsItsOwn) {
  Program program;
  const Tensor rows = interleaved(program);
  Schedule schedule = fused({rows + input(program, {4, 8})});
  mergeEpilogues(schedule, kMachine);
  EXPECT_EQ(verifiedText(schedule), R"(
kernel over [2, 8]:
  t0 = b0[8*i0 + i1]
  t1 = abs t0
  t2 = neg t0
  t3 = b6[16*i0 + i1]
  t4 = add t1 t3
  t5 = b6[8 + 16*i0 + i1]
  t6 = add t2 t5
  b7[16*i0 + i1] = t4
  b7[8 + 16*i0 + i1] = t6
)");
}

TEST(MergeEpilogues, LeavesOneThatReadsInAnotherOrder) {
  Program program;
  Schedule schedule = fused({-program.flip(interleaved(program), 1)});
  mergeEpilogues(schedule, kMachine);
  EXPECT_EQ(schedule.items.size(), 2);
}

Schedule centeredRows(Program& program, int64_t rows) {
  const Tensor cubes = kCube({input(program, {rows, 256})});
  return fused({cubes - program.reduce(Reducer::Max, cubes, {1})});
}

TEST(Chain, ALargeIntermediateExistsATileAtATime) {
  Program program;
  Schedule schedule = centeredRows(program, 1024);
  formChains(schedule, kMachine);
  EXPECT_EQ(verifiedText(schedule), R"(
for each 16 of 1024:
  kernel over [16, 256]:
    t0 = b0[256*i0 + i1]
    t1 = cube t0
    tile1[256*i0 + i1] = t1
    tile2[i0] = max t1
  kernel over [16, 256]:
    t0 = tile1[256*i0 + i1]
    t1 = tile2[i0]
    t2 = sub t0 t1
    b4[256*i0 + i1] = t2
)");
}

TEST(Chain, ASmallOneIsLeftWholeUnlessTheCacheIsSmallToo) {
  Program program;
  Schedule schedule = centeredRows(program, 16);
  formChains(schedule, kMachine);
  EXPECT_EQ(schedule.items.size(), 2);
  formChains(schedule, {.chains = {.largeBufferBytes = 1024, .tileBytes = 1024}});
  EXPECT_EQ(schedule.items.size(), 1);
}

TEST(Chain, TheValuesOfAScatterExistATileAtATime) {
  Program program;
  const Tensor values = program.matmul(input(program, {4000, 8}), input(program, {8, 64}));
  const Tensor rows = program.argument(DType::Int64, {4000, 1}, {1, 0});
  const Selection selection{values.sizes(), {{0, {0, 0}}, {0, {0, 1}}}, {{0, rows}}};
  Schedule schedule = fused({program.scatter(input(program, {9, 64}), selection, values, Reducer::Sum)});
  formChains(schedule, kMachine);
  verify(schedule);
  ASSERT_EQ(schedule.items.size(), 2);
  EXPECT_TRUE(std::get<Chain>(schedule.items[1]).tiling.isOrdered);
}

TEST(Fuse, TheRoundsOfALoopAreTilesThatRunInTurn) {
  Program program;
  const Tensor first = input(program, {8});
  const Tensor sequence = input(program, {5, 8});
  const auto round = [](const auto& states, const auto& slices) {
    return std::vector{states[0] * slices[0]};
  };
  EXPECT_EQ(verifiedText(fused({program.loop({first}, {sequence}, round)[0]})), R"(
kernel over [8]:
  t0 = b0[i0]
  b3[i0] = t0
for each 1 of 5 in turn:
  kernel over [8]:
    t0 = b3[i0]
    t1 = b1[i0]
    t2 = mul t0 t1
    b3[8 + i0] = t2
kernel over [5, 8]:
  t0 = b3[8 + 8*i0 + i1]
  t1 = cast t0
  b6[8*i0 + i1] = t1
)");
}

TEST(Schedule, TheVerifierFindsKernelsInTheWrongOrder) {
  Program program;
  Schedule schedule = centeredRows(program, 16);
  std::swap(schedule.items[0], schedule.items[1]);
  EXPECT_EQ(faultOf(schedule), "step 0: it reads a buffer that nothing has written");
}

}  // namespace
}  // namespace torchgraft::cpu

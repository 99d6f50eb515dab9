#include "csrc/runtime/region.h"

#include <chrono>
#include <iostream>

#include "csrc/runtime/counters.h"
#include "csrc/runtime/guards.h"
#include "csrc/runtime/worker.h"
#include "passes/fence_loops.h"

namespace torchgraft::runtime {
namespace {

/// A GraphExecutor would bring the graph back to our passes.
torch::jit::Code interpreted(torch::jit::Graph& graph) {
  const auto copy = graph.copy();
  passes::fenceLoops(*copy);
  return torch::jit::Code(copy, "torchgraft_region");
}

}  // namespace

Region::Region(const torch::jit::Node& node)
    : graph_(node.g(c10::attr::Subgraph)),
      original_(interpreted(*graph_)),
      signer_(*graph_),
      weights_(PackedWeights::of(*node.owningGraph())) {
  ++counters().regions;
}

Region::~Region() {
  Worker::instance().forget(this);
  Worker::instance().runHere([&] { plans_.clear(); });
}

void Region::run(torch::jit::Stack& stack) {
  if (passes::Recording* recording = passes::Recording::current()) return runRecorded(stack, *recording);
  if (!runPlan(stack)) runOriginal(stack);
}

bool Region::runPlan(torch::jit::Stack& stack) {
  const Plan::Binding* binding = bindingFor(torch::jit::last(stack, signer_.inputCount()));
  const bool hasRun = binding != nullptr && binding->plan != nullptr && binding->plan->run(*binding, stack);
  ++(hasRun ? counters().compiledCalls : counters().fallbackCalls);
  return hasRun;
}

void Region::runOriginal(torch::jit::Stack& stack) const {
  torch::jit::InterpreterState(original_).run(stack);
}

/// Where a plan has served the call, the original nodes write to no input, and so can run as well.
void Region::runRecorded(torch::jit::Stack& stack, passes::Recording& recording) {
  torch::jit::Stack inputs = torch::jit::last(stack, signer_.inputCount()).vec();
  const rewrite::Tally tally(&recording.builtInRules);
  if (!runPlan(stack)) {
    recording.noteMiss(causeOfMiss(inputs));
    runOriginal(stack);
  } else if (recording.compares()) {
    runOriginal(inputs);
    recording.compare(torch::jit::last(stack, inputs.size()).vec(), inputs);
  }
}

std::string Region::causeOfMiss(at::ArrayRef<c10::IValue> inputs) const {
  if (!isThreadEligible()) return "autocast, a dispatch mode, a function transform or a tracer is active";
  Signature signature;
  if (!signer_.sign(inputs, signature))
    return "a tensor wants a gradient or is not a plain one on the CPU, or a number is out of range";
  const Plan::Binding* binding = plans_.find(signature);
  if (binding == nullptr)
    return plans_.isFull() ? "the region has as many plans as it may" : "the plan is not compiled yet";
  return binding->plan == nullptr ? binding->refusal : "a kernel met a bad index or a division by zero";
}

const Plan::Binding* Region::bindingFor(at::ArrayRef<c10::IValue> inputs) {
  Signature signature;
  if (!isThreadEligible() || !signer_.sign(inputs, signature)) return nullptr;
  if (const Plan::Binding* binding = plans_.find(signature); binding != nullptr || plans_.isFull())
    return binding;

  const Settings current = settings;
  Worker& worker = Worker::instance();
  if (current.isInBackground) {
    if (worker.hasJobOf(this)) return nullptr;
    auto job = [this, signature, current, drafted = draft(inputs)]() mutable {
      const std::scoped_lock lock(compiling_);
      if (needsPlan(signature)) compile(signature, std::move(drafted), current);
    };
    if (worker.submit(this, std::move(job))) return nullptr;
  }
  worker.runHere([&] {
    const std::scoped_lock lock(compiling_);
    if (needsPlan(signature)) compile(signature, draft(inputs), current);
  });
  return plans_.find(signature);
}

passes::Draft Region::draft(at::ArrayRef<c10::IValue> inputs) const {
  return passes::makeDraft(*graph_, inputs, signer_.generalize(inputs, plans_.examples()));
}

bool Region::needsPlan(const Signature& signature) const {
  return !plans_.isFull() && plans_.find(signature) == nullptr && isCurrent(signature);
}

void Region::compile(const Signature& signature, passes::Draft draft, Settings current) {
  const auto start = std::chrono::steady_clock::now();
  try {
    auto plan = std::make_unique<const Plan>(std::move(draft), *weights_, current, diskCache().get());
    ++(plan->isFromDisk() ? counters().cacheHits : counters().plansCompiled);
    if (isCurrent(signature)) plans_.add(signature, std::move(plan));
  } catch (const Unsupported& reason) {
    if (current.dump == Dump::Graphs)
      std::cerr << "torchgraft: a region is left to ATen: " << reason.what() << '\n';
    plans_.refuse(signature, reason.what());
  } catch (const std::exception& failure) {
    if (!current.isStrict || current.isInBackground)  // Otherwise every call is to raise.
      plans_.refuse(signature, "compiling failed: " + c10::GetExceptionString(failure));
    reportFailure(failure, current.isStrict);
  }
  counters().compileSeconds +=
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void reportFailure(const std::exception& failure, bool isStrict) {
  const std::string message = "torchgraft could not compile: " + c10::GetExceptionString(failure);
  if (isStrict) throw std::runtime_error(message);
  TORCH_WARN(message, "\nThe original nodes run instead.");
}

}  // namespace torchgraft::runtime

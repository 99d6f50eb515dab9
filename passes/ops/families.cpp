#include "passes/ops/families.h"

#include "csrc/ops/registry.h"
#include "passes/workarounds/undeclared_aliases.h"

namespace torchgraft::ops {

void defineBuiltInOperators(Definer& op) {
  defineActivations(op);
  defineArithmetic(op);
  defineAttention(op);
  defineComparisons(op);
  defineConvolutions(op);
  defineCopies(op);
  defineDistances(op);
  defineEinsum(op);
  defineExponentials(op);
  defineFactories(op);
  defineGathers(op);
  defineGridSampling(op);
  defineGradients(op);
  defineLosses(op);
  defineNormalizations(op);
  definePadding(op);
  definePooling(op);
  definePowers(op);
  defineProducts(op);
  defineRearrangements(op);
  defineRecurrentCells(op);
  defineRecurrentLayers(op);
  defineReductions(op);
  defineScatters(op);
  defineSearches(op);
  defineTrigonometry(op);
  defineUpsampling(op);
  defineViews(op);
  defineWrites(op);
  defineNarrowFloats(op);
  defineQuantized(op);
  passes::declareHiddenAliases(op);
}

}  // namespace torchgraft::ops

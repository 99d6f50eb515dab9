// Each file in this folder defines one family of operators.
#pragma once

#include "csrc/ops/op_def.h"

namespace torchgraft::ops {

void defineActivations(Definer& op);
void defineArithmetic(Definer& op);
void defineAttention(Definer& op);
void defineComparisons(Definer& op);
void defineConvolutions(Definer& op);
void defineCopies(Definer& op);
void defineDistances(Definer& op);
void defineEinsum(Definer& op);
void defineExponentials(Definer& op);
void defineFactories(Definer& op);
void defineGathers(Definer& op);
void defineGridSampling(Definer& op);
void defineGradients(Definer& op);
void defineLosses(Definer& op);
void defineNormalizations(Definer& op);
void definePadding(Definer& op);
void definePooling(Definer& op);
void definePowers(Definer& op);
void defineProducts(Definer& op);
void defineRearrangements(Definer& op);
void defineRecurrentCells(Definer& op);
void defineRecurrentLayers(Definer& op);
void defineReductions(Definer& op);
void defineScatters(Definer& op);
void defineSearches(Definer& op);
void defineTrigonometry(Definer& op);
void defineUpsampling(Definer& op);
void defineViews(Definer& op);
void defineWrites(Definer& op);

inline constexpr const char* kViews =
    "t transpose.int detach permute expand expand_as slice.Tensor narrow select.int prim::ConstantChunk view "
    "reshape "
    "view_as reshape_as squeeze squeeze.dim squeeze.dims unsqueeze flatten.using_ints unflatten.int";

/// These two add to the definitions of the others.
void defineNarrowFloats(Definer& op);
void defineQuantized(Definer& op);

}  // namespace torchgraft::ops

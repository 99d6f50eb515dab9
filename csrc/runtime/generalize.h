// Decides which numbers of a signature a new plan leaves open.
#pragma once

#include "csrc/runtime/signature.h"

namespace torchgraft::runtime {

struct SignedInput {
  const c10::IValue& value;
  size_t end;  ///< Of its part of the signature.
  bool isRunTimeNumber;
};

/// The sizes and ints that differ from those of an `earlier` signature become symbols.
passes::SizeTracker chooseSymbols(const Signature& example, at::ArrayRef<SignedInput> inputs,
                                  at::ArrayRef<const Signature*> earlier);

}  // namespace torchgraft::runtime

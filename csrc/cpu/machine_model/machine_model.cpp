#include "csrc/cpu/machine_model/machine_model.h"

namespace torchgraft::cpu {

Isa hostIsa() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) return Isa::Avx512;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Isa::Avx2;
#endif
  return Isa::Portable;
}

MachineModel MachineModel::of(Isa isa) {
  MachineModel machine{.isa = isa};
  switch (isa) {
    case Isa::Portable: return machine;
    case Isa::Avx2: machine.vectorBytes = 32; break;
    case Isa::Avx512:
      machine.vectorBytes = 64;
      machine.registers = 32;
      break;
  }
#ifdef __x86_64__
  if (isa != hostIsa()) return machine;
  machine.hasByteProducts =
      isa == Isa::Avx512 ? __builtin_cpu_supports("avx512vnni") : __builtin_cpu_supports("avxvnni");
  if (__builtin_cpu_is("intel") && isa == Isa::Avx512) {
    machine.winograd.weightByte = 0.25;  // One core reads about 10 GB a second from beyond its L2 cache.
    machine.gemm.sweptDepth = 32;        // On Ice Lake, 16 and 48 are both slower.
    machine.gemm.straddlingRows = 16;
  }
  if (__builtin_cpu_supports("avx512bf16")) {
    machine.hasPairProducts = __builtin_cpu_is("amd");
    machine.bfloat16 = {.fewRows = 16, .fewPixels = 64};
    if (__builtin_cpu_supports("amx-bf16"))
      machine.bfloat16 = {.fewRows = 8, .fewPixels = 8, .fewQueries = 8};
  }
#endif
  return machine;
}

int MachineModel::costOf(Op op) const {
  if (op == Op::Apply) return costs.function;
  return op == Op::Div || op == Op::Rem || op == Op::Sqrt ? costs.division : 1;
}

}  // namespace torchgraft::cpu

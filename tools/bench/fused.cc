// The fused matmuls against a collective and a Matmul in sequence, taking turns.
// Usage: pl_launch --nproc=2 -- pl_fused_bench [cpu|cuda]
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <vector>

#include "paddle_lite/paddle_lite.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

constexpr int kRounds = 15;

// The whole product is [m, k] by [k, n].
struct Problem {
  bool gather;
  int dim;
  std::int64_t m, k, n;
};
constexpr Problem kProblems[] = {{true, 0, 256, 1024, 1024},  {true, 0, 2048, 1024, 1024},
                                 {true, 0, 8192, 1024, 64},   {true, 1, 1024, 4096, 256},
                                 {false, 0, 256, 1024, 1024}, {false, 0, 2048, 1024, 1024},
                                 {false, 0, 8192, 64, 1024},  {false, 1, 2048, 256, 1024}};

void Compare(const Problem& problem, DType dtype, Place place, const ProcessGroup& group) {
  const auto [gather, dim, m, k, n] = problem;
  Shape whole_dims = {m, gather ? k : n};
  whole_dims[dim] -= whole_dims[dim] % group.size();
  Shape part_dims = whole_dims;
  part_dims[dim] /= group.size();
  const Tensor whole = Full(whole_dims, 1, dtype, place);
  const Tensor part = Full(part_dims, 1, dtype, place);
  const Tensor other = Full({whole_dims[0], gather ? n : k}, 1, dtype, place);
  const Tensor b =
      Full(gather ? Shape{whole_dims[1], n} : Shape{k, whole_dims[1]}, 1, dtype, place);

  const auto run = [&](bool fused) {
    const int along = problem.dim;
    if (problem.gather && fused) {
      AllGatherMatmul({other}, part, {b}, group, {.dim = along});
    } else if (problem.gather) {
      group.AllGather(whole, part, {.dim = along});
      Matmul(whole, b, {.out = other});
    } else if (fused) {
      MatmulReduceScatter(part, other, b, group, ReduceOp::kSum, {.dim = along});
    } else {
      group.ReduceScatter(part, Matmul(other, b, {.out = whole}), ReduceOp::kSum, {.dim = along});
    }
    DeviceContextPool::Instance().Get(place).Wait();
    group.Barrier();
  };
  std::array<std::vector<double>, 2> times;
  for (int round = -1; round < kRounds; ++round) {
    for (const bool fused : {false, true}) {
      const auto start = std::chrono::steady_clock::now();
      run(fused);
      const std::chrono::duration<double, std::milli> took =
          std::chrono::steady_clock::now() - start;
      if (round >= 0) times[fused].push_back(took.count());
    }
  }
  if (group.rank() != 0) return;
  for (std::vector<double>& list : times) std::sort(list.begin(), list.end());
  const std::string work = StrCat(gather ? "AllGatherMatmul" : "MatmulReduceScatter", " ", dtype,
                                  " ", m, "x", k, "x", n, " dim ", dim);
  std::printf("%-52s %9.2f %11.2f %6.2f\n", work.c_str(), times[1][kRounds / 2],
              times[0][kRounds / 2], times[0][kRounds / 2] / times[1][kRounds / 2]);
  std::fflush(stdout);
}

void Run(std::string_view kind) {
  if (kind != "cpu" && kind != "cuda") {
    throw Error(ErrorCode::kInvalidArgument,
                StrCat("The place is cpu or cuda, not ", Quote(kind), "."));
  }
  const ProcessGroup group = ProcessGroup::FromEnvironment();
  const Place place = kind == "cpu" ? Place(CPUPlace()) : CUDAPlace(group.local_rank());
  if (group.rank() == 0) {
    std::printf("%-52s %9s %11s %6s\n", "Work (m x k x n)", "fused ms", "unfused ms", "gain");
  }
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
    for (const Problem& problem : kProblems) Compare(problem, dtype, place, group);
  }
}

}  // namespace
}  // namespace paddle_lite

int main(int argc, char** argv) {
  try {
    paddle_lite::Run(argc > 1 ? argv[1] : "cpu");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "pl_fused_bench: %s\n", error.what());
    return 1;
  }
}

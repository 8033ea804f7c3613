// All-reduces in place, under mpirun. Each work takes BYTES and a REDUCTION, of float32 or, if it
// is bitwise, of int32. Every rank writes its whole tensor before each call, on the clock.
#include <mpi.h>
#include <paddle_lite/paddle_lite.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numeric>
#include <span>

#include "tools/compare/workers/worker.h"

namespace compare {
namespace {

namespace pl = paddle_lite;
using pl::DType;
using pl::Tensor;
constexpr pl::Place kCpu = pl::CPUPlace();

struct Reduction {
  pl::ReduceOp ours;
  MPI_Op theirs;
  DType dtype = DType::kFloat32;
};

Reduction ReductionNamed(const std::string& name) {
  using enum pl::ReduceOp;
  const std::map<std::string, Reduction> reductions = {
      {"sum", {kSum, MPI_SUM}},
      {"average", {kAverage, MPI_SUM}},
      {"min", {kMin, MPI_MIN}},
      {"max", {kMax, MPI_MAX}},
      {"product", {kProduct, MPI_PROD}},
      {"and", {kBitwiseAnd, MPI_BAND, DType::kInt32}},
      {"or", {kBitwiseOr, MPI_BOR, DType::kInt32}},
      {"xor", {kBitwiseXor, MPI_BXOR, DType::kInt32}}};
  return reductions.at(name);
}

class Ranks {
 public:
  Ranks(const Arguments& arguments, bool symmetric)
      : count_(std::stoll(arguments.at(0)) / 4),
        reduction_(ReductionNamed(arguments.at(1))),
        tensor_(symmetric ? pl::SymmetricEmpty({count_}, reduction_.dtype, kCpu, group_)
                          : pl::Empty({count_}, reduction_.dtype, kCpu)),
        data_(static_cast<float*>(tensor_.data<void>())) {
    if (symmetric) pl::Rendezvous(tensor_, group_);
  }

  const pl::ProcessGroup& group() const { return group_; }
  const Tensor& tensor() const { return tensor_; }
  const Reduction& reduction() const { return reduction_; }
  float* data() const { return data_; }
  int count() const { return static_cast<int>(count_); }

  // The slowest rank's seconds.
  template <typename AllReduce>
  double Cost(std::int64_t calls, const AllReduce& all_reduce) const {
    group_.Barrier();
    double seconds = Time(calls, [&] {
      std::fill_n(data_, count_, 1.0F);
      all_reduce();
    });
    group_.AllReduce(pl::Wrap(&seconds, {1}, DType::kFloat64, kCpu), pl::ReduceOp::kMax);
    return seconds;
  }

  // Between requests the ranks sleep in our Broadcast, where MPI's would spin.
  template <typename AllReduce>
  void Serve(const AllReduce& all_reduce, const std::string& note = "") const {
    std::vector<double> values(count_);
    const Tensor wide = pl::Wrap(values.data(), {count_}, DType::kFloat64, kCpu);
    for (std::int64_t i = 0; i < count_; ++i)
      values[i] = static_cast<double>(i % 251 + group_.rank());
    tensor_.CopyFrom(wide);
    all_reduce();
    wide.CopyFrom(tensor_);
    if (group_.rank() == 0) Reply(std::accumulate(values.begin(), values.end(), 0.0), note);
    for (std::int64_t calls = 0;;) {
      if (group_.rank() == 0 && !(std::cin >> calls)) calls = 0;
      group_.Broadcast(pl::Wrap(&calls, {1}, DType::kInt64, kCpu), 0);
      if (calls == 0) return;
      const double seconds = Cost(calls, all_reduce);
      if (group_.rank() == 0) Reply(seconds);
    }
  }

 private:
  const pl::ProcessGroup group_ = pl::ProcessGroup::FromEnvironment();
  const std::int64_t count_;
  const Reduction reduction_;
  const Tensor tensor_;
  float* const data_;
};

void Ours(const Arguments& arguments, bool symmetric) {
  const Ranks ranks(arguments, symmetric);
  ranks.Serve([&] { ranks.group().AllReduce(ranks.tensor(), ranks.reduction().ours); });
}

// Open MPI reads the algorithm when it makes a communicator.
MPI_Comm CommunicatorWith(int algorithm) {
  int index = 0;
  int count = 0;
  MPI_T_cvar_handle handle{};
  if (MPI_T_cvar_get_index("coll_tuned_allreduce_algorithm", &index) != MPI_SUCCESS ||
      MPI_T_cvar_handle_alloc(index, nullptr, &handle, &count) != MPI_SUCCESS ||
      MPI_T_cvar_write(handle, &algorithm) != MPI_SUCCESS) {
    throw std::runtime_error("this MPI does not let its all-reduce algorithm be chosen");
  }
  MPI_T_cvar_handle_free(&handle);
  MPI_Comm communicator = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &communicator);
  return communicator;
}

// With the algorithm that is fastest in a trial, on the same huge pages as an ordinary tensor.
void OpenMpi(const Arguments& arguments) {
  constexpr std::array kAlgorithms = {
      "default", "basic_linear",   "nonoverlapping", "recursive_doubling",
      "ring",    "segmented_ring", "rabenseifner"};
  int level = 0;
  MPI_Init(nullptr, nullptr);
  MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
  const Ranks ranks(arguments, /*symmetric=*/false);
  ranks.tensor().Fill(0);
  std::array<MPI_Comm, kAlgorithms.size()> communicators = {};
  for (int i = 0; i < std::ssize(kAlgorithms); ++i) communicators[i] = CommunicatorWith(i);
  const auto with = [&](std::size_t algorithm) {
    return [&ranks, communicator = communicators[algorithm]] {
      const Reduction& reduction = ranks.reduction();
      MPI_Allreduce(MPI_IN_PLACE, ranks.data(), ranks.count(),
                    reduction.dtype == DType::kInt32 ? MPI_INT32_T : MPI_FLOAT, reduction.theirs,
                    communicator);
      if (reduction.ours != pl::ReduceOp::kAverage) return;
      // MPI has no average.
      const float inverse = 1.0F / static_cast<float>(ranks.group().size());
      for (float& value : std::span(ranks.data(), ranks.count())) value *= inverse;
    };
  };
  const int calls = std::clamp((4 << 20) / ranks.count() / ranks.group().size(), 2, 1000);
  std::pair<double, std::size_t> best = {INFINITY, 0};
  for (std::size_t trial = 0; trial < 4 * kAlgorithms.size(); ++trial) {
    const std::size_t algorithm = trial % kAlgorithms.size();
    best = std::min(best, {ranks.Cost(calls, with(algorithm)), algorithm});
  }
  ranks.Serve(with(best.second), kAlgorithms[best.second]);
  MPI_T_finalize();
  MPI_Finalize();
}

// The ranks only write their tensors, and meet twice.
void Limit(const Arguments& arguments) {
  const Ranks ranks(arguments, /*symmetric=*/false);
  const pl::ProcessGroup& group = ranks.group();
  const pl::SymmetricMemory shared =
      pl::Rendezvous(pl::SymmetricEmpty({1}, DType::kInt64, kCpu, group), group);
  std::vector<std::atomic_ref<std::int64_t>> steps;
  steps.reserve(group.size());
  for (int rank = 0; rank < group.size(); ++rank) {
    steps.emplace_back(*shared.Buffer(rank).data<std::int64_t>());
  }
  std::int64_t step = steps[group.rank()] = 0;
  group.Barrier();
  const auto meet = [&, rank = group.rank()] {
    steps[rank].store(++step, std::memory_order_release);
    for (const std::atomic_ref<std::int64_t>& theirs : steps) {
      while (theirs.load(std::memory_order_acquire) < step) {
      }
    }
  };
  ranks.Serve([&] {
    meet();
    meet();
  });
}

}  // namespace
}  // namespace compare

int main(int argc, char** argv) {
  return compare::Main(
      argc, argv,
      {{"symmetric", [](const auto& arguments) { compare::Ours(arguments, true); }},
       {"ordinary", [](const auto& arguments) { compare::Ours(arguments, false); }},
       {"open_mpi", compare::OpenMpi},
       {"limit", compare::Limit}});
}

#include "framework/training/norm.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>

#include "framework/distributed/internal.h"
#include "framework/kernels/internal.h"
#include "framework/tensor/factories.h"
#include "framework/tensor/internal.h"
#include "framework/training/global_norm/coverage.h"
#include "framework/training/global_norm/inputs.h"
#include "platform/internal.h"

namespace paddle_lite {
namespace {

using kernels::RankNorm;

const Stream& CheckedStream(std::optional<double> max_norm, Place place,
                            const NormOptions& options) {
  if (max_norm && !(*max_norm >= 0)) {
    Fail(ErrorCode::kInvalidArgument, "max_norm must be 0 or more, not ", *max_norm, ".");
  }
  if (!(options.p > 0)) {
    Fail(ErrorCode::kInvalidArgument, "A norm's p must be positive or infinity, not ", options.p,
         ".");
  }
  if (is_cuda_pinned_place(place)) {
    Fail(ErrorCode::kInvalidArgument,
         "Pinned memory is for transfers. Take the norm on the CPU, of each tensor's HostView().");
  }
  return KernelStream(place, options.stream);
}

void Clip(const NormInputs& inputs, const float* norm, double max_norm, const Stream& stream) {
  if (!IsHostStream(stream)) return kernels::gpu::Clip(inputs.elements, norm, max_norm, stream);
  const double factor = kernels::ClipFactor(*norm, max_norm);
  if (factor < 1) kernels::cpu::Scale(inputs.flat_tensors, factor);
}

Tensor OnOneRank(std::span<const Tensor> tensors, std::optional<double> max_norm, Place place,
                 const NormOptions& options) {
  const Stream& stream = CheckedStream(max_norm, place, options);
  NormInputs inputs(tensors, options.replicated, place, /*write=*/max_norm.has_value());
  Tensor result = Empty({}, DType::kFloat32, place, stream);
  auto* norm = reinterpret_cast<float*>(inputs.operands.emplace_back(Operand::Write(result)).data);
  RunOrCapture(stream, inputs.operands, [&] {
    if (IsHostStream(stream)) {
      *norm = kernels::FinishNorm(kernels::cpu::Norm(inputs.flat_tensors, options.p), options.p);
    } else {
      kernels::gpu::Norm(inputs.elements, options.p, norm, stream);
    }
    if (max_norm) Clip(inputs, norm, *max_norm, stream);
  });
  return result;
}

// A norm on its way through the groups. Whatever can fail on one rank alone, the constructor does.
class NormAcrossGroups {
 public:
  NormAcrossGroups(std::span<const Tensor> tensors, std::optional<double> max_norm, Place place,
                   const NormOptions& options)
      : p_(options.p),
        max_norm_(max_norm),
        stream_(CheckedStream(max_norm, place, options)),
        inputs_(tensors, options.replicated, place, /*write=*/max_norm.has_value()),
        known_(Empty({1, kWords}, DType::kFloat64, place, stream_)),
        norm_(Empty({}, DType::kFloat32, place, stream_)),
        coverage_(options.groups.size()) {
    // Or the first pass would hand one tensor's failure on to the rest.
    for (const Operand& operand : inputs_.operands) operand.ThrowIfFailed();
    int most_ranks = 0;
    for (const ProcessGroup& group : options.groups) {
      group.backend(place);  // Throws if there is none.
      most_ranks = std::max(most_ranks, group.size());
    }
    gathered_ = Empty({most_ranks, kWords}, DType::kFloat64, place, stream_);
    std::int64_t replicas = 0;
    for (const Tensor& tensor : options.replicated) replicas += tensor.numel();
    details_ = StrCat("p = ", p_, " and ", replicas, " replicated elements",
                      max_norm_ ? StrCat(", max_norm ", *max_norm_) : "");

    auto* known =
        reinterpret_cast<RankNorm*>(inputs_.operands.emplace_back(Operand::Write(known_)).data);
    RunOnStream(stream_, inputs_.operands, [&] {
      Reduce(0, inputs_.distinct_count, &known->distinct);
      Reduce(inputs_.distinct_count, std::dynamic_extent, &known->replicated);
    });
    if (!max_norm_) return;
    const auto* norm =
        reinterpret_cast<float*>(inputs_.operands.emplace_back(Operand::Read(norm_)).data);
    if (IsHostStream(stream_)) {
      clip_ = [this, norm] { Clip(inputs_, norm, *max_norm_, stream_); };
    } else {
      clip_ = kernels::gpu::PrepareClip(inputs_.elements, norm, *max_norm_, stream_);
    }
  }

  void CombineOver(const ProcessGroup& group) {
    const distributed::Announcement call(distributed::Operation::kGlobalNorm, {}, DType::kFloat32,
                                         norm_.place());
    const std::vector<std::uint64_t> tags =
        distributed::AgreeOnDetails(GroupAccess::Of(group), call, details_, coverage_.tag());
    if (!coverage_.Join(group, tags)) {
      static_assert(offsetof(RankNorm, distinct) == 0);
      known_.Slice(0, sizeof(kernels::PartialNorm) / sizeof(double), 1).Fill(0, stream_);
    }
    const Tensor gathered = gathered_.Slice(0, group.size());
    group.AllGather(gathered, known_, {.stream = stream_});

    const std::array operands = {Operand::Read(gathered), Operand::Write(known_),
                                 Operand::Write(norm_)};
    const auto* ranks = reinterpret_cast<const RankNorm*>(operands[0].data);
    auto* known = reinterpret_cast<RankNorm*>(operands[1].data);
    auto* norm = reinterpret_cast<float*>(operands[2].data);
    RunOnStream(stream_, operands, [&] {
      if (!IsHostStream(stream_)) {
        return kernels::gpu::CombineRanks(ranks, group.size(), p_, known, norm, stream_);
      }
      *known = kernels::Combine(ranks, group.size(), p_);
      *norm = kernels::FinishNorm(*known, p_);
    });
  }

  Tensor Finish() {
    if (clip_) RunOnStream(stream_, inputs_.operands, clip_);
    return norm_;
  }

 private:
  static constexpr std::int64_t kWords = sizeof(RankNorm) / sizeof(double);

  void Reduce(std::size_t first, std::size_t count, kernels::PartialNorm* part) const {
    if (IsHostStream(stream_)) {
      *part = kernels::cpu::Norm(std::span(inputs_.flat_tensors).subspan(first, count), p_);
    } else {
      kernels::gpu::Norm(std::span(inputs_.elements).subspan(first, count), p_, part, stream_);
    }
  }

  const double p_;
  const std::optional<double> max_norm_;
  const Stream stream_;
  NormInputs inputs_;
  const Tensor known_;  // The RankNorm of the groups so far.
  const Tensor norm_;
  RankCoverage coverage_;  // Of `known_`.
  Tensor gathered_;
  std::string details_;
  std::function<void()> clip_;
};

// After a failure, here or in a group, the rank still meets each later group to say so.
Tensor OverGroups(std::span<const Tensor> tensors, std::optional<double> max_norm, Place place,
                  const NormOptions& options) {
  std::exception_ptr failure;
  const auto attempt = [&](FunctionRef<void()> step) {
    try {
      step();
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();
    }
  };
  std::optional<NormAcrossGroups> norm;
  attempt([&] { norm.emplace(tensors, max_norm, place, options); });
  for (const ProcessGroup& group : options.groups) {
    attempt([&] {
      RunCollective(
          GroupAccess::Of(group), distributed::Operation::kGlobalNorm,
          {TensorsInUse(tensors), TensorsInUse(options.replicated)},
          [&] {
            if (failure) std::rethrow_exception(failure);
          },
          [&] { norm->CombineOver(group); });
    });
  }
  if (failure) std::rethrow_exception(failure);
  try {
    return norm->Finish();
  } catch (const std::exception& error) {
    // The other ranks have clipped their tensors, so the call cannot be repeated.
    for (const ProcessGroup& group : options.groups) {
      CloseAfter(GroupAccess::Of(group), distributed::Operation::kGlobalNorm, error);
    }
    throw;
  }
}

Tensor NormAndClip(std::span<const Tensor> tensors, std::optional<double> max_norm, Place place,
                   const NormOptions& options) {
  const TensorsInUse in_use[] = {TensorsInUse(tensors), TensorsInUse(options.replicated)};
  if (options.groups.empty()) return OnOneRank(tensors, max_norm, place, options);
  return OverGroups(tensors, max_norm, place, options);
}

}  // namespace

Tensor GlobalNorm(const TensorList& tensors, Place place, const NormOptions& options) {
  return NormAndClip(TensorAccess::SpanOf(tensors), std::nullopt, place, options);
}

Tensor ClipByGlobalNorm(const TensorList& tensors, double max_norm, Place place,
                        const NormOptions& options) {
  return NormAndClip(TensorAccess::SpanOf(tensors), max_norm, place, options);
}

}  // namespace paddle_lite

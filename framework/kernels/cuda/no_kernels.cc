// kernels.h for a build without CUDA, where no stream is on a device.
#include "framework/kernels/cuda/kernels.h"
#include "platform/internal.h"

namespace paddle_lite::kernels::gpu {
namespace {

[[noreturn]] void Refuse() {
  Fail(ErrorCode::kUnavailable, "Cannot run a CUDA kernel: ", cuda::WhyNoDevices(), ".");
}

}  // namespace

void Copy(const CopyPlan&, const Stream&) { Refuse(); }
void Copy(const IndexedCopy&, BadIndexReport, const Stream&) { Refuse(); }
void ForwardBadIndex(BadIndex*, BadIndexReport, const Stream&) { Refuse(); }
void WriteWords(std::uint64_t*, std::span<const std::uint64_t>, const Stream&) { Refuse(); }
void Fill(const Elements&, std::uint64_t, const Stream&) { Refuse(); }
void Norm(std::span<const Elements>, double, float*, const Stream&) { Refuse(); }
void Norm(std::span<const Elements>, double, PartialNorm*, const Stream&) { Refuse(); }
void CombineRanks(const RankNorm*, int, double, RankNorm*, float*, const Stream&) { Refuse(); }
void Clip(std::span<const Elements>, const float*, double, const Stream&) { Refuse(); }
std::function<void()> PrepareClip(std::span<const Elements>, const float*, double, const Stream&) {
  Refuse();
}
void Matmul(const Gemm&, const Stream&) { Refuse(); }
void Sum(const ScaledSum&, const Stream&) { Refuse(); }

}  // namespace paddle_lite::kernels::gpu

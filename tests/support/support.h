// What the test programs share.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "paddle_lite/paddle_lite.h"
#include "platform/internal.h"
#include "tests/cuda_sim/control.h"
#include "tests/support/files.h"

#define SKIP_WITHOUT(place) \
  if (!::paddle_lite::test::Exists(place)) GTEST_SKIP() << "there is no " << (place)

#define SKIP_WITHOUT_SIMULATOR() \
  if (!::cuda_sim::IsLoaded()) GTEST_SKIP() << "needs the simulator's controls"

// For a test that uses no device, and so has run already.
#define SKIP_ON_SIMULATOR() \
  if (::cuda_sim::IsLoaded()) GTEST_SKIP() << "runs without the simulator"

namespace paddle_lite::test {

inline constexpr Place kCpu = CPUPlace();
inline constexpr Place kPinned = CUDAPinnedPlace();
inline constexpr Place kGpu0 = CUDAPlace(0);
inline constexpr Place kGpu1 = CUDAPlace(1);

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;  // Shadow memory then swamps RSS.
#else
inline constexpr bool kSanitized = false;
#endif

bool Exists(Place place);
// Whether the pool of the place maps pages, as an arena needs to sleep.
bool MapsPages(Place place);
const Stream& ContextStream(Place place);

// "cpu", "pinned" or "cuda0", for test names.
std::string NameOf(Place place);

// A suite that runs on each kind of place, skipping the GPU where there is none.
class OnEachPlace : public testing::TestWithParam<Place> {
 protected:
  void SetUp() override { SKIP_WITHOUT(GetParam()); }
};
#define INSTANTIATE_ON_EACH_PLACE(suite)                                   \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(kCpu, kPinned, kGpu0), \
                           [](const auto& run) { return NameOf(run.param); })

// Whether `call` throws an Error with `code` whose message has all of `words`.
testing::AssertionResult Throws(ErrorCode code, std::initializer_list<std::string_view> words,
                                const std::function<void()>& call);

// Runs `body`, whose expectations count, in a new process where nothing has used the library yet.
// Call it once in a test, before anything else. Its stderr must match the regular expression.
void InFreshProcess(const std::function<void()>& body, const std::string& stderr_pattern = "");

std::vector<std::uint8_t> RandomBytes(std::size_t count, std::uint64_t seed);

// A field of /proc/self/status, such as "VmRSS" or "VmHWM", in bytes.
std::size_t ProcessBytes(std::string_view field);

// Holds a stream's later work back on the simulator, until Resume or the end of the scope.
class Stalled {
 public:
  explicit Stalled(const Stream& stream);
  ~Stalled() { Resume(); }
  void Resume() const;

  // Runs `call` on another thread and says whether it blocked on the stream. Resumes the stream.
  bool Blocks(const std::function<void()>& call) const;

 private:
  Stream stream_;
};

// For a single check that needs the simulator's controls, in a test that is also worth running on a
// GPU. There it is false, and the test is reported as skipped unless another check fails.
bool SimulatorSees(Place place);

// Counts one CUDA call, or "*" for all, from its construction on.
class CudaCalls {
 public:
  explicit CudaCalls(const char* call);
  // A check of the kind that SimulatorSees describes.
  void Expect(std::int64_t count) const;

 private:
  const char* call_;
  std::int64_t before_;
};

}  // namespace paddle_lite::test

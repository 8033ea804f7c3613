#include "tests/support/support.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <thread>

#include "memory/pool/pool_registry.h"

namespace paddle_lite::test {
namespace {

// GTEST_SKIP leaves only this function. The test goes on, and a later failure still counts.
void SkipButGoOn() { GTEST_SKIP() << "one of its checks needs the simulator's controls"; }

// Exits with whether the running test has failed. Its messages would otherwise be lost.
[[noreturn]] void ExitWithResult() {
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
  std::exit(result.Failed() ? 1 : 0);
}

}  // namespace

bool Exists(Place place) { return !is_gpu_place(place) || place.device() < CUDADeviceCount(); }

bool MapsPages(Place place) {
  try {
    memory::PoolOf(place).RequirePages("");
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnimplemented) throw;
    return false;
  }
}

const Stream& ContextStream(Place place) {
  return DeviceContextPool::Instance().Get(place).stream();
}

std::string NameOf(Place place) {
  std::string name = ToString(place);
  std::erase(name, ':');
  return name;
}

testing::AssertionResult Throws(ErrorCode code, std::initializer_list<std::string_view> words,
                                const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.code() != code) {
      return testing::AssertionFailure() << "code " << static_cast<int>(error.code()) << " for "
                                         << static_cast<int>(code) << ": " << message;
    }
    for (const std::string_view word : words) {
      if (message.find(word) == std::string_view::npos) {
        return testing::AssertionFailure() << "no '" << word << "' in: " << message;
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

void InFreshProcess(const std::function<void()>& body, const std::string& stderr_pattern) {
  EXPECT_EXIT((body(), ExitWithResult()), testing::ExitedWithCode(0), stderr_pattern);
}

std::vector<std::uint8_t> RandomBytes(std::size_t count, std::uint64_t seed) {
  std::vector<std::uint8_t> bytes(count);
  for (std::size_t i = 0; i < count; i += 8) {
    seed += 0x9E3779B97F4A7C15;
    std::uint64_t word = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9;
    word ^= word >> 29;
    std::memcpy(&bytes[i], &word, std::min<std::size_t>(8, count - i));
  }
  return bytes;
}

std::size_t ProcessBytes(std::string_view field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return std::stoull(line.substr(field.size() + 1)) * kKiB;
  }
  ADD_FAILURE() << "no " << field << " in /proc/self/status";
  return 0;
}

Stalled::Stalled(const Stream& stream) : stream_(stream) {
  cuda_sim::Stall(stream_.native_handle());
}

void Stalled::Resume() const { cuda_sim::Resume(stream_.native_handle()); }

bool Stalled::Blocks(const std::function<void()>& call) const {
  std::atomic<bool> returned = false;
  std::thread thread([&] {
    EXPECT_NO_THROW(call());
    returned = true;
  });
  while (!returned && cuda_sim::BlockedThreads() == 0) std::this_thread::yield();
  const bool blocked = !returned;
  Resume();
  thread.join();
  return blocked;
}

bool SimulatorSees(Place place) {
  if (is_cpu_place(place) || CUDADeviceCount() == 0) return false;
  if (!cuda_sim::IsLoaded()) SkipButGoOn();
  return cuda_sim::IsLoaded();
}

CudaCalls::CudaCalls(const char* call)
    : call_(call), before_(cuda_sim::IsLoaded() ? cuda_sim::CallCount(call) : 0) {}

void CudaCalls::Expect(std::int64_t count) const {
  if (!SimulatorSees(kGpu0)) return;
  EXPECT_EQ(cuda_sim::CallCount(call_) - before_, count) << "calls of " << call_;
}

}  // namespace paddle_lite::test

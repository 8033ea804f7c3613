// Checkpoints for the tests of WeightCache, and reads that fail.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tests/framework/io/files.h"

namespace paddle_lite::test {

// A file of random int32 weights of these sizes, named "0", "1" and so on.
struct WeightFile {
  explicit WeightFile(const std::vector<std::size_t>& sizes);
  WeightFile(std::size_t count, std::size_t bytes)
      : WeightFile(std::vector<std::size_t>(count, bytes)) {}

  WeightCache Cache(Place place, const WeightCacheOptions& options) const {
    return {CheckpointReader(path), place, options};
  }
  // Whether the tensor has the bytes of that weight.
  bool Has(const Tensor& tensor, std::size_t index) const;

  TempFolder folder;
  Model model;
  std::string path;
};

// While it lives, a read through the page cache fails with EIO if `fails` says so, on any thread.
class FailingReads {
 public:
  explicit FailingReads(std::function<bool(std::size_t offset)> fails);
  ~FailingReads();
  FailingReads(const FailingReads&) = delete;
  FailingReads& operator=(const FailingReads&) = delete;
};

// Waits for the cache's threads to make it true, for up to 20 s.
bool Eventually(const std::function<bool()>& condition);

class OnCpuAndDevice : public OnEachPlace {
 protected:
  const Place place_ = GetParam();
};
#define INSTANTIATE_ON_CPU_AND_DEVICE(suite)                      \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(kCpu, kGpu0), \
                           [](const auto& run) { return NameOf(run.param); })

}  // namespace paddle_lite::test

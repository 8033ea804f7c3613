#include "tests/framework/offload/weight_files.h"

#include <sys/uio.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

namespace paddle_lite::test {
namespace {

std::mutex failing_mutex;
std::function<bool(std::size_t)> read_fails;

}  // namespace

WeightFile::WeightFile(const std::vector<std::size_t>& sizes) {
  for (const std::size_t bytes : sizes) {
    model.push_back(Random(StrCat(model.size()), "I32", {static_cast<std::int64_t>(bytes / 4)}));
  }
  path = folder.Write("model.safetensors", Encode(model, "", /*padding=*/8));
}

bool WeightFile::Has(const Tensor& tensor, std::size_t index) const {
  const std::string& expected = model[index].bytes;
  if (tensor.nbytes() != expected.size()) return false;
  const Tensor on_host = is_gpu_place(tensor.place()) ? tensor.To(kCpu) : tensor;
  return expected.empty() ||
         std::memcmp(on_host.data<const void>(), expected.data(), expected.size()) == 0;
}

FailingReads::FailingReads(std::function<bool(std::size_t)> fails) {
  const std::lock_guard lock(failing_mutex);
  read_fails = std::move(fails);
}

FailingReads::~FailingReads() {
  const std::lock_guard lock(failing_mutex);
  read_fails = nullptr;
}

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

extern "C" {

decltype(preadv) __real_preadv;

ssize_t __wrap_preadv(int file, const iovec* buffers, int count, off_t offset) {
  std::unique_lock lock(failing_mutex);
  const bool fails = read_fails && read_fails(offset);
  lock.unlock();
  if (!fails) return __real_preadv(file, buffers, count, offset);
  errno = EIO;
  return -1;
}

}  // extern "C"
}  // namespace paddle_lite::test

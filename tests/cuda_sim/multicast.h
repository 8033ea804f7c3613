#ifndef PADDLE_LITE_TESTS_CUDA_SIM_MULTICAST_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_MULTICAST_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "tests/cuda_sim/config.h"
#include "tests/cuda_sim/shared_file.h"

namespace cuda_sim {

// One process's handle to a multicast object. The team of devices, and the memory that each has
// bound, are in a file that all the processes share. The calls refuse what CUDA does, and the
// caller locks.
//
// A device is known by its installed index, so that one number means one device to every process.
class MulticastObject {
 public:
  // Where a member's memory is. One of the two is set, unless it has bound none.
  struct Member {
    std::uintptr_t address = 0;  // In this process.
    SharedFile* file = nullptr;  // Another process's.
  };

  MulticastObject(int devices, std::size_t size);
  // From a descriptor that Export gave.
  explicit MulticastObject(int descriptor);
  static bool IsExported(int descriptor);
  ~MulticastObject();
  MulticastObject(const MulticastObject&) = delete;
  MulticastObject& operator=(const MulticastObject&) = delete;

  int Export() const;
  int devices() const;
  std::size_t size() const;

  void AddDevice(int device);
  // Blocks until every device has been added.
  void AwaitTeam() const;
  // The device's position in the team, or -1.
  int IndexOf(int device) const;

  // `address` is where this process has the memory of `file`.
  void Bind(int device, std::uintptr_t address, const SharedFile& file);
  void Unbind(int device);
  bool Binds(std::uintptr_t address) const;

  Member MemberAt(int index);
  void ForEachFile(void (SharedFile::*step)());

 private:
  struct Team;

  void Map();

  int file_ = -1;
  Team* team_ = nullptr;
  std::array<std::uintptr_t, kMaxDevices> bound_here_ = {};
  std::array<std::unique_ptr<SharedFile>, kMaxDevices> others_;
};

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_MULTICAST_H_

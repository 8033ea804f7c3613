#ifndef PADDLE_LITE_TESTS_CUDA_SIM_SHARED_FILE_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_SHARED_FILE_H_

#include <driver_types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <vector>

namespace cuda_sim {

// What device memory holds before it is written.
inline constexpr int kGarbage = 0xCB;

// One process's link to an allocation that several have.
//
// Each process works in a copy of its own, as if it had a cache that is never flushed unasked. Its
// writes reach the common file at a release, and those of others reach it at an acquire. A host's
// wait also settles its writes, which the others then get with no acquire, since hosts can tell
// each other of a wait by means that the simulator does not see. The caller locks.
class SharedFile {
 public:
  static constexpr std::size_t kChunk = 16 << 10;

  // Gives this process's copy of some bytes.
  using Copy = std::function<std::byte*(std::size_t offset, std::size_t size)>;

  // The owner's, for an allocation of `size` bytes.
  SharedFile(std::size_t size, Copy copy);
  // An importer's. Refuses a handle that is this process's own or names no live allocation.
  explicit SharedFile(const cudaIpcMemHandle_t& handle);
  // The same from a descriptor that Export gave.
  explicit SharedFile(int descriptor);
  ~SharedFile();
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;

  void set_copy(Copy copy) { copy_ = std::move(copy); }
  std::size_t size() const { return identity_.size; }
  cudaIpcMemHandle_t handle() const;
  int Export() const;
  bool Is(const cudaIpcMemHandle_t& handle) const;
  // Whether another process that is alive has it open.
  bool IsImported() const;

  // The copy of these bytes may be about to change.
  void NoteUse(std::size_t offset, std::size_t size);
  void Release();
  void Acquire();
  void Settle();
  void AcquireIfSettled();

  // Accesses at the system's scope, which bypass the copy. `size` is at most 8.
  std::uint64_t Load(std::size_t offset, std::size_t size) const;
  void Store(std::size_t offset, std::size_t size, std::uint64_t value);
  // For a process that has no copy: the others get it at this one's next release.
  void StoreAtRelease(std::size_t offset, std::uint32_t word) { unreleased_[offset] = word; }

 private:
  struct Identity {
    std::uint64_t key;
    std::size_t size;
    int process;
    int descriptor;
  };

  std::size_t chunks() const { return (size() + kChunk - 1) / kChunk; }
  std::size_t FileSize() const;
  void Map();

  Identity identity_{};
  Copy copy_;
  int file_ = -1;
  // The file has these three, of which the first two count changes. So that a hole is garbage,
  // `common_` and `known_` hold each byte XOR kGarbage.
  std::uint64_t* settled_ = nullptr;
  std::uint64_t* versions_ = nullptr;  // By chunk.
  std::uint8_t* common_ = nullptr;
  std::uint8_t* known_ = nullptr;  // What the copy and the file last agreed on.

  std::uint64_t seen_settled_ = 0;
  std::vector<std::uint64_t> seen_versions_;
  std::set<std::size_t> used_;  // Chunks.
  std::map<std::size_t, std::uint32_t> unreleased_;
  bool unsettled_ = false;
};

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_SHARED_FILE_H_

#ifndef PADDLE_LITE_TESTS_CUDA_SIM_NCCL_CLIQUE_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_NCCL_CLIQUE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace cuda_sim {

// One rank's view of the processes of a communicator, which share a file in memory.
class SharedCommunicator {
 public:
  static constexpr int kMaxRanks = 16;
  enum class State { kJoining, kReady, kSharedDevice, kPeerAborted };

  // Makes a file and returns a path by which other processes open it.
  static std::string Create();

  // Throws std::runtime_error if `path` does not open.
  SharedCommunicator(const std::string& path, int rank, int size, int device);
  ~SharedCommunicator();
  SharedCommunicator(const SharedCommunicator&) = delete;
  SharedCommunicator& operator=(const SharedCommunicator&) = delete;

  // The state is kJoining until every rank has called this.
  void Join();
  State state() const;

  // Every rank's bytes, in rank order. As NCCL's kernels do, it waits for a missing rank until this
  // rank aborts. It then returns nothing.
  std::vector<std::byte> Gather(const std::vector<std::byte>& mine);

  struct Message {
    int peer;
    bool sent;
    std::vector<std::byte> bytes;
  };
  // Sends and receives all of these at once, at most one of each for a peer. It waits as Gather
  // does. A message of another size than its receiver expects is never taken.
  void Exchange(std::vector<Message>& messages);

  // Thread-safe.
  void Abort();

  // Returns once every rank of this host that has joined has called it too, which a dead one never
  // does. NCCL documents ncclCommDestroy and ncclCommAbort as collective within a node.
  void Leave();

  const int rank;
  const int size;

 private:
  struct Shared;
  bool Barrier();

  Shared* shared_;
  std::atomic<bool> aborted_ = false;
};

}  // namespace cuda_sim

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_NCCL_CLIQUE_H_

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <vector>

#include "framework/ops/graph.h"
#include "memory/arena.h"
#include "platform/cuda/runtime.h"
#include "platform/stream.h"
#include "tests/safety/model.h"

namespace paddle_lite::test {

inline cuda::StreamRef RefOf(const Stream& stream) {
  return {stream.place().device(), stream.native_handle()};
}

// Gives the same stream each time, though it may borrow it anew.
struct StreamSource {
  Place place;
  std::function<Stream()> get;
};

// One thread of a random program. It orders nothing itself: that is the library's job.
class ProgramThread {
 public:
  explicit ProgramThread(std::uint64_t seed);

  // Does random operations. Throws std::logic_error if a tensor differs from its model.
  void Run(int operations);
  // Checks every tensor that it holds.
  void CheckAll();
  // Before its tensors go to other threads.
  void DropGraphs() { graphs_.clear(); }
  // Takes over the tensors of an actor whose thread has ended.
  void Inherit(ProgramThread& other);

  int Below(std::size_t bound) { return static_cast<int>(random_() % bound); }

  std::vector<Modelled> views;
  std::vector<StreamSource> lanes;

 private:
  // Choices. Each makes what it needs if there is nothing to choose from.
  bool OneIn(int n) { return Below(n) == 0; }
  Place AnyPlace();
  DType AnyDType();
  std::vector<float> AnyValues(std::int64_t count);
  StreamSource NewLane(Place place);
  Stream StreamOn(Place place);
  Stream StreamForCopy(Place a, Place b);
  std::optional<Stream> MaybeStreamOn(Place place);
  Modelled Pick(bool write, const std::function<bool(const Tensor&)>& suits = {});
  Modelled Crop(const Modelled& view, int rows, int columns);
  void Keep(const Modelled& view);
  void Check(const Modelled& view);
  const memory::Arena& AnyArena();
  // A tensor of `count` distinct indices below `bound`, which go to `chosen` too.
  Tensor AnyIndices(int count, int bound, Place place, std::vector<int>& chosen);
  // Sleeps, lets other work take the memory, and wakes. False if the place cannot.
  bool SleepAndWake(const memory::Arena& arena, bool discard);

  // Operations.
  void Create();
  void WrapOwnMemory();
  void MakeView();
  void Drop();
  void Convert();
  void Copy();
  void Clone();
  void Fill();
  void Norm();
  void Multiply();
  void OwnFill();
  void OwnCopy();
  void Read();
  void WriteOnHost();
  void UseStreams();
  void SteerPool();
  void CreateInArena();
  void Sleep();
  void Discard();
  // In actor_indexing.cc.
  void ClearBytes();
  void Join();
  void SelectByIndex();
  void CopyByIndex();
  // In actor_graphs.cc.
  void CaptureGraph();
  void LaunchGraph();

  // It copies `from` to `to` by way of temporaries.
  struct CopyGraph {
    Graph graph;
    Modelled to;
    Modelled from;
  };

  std::mt19937_64 random_;
  std::vector<CopyGraph> graphs_;
  // While this thread runs, no other has their tensors.
  std::vector<memory::Arena> arenas_;
  std::vector<Modelled> products_;  // Their values are too large for the other dtypes.
};

}  // namespace paddle_lite::test

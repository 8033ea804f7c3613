// A server's requests come and go against weights that stay. Nothing may grow with their number.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <span>
#include <thread>

#include "platform/cuda/runtime.h"
#include "tests/growth/heap.h"
#include "tests/support/ranks.h"

namespace paddle_lite::test {
namespace {

constexpr std::int64_t kWidth = 4;

// A stream that the application makes and destroys itself.
class ApplicationsStream {
 public:
  explicit ApplicationsStream(Place place) : place_(place) {
    if (is_gpu_place(place)) stream_ = cuda::CreateStream(place.device());
  }
  ApplicationsStream(const ApplicationsStream&) = delete;
  ApplicationsStream& operator=(const ApplicationsStream&) = delete;
  ~ApplicationsStream() {
    if (is_gpu_place(place_)) cuda::DestroyStream(stream_);
  }

  Stream Borrow() const {
    return is_gpu_place(place_) ? Stream::Borrow(place_, stream_.handle) : Stream(place_);
  }

 private:
  Place place_;
  cuda::StreamRef stream_;
};

// Each step of a request checks its result, so none can pass by doing nothing.
class Server {
 public:
  Server(const ProcessGroup& world, Place place)
      : world_(world),
        place_(place),
        hosts_stream_(place),
        weight_(Square(2, place)),
        workspace_(memory::Alloc(place, 256)),
        layers_{Square(1, kPinned), Square(3, kPinned)},
        shared_(SymmetricEmpty({kWidth}, DType::kFloat32, place, world)) {
    SaveSafetensors(path(), {{"adapter", Square(5, kCpu)}});
    offloader_.Add("first", layers_[0], {.read_only = true, .home = place});
    offloader_.Add("second", layers_[1], {.home = place});
  }

  void UseOwnStream(int /*request*/) { Multiply(Stream(place_)); }

  void UseBorrowedStream(int /*request*/) { Multiply(hosts_stream_.Borrow()); }

  void UseNewBorrowedStream(int /*request*/) { Multiply(ApplicationsStream(place_).Borrow()); }

  void UseGroup(int request) {
    const ProcessGroup group = world_.Subgroup({0, 1});
    const Stream stream(place_);
    const Tensor sum = Full({kWidth}, request, DType::kFloat32, place_, stream);
    group.AllReduce(sum, ReduceOp::kSum, {.stream = stream});
    ExpectAll(sum, 2 * request);
    const Tensor own = SymmetricEmpty({kWidth}, DType::kFloat32, place_, group);
    for (const Tensor& buffer : {own, shared_}) {
      const SymmetricMemory peers = Rendezvous(buffer, group);
      buffer.Fill(request + group.rank(), stream);
      peers.Barrier({.stream = stream});
      ExpectAll(peers.Buffer(1), request + 1);
      peers.Barrier({.stream = stream});
    }
    stream.Wait();
  }

  void UseReader(int /*request*/) {
    ExpectAll(SafetensorsReader(path()).Read("adapter", place_), 5);
  }

  void UseOffloader(int request) {
    const std::string kind = "the cache of request " + std::to_string(request);
    const Stream stream(place_);
    const Tensor cache = Square(request, place_);
    offloader_.Add(kind, cache);
    offloader_.Add("every cache", cache);
    offloader_.OffloadAsync({kind}, kPinned, stream);
    offloader_.ReloadAsync({kind}, stream);
    Tensor x = cache;
    Prefetcher walk(offloader_, {"first", "second"}, kMiB);
    while (const auto layer = walk.Next()) x = Matmul(x, layers_[*layer], {.stream = stream});
    ExpectAll(x, request * kWidth * kWidth * 3);
  }

 private:
  static Tensor Square(int value, Place place) {
    return Full({kWidth, kWidth}, value, DType::kFloat32, place);
  }

  static void ExpectAll(const Tensor& tensor, std::int64_t value) {
    EXPECT_EQ(ToVector<float>(tensor), std::vector(tensor.numel(), static_cast<float>(value)));
  }

  std::string path() const { return folder_.path() + "/adapter.safetensors"; }

  void Multiply(const Stream& stream) const {
    weight_.data<const float>(stream);  // As the application's own kernel would.
    workspace_.DeclareUse(stream);
    const memory::Allocation scratch = memory::Alloc(place_, 256, stream);
    const Tensor x = Square(1, kPinned).ToAsync(place_, stream);
    ExpectAll(Matmul(x, weight_, {.stream = stream}), 2 * kWidth);
    stream.Wait();
  }

  const ProcessGroup world_;
  const Place place_;
  const TempFolder folder_;
  const ApplicationsStream hosts_stream_;
  const Tensor weight_;
  const memory::Allocation workspace_;
  const std::vector<Tensor> layers_;
  const Tensor shared_;
  Offloader offloader_;
};

struct Step {
  const char* name;
  void (Server::*run)(int request);
};

std::int64_t CountSharedMappings() {
  std::ifstream maps("/proc/self/maps");
  std::int64_t count = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-s ") != std::string::npos) ++count;
  }
  return count;
}

// The least of each figure over some requests. Background threads and frees that are still pending
// only add to a figure now and then, whereas a leak raises its least value too.
class Figures {
 public:
  void Note(const std::string& name, std::int64_t value) {
    std::int64_t& least = least_.try_emplace(name, value).first->second;
    least = std::min(least, value);
  }
  const std::map<std::string, std::int64_t>& least() const { return least_; }
  void Restart() {
    for (auto& [name, value] : least_) value = INT64_MAX;
  }

 private:
  std::map<std::string, std::int64_t> least_;
};

void Serve(Server& server, std::span<const Step> steps, int request, Figures& figures) {
  for (const auto& [name, step] : steps) {
    const std::int64_t allocations_before = HeapAllocations();
    const std::int64_t calls_before = cuda_sim::IsLoaded() ? cuda_sim::CallCount("*") : 0;
    ASSERT_NO_THROW((server.*step)(request)) << name;
    const std::int64_t allocations = HeapAllocations() - allocations_before;
    figures.Note(std::string("work: allocations for the ") + name, allocations);
    if (!cuda_sim::IsLoaded()) continue;
    figures.Note(std::string("work: CUDA calls for the ") + name,
                 cuda_sim::CallCount("*") - calls_before);
  }
}

void NoteResources(Place place, Figures& figures) {
  figures.Note("heap bytes", HeapBytes());
  for (const Place pool : {kCpu, kPinned, place}) {
    const memory::Stats stats = memory::GetStats(pool);
    figures.Note("bytes allocated on " + ToString(pool),
                 static_cast<std::int64_t>(stats.allocated));
    figures.Note("bytes reserved on " + ToString(pool), static_cast<std::int64_t>(stats.reserved));
  }
  figures.Note("descriptors", CountEntries("/proc/self/fd"));
  figures.Note("threads", CountEntries("/proc/self/task"));
  figures.Note("shared mappings", CountSharedMappings());
  if (!cuda_sim::IsLoaded()) return;
  figures.Note("CUDA streams", cuda_sim::LiveStreams());
  figures.Note("CUDA events", cuda_sim::LiveEvents());
}

// Compares the first `few` requests with the last `few` of ten times as many.
void ExpectFlat(const ProcessGroup& world, Place place, std::span<const Step> steps, int few) {
  SimulatorSees(place);  // On a GPU, CUDA's calls, streams and events go uncounted.
  Server server(world, place);
  Figures early;
  Figures late;
  const auto serve = [&](int count, Figures& figures) {
    static constinit int request = 0;
    figures.Restart();
    for (int i = 0; i < count && !testing::Test::HasFailure(); ++i) {
      std::thread([&] { Serve(server, steps, request++, figures); }).join();
      NoteResources(place, figures);
    }
  };
  // These fill the caches, and give both sets of figures their own memory.
  serve(1, early);
  serve(few, late);

  serve(few, early);
  serve(8 * few, late);
  serve(few, late);
  for (const auto& [name, before] : early.least()) {
    std::cout << name << ": " << before << ", then " << late.least().at(name) << '\n';
    std::int64_t slack = 0;
    // How often a wait polls depends on the other rank's speed.
    if (name.starts_with("work")) slack = before / 8;
    // malloc rounds a size up by what it has at hand. A leak of its smallest block is 24 bytes.
    if (name == "heap bytes") slack = std::int64_t{8} * 9 * few;
    EXPECT_LE(late.least().at(name), before + slack) << name;
  }
}

class Soak : public testing::TestWithParam<PlaceKind> {};
INSTANTIATE_TEST_SUITE_P(, Soak, testing::Values(PlaceKind::kCPU, PlaceKind::kCUDA),
                         [](const auto& run) { return run.index == 0 ? "cpu" : "cuda"; });

TEST_P(Soak, TenTimesTheRequestsTakeNoMoreOfAnything) {
  if (GetParam() == PlaceKind::kCUDA) {
    SKIP_WITHOUT(kGpu0);
  }
  static constexpr Step kSteps[] = {
      {"own stream", &Server::UseOwnStream}, {"borrowed stream", &Server::UseBorrowedStream},
      {"group", &Server::UseGroup},          {"reader", &Server::UseReader},
      {"Offloader", &Server::UseOffloader},
  };
  OnRanks(Exactly(2), [](const ProcessGroup& world) {
    ExpectFlat(world, PlaceOfRank(GetParam(), world), kSteps, 40);
  });
}

// Up to 64 streams that were given back are remembered, and the rest are forgotten in batches of as
// many again. So this takes more requests than a batch has.
TEST(SoakOnADevice, TheApplicationDestroysEachStreamThatItLends) {
  SKIP_WITHOUT(kGpu0);
  static constexpr Step kSteps[] = {{"borrowed stream", &Server::UseNewBorrowedStream}};
  OnRanks(Exactly(1), [](const ProcessGroup& world) { ExpectFlat(world, kGpu0, kSteps, 140); });
}

}  // namespace
}  // namespace paddle_lite::test

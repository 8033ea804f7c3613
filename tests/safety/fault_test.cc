// Each CUDA call, system allocation and operator new fails in turn, in scenarios that cover the
// library.
// They are short because a sweep's time grows with the square of a scenario's length.
#include <driver_types.h>

#include <cstring>
#include <optional>

#include "framework/distributed/internal.h"
#include "platform/cuda/runtime.h"
#include "tests/safety/sweep.h"
#include "tests/safety/system_faults.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using Floats = std::vector<float>;
constexpr DType kFloat = DType::kFloat32;

std::vector<Fault> CudaFaults() {
  std::vector<Fault> faults = {{"*", cudaErrorUnknown}};
  for (const char* call :
       {"cuMemAddressReserve", "cuMemCreate", "cuMemMap", "cuMemSetAccess", "cudaMalloc",
        "cudaHostAlloc", "cudaSetDevice", "cudaStreamCreateWithFlags", "cudaEventCreateWithFlags",
        "cudaLaunchKernel", "cublasCreate_v2"}) {
    faults.push_back({call, cudaErrorMemoryAllocation, ErrorCode::kResourceExhausted});
  }
  faults.push_back({"*", cudaErrorIllegalAddress, ErrorCode::kExternal, /*sticky=*/true});
  return faults;
}

std::vector<Fault> SystemFaults() {
  std::vector<Fault> faults;
  for (const char* call : {"mmap", "mprotect", "mlock2", "posix_memalign", "pthread_create"}) {
    for (const bool lasting : {false, true}) {
      faults.push_back({.call = call, .code = ErrorCode::kResourceExhausted, .lasting = lasting});
    }
  }
  return faults;
}

std::vector<Fault> NewFaults() {
  return {{.call = "new", .code = ErrorCode::kResourceExhausted},
          {.call = "new", .code = ErrorCode::kResourceExhausted, .lasting = true}};
}

Stream NewStream(Trial& trial, Place place) {
  std::optional<Stream> stream;
  trial.Do([&] { stream.emplace(place); });
  return *stream;
}

Tensor Make(Trial& trial, const std::function<Tensor()>& make) {
  Tensor result;
  trial.Do([&] { result = make(); });
  return result;
}

void Expect(Trial& trial, const Tensor& tensor, const Floats& expected) {
  trial.Do([&] { EXPECT_TRUE(ToVector<float>(tensor) == expected); });
}

void Events(Trial& trial) {
  const Stream first = NewStream(trial, kGpu0);
  const Stream second = NewStream(trial, kGpu1);
  Event event;
  trial.Do([&] { event = first.Record(); });
  trial.Do([&] { second.WaitFor(event); });
  trial.Do([&] { event.IsDone(); });
  trial.Do([&] { second.Wait(); });
  trial.Do([&] { event.Wait(); });
  trial.Do([&] { EXPECT_TRUE(event.IsDone()); });
}

void Borrowing(Trial& trial) {
  const Stream lender = NewStream(trial, kGpu0);
  const Tensor tensor = Make(trial, [] { return FromVector({1.F, 2.F}, kGpu0); });
  trial.Do([&] {
    float* data = tensor.data<float>(Stream::Borrow(kGpu0, lender.native_handle()));
    cuda::QueueMemset({0, lender.native_handle()}, data, 0, sizeof(float));
  });
  Expect(trial, tensor, {0, 2});
}

// Passes values along `places`, on two streams in turn, and drops each tensor while it is in use.
void Relay(Trial& trial, std::initializer_list<Place> places) {
  const Stream streams[] = {NewStream(trial, kGpu0), NewStream(trial, kGpu1)};
  Tensor tensor = Make(trial, [] { return FromVector({1.F, 2.F, 3.F}, kCpu); });
  int turn = 0;
  for (const Place place : places) {
    const Tensor next = Make(trial, [&] { return Empty({3}, kFloat, place); });
    trial.Do([&] { next.CopyFromAsync(tensor, streams[turn % 2]); });
    tensor = next;
    ++turn;
  }
  Expect(trial, tensor, {1, 2, 3});
}

void HostRoutes(Trial& trial) { Relay(trial, {kCpu, kPinned, kPinned, kCpu}); }
void PageableRoutes(Trial& trial) { Relay(trial, {kGpu0, kCpu}); }
void DeviceRoutes(Trial& trial) { Relay(trial, {kPinned, kGpu0, kGpu0, kGpu1, kPinned}); }

void FalselyPinnedRoutes(Trial& trial) {
  SetFlag("pinned_memory_backend", "pageable");
  Relay(trial, {kPinned, kGpu0, kPinned});
}

void DebugFlags(Trial& trial) {
  SetFlag("use_system_allocator", "true");
  SetFlag("init_allocated_mem", "true");
  Relay(trial, {kGpu0, kPinned});
}

// Raw blocks track nothing, so a blocking copy must be over even when it throws.
void StagedCopies(Trial& trial) {
  static const std::vector<std::uint8_t> sent = RandomBytes(kMiB, 1);
  const Stream other = NewStream(trial, kGpu0);
  trial.Do([] { memory::SetLimit(kPinned, 768 * kKiB); });  // So that the slots are reused.
  std::optional<memory::Allocation> block;
  trial.Do([&] { block = memory::Alloc(kGpu0, kMiB, other); });
  trial.Do([&] {
    cuda::QueueMemset({0, other.native_handle()}, block->ptr(), 0, 1);
    other.Wait();
    memory::Copy(kGpu0, block->ptr(), kCpu, sent.data(), kMiB);
  });
  trial.Do([&] {
    std::vector<std::uint8_t> received(kMiB);
    memory::Copy(kCpu, received.data(), kGpu0, block->ptr(), kMiB);
    EXPECT_TRUE(received == sent);
  });
}

void CastsAndTransposes(Trial& trial) {
  const Stream stream = NewStream(trial, kGpu0);
  Tensor tensor = Make(trial, [] { return FromVector({1., 2., 3., 4.}, kCpu).Reshape({2, 2}); });
  tensor = Make(trial, [&] { return tensor.Transpose(0, 1).ToAsync(kGpu0, kFloat, stream); });
  trial.Do([&] { tensor.Slice(0, 1, 1).Fill(9); });
  Expect(trial, tensor, {9, 3, 9, 4});
}

void Norms(Trial& trial) {
  const Stream stream = NewStream(trial, kGpu0);
  const Tensor tensor = Make(trial, [] { return FromVector({3.F, 4.F}, kGpu0); });
  Expect(trial, Make(trial, [&] { return GlobalNorm({tensor}, kGpu0, {.stream = stream}); }), {5});
  trial.Do([&] { ClipByGlobalNorm({tensor}, 0, kGpu0, {.stream = stream}); });
  Expect(trial, tensor, {0, 0});
}

void Products(Trial& trial) {
  const Stream stream = NewStream(trial, kGpu0);
  const Tensor a = Make(trial, [] {
    return FromVector({1.F, 2.F, 3.F, 4.F}, kGpu0).Reshape({2, 2});
  });
  Expect(trial, Make(trial, [&] { return Matmul(a, a, {.stream = stream}); }), {7, 10, 15, 22});
}

void Graphs(Trial& trial) {
  const Stream stream = NewStream(trial, kGpu0);
  const Tensor values = Make(trial, [] { return FromVector({1, 0}, kGpu0); });
  const Tensor out = Make(trial, [&] { return IndexSelect(values, values); });
  std::optional<Graph> graph;
  trial.Do([&] {
    graph =
        Graph::Capture(stream, [&] { IndexCopy(out, values, values.Clone(stream), 0, stream); });
  });
  trial.Do([&] { graph->Launch(); });
  graph.reset();
  Expect(trial, out, {0, 1});
}

void Saving(Trial& trial) {
  static const TempFolder folder;
  const std::string path = folder.path() + "/model.safetensors";
  const Tensor tensor = Make(trial, [] { return FromVector({1.F, 2.F}, kGpu0); });
  trial.Do([&] { SaveSafetensors(path, {{"a", tensor}}); });
  trial.Do([&] {
    EXPECT_EQ(ToVector<float>(LoadSafetensors(path, kCpu).at("a")), (Floats{1, 2}));
  });
}

void SavingState(Trial& trial) {
  static const TempFolder folder;
  const std::string path = folder.path() + "/state";
  const Tensor tensor = Make(trial, [] { return FromVector({1.F, 2.F}, kGpu0); });
  trial.Do([&] { SaveState(path, {{"a", tensor}}, {.keep_snapshot = false}).Wait(); });
  distributed::BackgroundWork::WaitForAll();
  if (trial.DeviceIsLost()) return;
  EXPECT_EQ(ToVector<float>(LoadCheckpoint(path, kCpu).at("a")), (Floats{1, 2}));
}

void Loading(Trial& trial) {
  static const TempFolder folder;
  static const std::string path = [] {
    std::string file = folder.path() + "/model.safetensors";
    SaveSafetensors(file,
                    {{"a", FromVector({1.F, 2.F}, kCpu)}, {"b", FromVector({Float16(3)}, kCpu)}});
    return file;
  }();
  std::map<std::string, Tensor> loaded;
  trial.Do([&] { loaded = LoadSafetensors(path, kGpu0, {.dtype = kFloat}); });
  Expect(trial, loaded.at("a"), {1, 2});
  Expect(trial, loaded.at("b"), {3});
}

void Wrapping(Trial& trial) {
  const Stream stream = NewStream(trial, kGpu0);
  const Tensor device = Make(trial, [] { return Empty({1}, kFloat, kGpu0); });
  std::optional<memory::Allocation> block;
  trial.Do([&] { block = memory::Alloc(kPinned, sizeof(float)); });
  *static_cast<float*>(block->ptr()) = 7;
  int deletions = 0;
  const auto scribble = [&](void* data) {
    if (!trial.DeviceIsLost()) cuda_sim::NoteHostWrite(data, sizeof(float));
    std::memset(data, 0, sizeof(float));
    ++deletions;
  };
  {
    const Tensor wrapped = Wrap(block->ptr(), {1}, kFloat, kPinned, {.deleter = scribble});
    trial.Do([&] { device.CopyFromAsync(wrapped, stream); });
  }
  EXPECT_EQ(deletions, 1);
  Expect(trial, device, {7});
}

// Each pool has room for one block, which a stream is still using when the next is asked for.
void Limits(Trial& trial) {
  constexpr std::int64_t kCount = 300 * kKiB / sizeof(float);
  const Stream first = NewStream(trial, kGpu0);
  const Stream second = NewStream(trial, kGpu0);
  for (const Place place : {kGpu0, kPinned}) trial.Do([&] { memory::SetLimit(place, 400 * kKiB); });
  for (const Stream& stream : {first, second}) {
    const Tensor host = Make(trial, [] { return PinEmpty({kCount}, kFloat); });
    cuda_sim::NoteHostWrite(host.data<float>(), host.nbytes());
    trial.Do([&] { host.ToAsync(kGpu0, stream); });
  }
  trial.Do([] { memory::SetLimit(kPinned, 0); });
  trial.Do([&] { second.Wait(); });
  trial.Do([] { memory::Release(kGpu0); });
  EXPECT_EQ(memory::GetStats(kGpu0).reserved, 0);
}

// After each refusal the call is made again, and the tensors must come through whole.
void Offloading(Trial& trial) {
  const Stream stream = NewStream(trial, kGpu0);
  const Tensor first = Make(trial, [] { return FromVector({1.F, 2.F}, kGpu0); });
  const Tensor second = Make(trial, [] { return FromVector({3.F}, kGpu0); });
  Offloader states;
  states.Add("state", {first, second});
  const auto move = [&](Place to, const std::function<void()>& call) {
    const Place from = first.place();
    trial.Do([&] {
      try {
        call();
      } catch (const std::exception&) {
        EndSystemFaults();
        EXPECT_TRUE(first.place() == from && second.place() == from);
        if (!trial.DeviceIsLost()) {
          EXPECT_TRUE(ToVector<float>(first) == Floats({1, 2}) && second.item<float>() == 3);
        }
        throw;
      }
    });
    EXPECT_TRUE(first.place() == to && second.place() == to);
  };
  move(kPinned, [&] { states.Offload({"state"}, kPinned); });
  move(kGpu0, [&] { states.ReloadAsync({"state"}, stream); });
  move(kPinned, [&] { states.OffloadAsync({"state"}, kPinned, stream); });
  move(kGpu0, [&] { states.Reload({"state"}); });
  Expect(trial, first, {1, 2});
  Expect(trial, second, {3});
}

// The first layer is written, and the second shares its storage.
void Prefetching(Trial& trial) {
  const Tensor tied = Make(trial, [] { return FromVector({1.F, 2.F}, kPinned); });
  const Tensor other = Make(trial, [] { return FromVector({3.F}, kPinned); });
  Offloader states;
  trial.Do([&] { states.Add("tied", tied, {.home = kGpu0}); });
  trial.Do([&] { states.Add("other", other, {.read_only = true, .home = kGpu0}); });
  std::optional<Prefetcher> walk;
  trial.Do([&] { walk.emplace(states, std::vector<std::string>{"tied", "tied", "other"}, 512); });
  for (std::size_t i = 0; i <= 3; ++i) {
    trial.Do([&] { EXPECT_EQ(walk->Next().value_or(3), i); });
    if (i == 0) trial.Do([&] { tied.Slice(0, 1).CopyFrom(other); });
  }
  Expect(trial, tied, {3, 2});
  Expect(trial, other, {3});
}

// After each refusal the arena must be as it was.
void Sleeping(Trial& trial) {
  std::optional<memory::Arena> arena;
  trial.Do([&] { arena.emplace(kGpu0); });
  const auto make = [&](std::int64_t count) {
    return Make(trial, [&] {
      const auto in_use = arena->Use();
      return Empty({count}, kFloat, kGpu0).Slice(0, 1);
    });
  };
  const Tensor small = make(1);
  const Tensor large = make(70'000);
  trial.Do([&] { small.Fill(1); });
  trial.Do([&] { large.Fill(2); });
  const auto change = [&](const std::function<void()>& call) {
    const bool before = arena->asleep();
    trial.Do([&] {
      EXPECT_EQ(arena->asleep(), before);
      try {
        call();
      } catch (const Error& error) {
        if (error.code() != ErrorCode::kUnimplemented) throw;
      }
    });
  };
  change([&] { arena->Sleep(); });
  EXPECT_EQ(arena->asleep(), MapsPages(kGpu0));
  change([&] { arena->Wake(); });
  Expect(trial, small, {1});
  Expect(trial, large, {2});
  change([&] { arena->Sleep({.discard = true}); });
  change([&] { arena->Wake(); });
  Expect(trial, large, {MapsPages(kGpu0) ? 0.F : 2.F});
}

void FirstUse(Trial& trial) {
  SetFlag("fraction_of_gpu_memory_to_use", "0.001");
  const Tensor host = Make(trial, [] { return FromVector({1.F, 2.F}, kPinned); });
  Expect(trial, Make(trial, [&] { return host.To(kGpu0); }), {1, 2});
}

// Small, large and direct blocks of each host backend, and the worker threads.
void HostMemory(Trial& trial) {
  SetFlag("paddle_num_threads", "3");
  for (const char* direct : {"false", "true"}) {
    SetFlag("use_system_allocator", direct);
    const Tensor large = Make(trial, [] { return Full({1 << 20}, 2, kFloat, kCpu); });
    const Tensor copy = Make(trial, [&] { return large.Clone(); });
    Expect(trial, Make(trial, [&] { return GlobalNorm({copy}, kCpu); }), {2048});
    for (const char* backend : {"mlock", "auto", "pageable"}) {
      SetFlag("pinned_memory_backend", backend);
      trial.Do([] { memory::SetLimit(kPinned, 0), memory::SetLimit(kPinned, 64 * kKiB); });
      Expect(trial, Make(trial, [&] { return copy.Slice(0, 2).To(kPinned); }), {2, 2});
    }
  }
}

struct Named {
  const char* name;
  Scenario scenario;
};
void PrintTo(const Named& named, std::ostream* out) { *out << named.name; }

class CudaFaultTest : public testing::TestWithParam<Named> {};

TEST_P(CudaFaultTest, EachCallFailsInTurn) {
  SKIP_WITHOUT_SIMULATOR();
  Sweep(GetParam().scenario, CudaFaults());
}

TEST_P(CudaFaultTest, EachNewFailsInTurn) {
  SKIP_WITHOUT_SIMULATOR();
  const Fault none;
  Trial unharmed(none);  // It makes what a scenario keeps from run to run.
  GetParam().scenario(unharmed);
  Sweep(GetParam().scenario, NewFaults());
}

constexpr Named kScenarios[] = {{"Events", Events},
                                {"Borrowing", Borrowing},
                                {"HostRoutes", HostRoutes},
                                {"PageableRoutes", PageableRoutes},
                                {"DeviceRoutes", DeviceRoutes},
                                {"FalselyPinnedRoutes", FalselyPinnedRoutes},
                                {"DebugFlags", DebugFlags},
                                {"StagedCopies", StagedCopies},
                                {"CastsAndTransposes", CastsAndTransposes},
                                {"Norms", Norms},
                                {"Products", Products},
                                {"Graphs", Graphs},
                                {"Saving", Saving},
                                {"SavingState", SavingState},
                                {"Loading", Loading},
                                {"Wrapping", Wrapping},
                                {"Offloading", Offloading},
                                {"Prefetching", Prefetching},
                                {"Limits", Limits},
                                {"Sleeping", Sleeping}};
INSTANTIATE_TEST_SUITE_P(, CudaFaultTest, testing::ValuesIn(kScenarios),
                         testing::PrintToStringParamName());

TEST(ColdStartTest, EachCudaCallFailsInTurn) {
  SKIP_WITHOUT_SIMULATOR();
  SweepFromColdStart(FirstUse, CudaFaults());
}

TEST(ColdStartTest, EachSystemAllocationFailsInTurn) {
  SweepFromColdStart(HostMemory, SystemFaults());
}

// Hundreds of these parse the machine's limits, and each costs a process.
TEST(ColdStartTest, EveryTenthNewFailsInTurn) {
  Fault fault = NewFaults().back();
  fault.step = 10;
  SweepFromColdStart(cuda_sim::IsLoaded() ? FirstUse : HostMemory, {fault});
}

}  // namespace
}  // namespace paddle_lite::test

#include "tests/safety/actor.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <thread>
#include <utility>

#include "paddle_lite/paddle_lite.h"
#include "platform/base/bytes.h"
#include "platform/cuda/runtime.h"
#include "tests/cuda_sim/control.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

constexpr int kValues = 50;  // Whole numbers below this are exact in every dtype.
constexpr int kLongestSide = 6;
constexpr std::size_t kMostViews = 10;
constexpr std::size_t kMostLanes = 6;

// A yield would lose a whole time slice on a busy machine.
void LetOthersRun() { std::this_thread::sleep_for(std::chrono::microseconds(1)); }

bool OnDevice(const Tensor& tensor) { return is_gpu_place(tensor.place()); }

// Kernels take a pinned tensor as its HostView.
Modelled ForKernel(const Modelled& view) {
  return OnDevice(view.tensor()) ? view : view.HostView();
}
Place KernelPlace(const Tensor& tensor) { return OnDevice(tensor) ? tensor.place() : CPUPlace(); }

}  // namespace

ProgramThread::ProgramThread(std::uint64_t seed) : random_(seed) {}

void ProgramThread::Run(int operations) {
  static constexpr std::pair<void (ProgramThread::*)(), int> kWeights[] = {
      {&ProgramThread::Create, 5},        {&ProgramThread::WrapOwnMemory, 3},
      {&ProgramThread::MakeView, 10},     {&ProgramThread::Drop, 8},
      {&ProgramThread::Convert, 10},      {&ProgramThread::Copy, 16},
      {&ProgramThread::Clone, 4},         {&ProgramThread::Fill, 8},
      {&ProgramThread::Norm, 2},          {&ProgramThread::Multiply, 2},
      {&ProgramThread::OwnFill, 5},       {&ProgramThread::OwnCopy, 5},
      {&ProgramThread::Read, 6},          {&ProgramThread::WriteOnHost, 6},
      {&ProgramThread::UseStreams, 4},    {&ProgramThread::SteerPool, 3},
      {&ProgramThread::CreateInArena, 4}, {&ProgramThread::Sleep, 2},
      {&ProgramThread::Discard, 1},       {&ProgramThread::ClearBytes, 2},
      {&ProgramThread::Join, 2},          {&ProgramThread::SelectByIndex, 2},
      {&ProgramThread::CopyByIndex, 2},   {&ProgramThread::CaptureGraph, 2},
      {&ProgramThread::LaunchGraph, 6}};
  int total = 0;
  for (const auto& [operation, weight] : kWeights) total += weight;
  for (; operations > 0; --operations) {
    const auto* choice = kWeights;
    for (int draw = Below(total); draw >= choice->second; ++choice) draw -= choice->second;
    try {
      (this->*choice->first)();
    } catch (const Error& error) {
      // A refused call changes nothing, and each operation changes the model after its call.
      if (error.code() != ErrorCode::kResourceExhausted) throw;
    }
    if (OneIn(8)) LetOthersRun();
  }
}

void ProgramThread::CheckAll() {
  for (const Modelled& view : views) Check(view);
  for (const Modelled& product : products_) Check(product);
}

void ProgramThread::Inherit(ProgramThread& other) {
  for (Modelled& view : std::exchange(other.views, {})) {
    view.read_only = false;
    views.push_back(view);
  }
  for (const Modelled& product : std::exchange(other.products_, {})) products_.push_back(product);
}

Place ProgramThread::AnyPlace() {
  if (OneIn(2)) return OneIn(3) ? Place(CPUPlace()) : CUDAPinnedPlace();
  return CUDAPlace(OneIn(3) ? 1 % CUDADeviceCount() : 0);
}

DType ProgramThread::AnyDType() {
  static constexpr std::array kOthers = {DType::kFloat16, DType::kFloat64, DType::kInt32,
                                         DType::kUInt8};
  return OneIn(3) ? kOthers[Below(kOthers.size())] : DType::kFloat32;
}

std::vector<float> ProgramThread::AnyValues(std::int64_t count) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(Below(kValues));
  return values;
}

StreamSource ProgramThread::NewLane(Place place) {
  const auto holding = [&](const Stream& stream) {
    return StreamSource{place, [=] { return stream; }};
  };
  const int kind = Below(8);
  if (kind < 3) return holding(Stream(place));
  if (kind < 5) return holding(DeviceContextPool::Instance().Get(place).stream());
  if (kind == 5) return holding(Stream::Borrow(place, nullptr));

  // The application's own, which it destroys with work still queued.
  struct Lent {
    ~Lent() {
      kept.reset();
      cuda::DestroyStream(ref);
    }
    cuda::StreamRef ref;
    std::optional<Stream> kept;
  };
  const auto lent = std::make_shared<Lent>();
  lent->ref = cuda::CreateStream(place.device());
  if (kind == 6) lent->kept = Stream::Borrow(place, lent->ref.handle);
  return {place, [=] { return Stream::Borrow(place, lent->ref.handle); }};
}

Stream ProgramThread::StreamOn(Place place) {
  if (!is_gpu_place(place)) return Stream(place);
  std::vector<const StreamSource*> there;
  for (const StreamSource& source : lanes) {
    if (source.place == place) there.push_back(&source);
  }
  if (there.size() < 2) return lanes.emplace_back(NewLane(place)).get();
  return there[Below(there.size())]->get();
}

Stream ProgramThread::StreamForCopy(Place a, Place b) {
  const Place other = AnyPlace();
  if (!is_gpu_place(a) && !is_gpu_place(b)) return StreamOn(other);
  if (is_gpu_place(other) && OneIn(3)) return StreamOn(other);
  return StreamOn(!is_gpu_place(b) || (is_gpu_place(a) && OneIn(2)) ? a : b);
}

std::optional<Stream> ProgramThread::MaybeStreamOn(Place place) {
  return OneIn(5) ? std::nullopt : std::optional(StreamOn(place));
}

Modelled ProgramThread::Pick(bool write, const std::function<bool(const Tensor&)>& suits) {
  for (;; Create()) {
    std::vector<const Modelled*> fit;
    for (const Modelled& view : views) {
      if ((!write || view.writable()) && (!suits || suits(view.tensor()))) fit.push_back(&view);
    }
    if (!fit.empty()) return *fit[Below(fit.size())];
  }
}

// A random part of `view`, of at most the given size.
Modelled ProgramThread::Crop(const Modelled& view, int rows, int columns) {
  const auto crop = [&](const Modelled& whole, int size, int dim) {
    size = std::min(size, whole.size(dim));
    const int begin = Below(whole.size(dim) - size + 1);
    return whole.Slice(begin, begin + size, dim);
  };
  return crop(crop(view, rows, 0), columns, 1);
}

void ProgramThread::Keep(const Modelled& view) {
  if (views.size() >= kMostViews) Drop();
  views.push_back(view);
}

void ProgramThread::Check(const Modelled& view) {
  const bool direct = !OnDevice(view.tensor()) && !OneIn(4);
  view.Check(direct ? view.ReadOnHost() : ToVector<float>(view.tensor()));
}

void ProgramThread::Create() {
  const Place place = AnyPlace();
  const DType dtype = AnyDType();
  // Few sizes, so that a freed block is soon wanted again.
  const Shape dims = {OneIn(3) ? 1 : kLongestSide, OneIn(2) ? 2 : kLongestSide};
  const Stream stream = StreamForCopy(place, place);
  if (OneIn(8)) {  // The corner of a block that is too large for the thread caches.
    const Tensor large = Empty({dims[0] + 100'000, dims[1]}, dtype, place, stream);
    return Keep(Modelled(large.Slice(0, dims[0])));
  }
  if (OneIn(4)) return Keep(Modelled(Empty(dims, dtype, place, stream)));
  const int value = Below(kValues);
  const Modelled full(Full(dims, value, dtype, place, MaybeStreamOn(place)));
  full.SetAll(static_cast<float>(value));
  Keep(full);
}

void ProgramThread::WrapOwnMemory() {
  const Place place = AnyPlace();
  constexpr std::size_t kBytes = sizeof(float) * kLongestSide * kLongestSide;
  void* data = is_gpu_place(place)   ? cuda::Malloc(place.device(), kBytes)
               : is_cpu_place(place) ? operator new(kBytes)
                                     : cuda::HostAlloc(kBytes);
  const auto scribble_and_free = [place](void* pointer) {
    if (is_gpu_place(place)) return cuda::Free(place.device(), pointer);
    cuda_sim::NoteHostWrite(pointer, kBytes);
    std::memset(pointer, 0x55, kBytes);
    if (is_cpu_place(place)) {
      operator delete(pointer);
    } else {
      cuda::HostFree(pointer);
    }
  };
  const Modelled wrapped(Wrap(data, {kLongestSide, kLongestSide}, DType::kFloat32, place,
                              {.deleter = scribble_and_free}));
  wrapped.tensor().Fill(1, MaybeStreamOn(place));
  wrapped.SetAll(1);
  Keep(wrapped);
}

void ProgramThread::MakeView() {
  const Modelled view = Pick(false);
  if (OneIn(3)) return Keep(view.Transpose());
  if (OneIn(4)) return Keep(ForKernel(view));
  const int rows = 1 + Below(kLongestSide);
  const int dim = Below(2);
  if (OneIn(6)) return Keep(view.Line(Below(view.size(dim)), dim));
  if (OneIn(6) && view.size(dim) > 1) return Keep(view.Part(Below(2), 2, dim));
  if (OneIn(5)) return Keep(view.Reversed(dim));
  if (OneIn(5)) return Keep(view.Repeated(rows));
  Keep(Crop(view, rows, 1 + Below(2 * kLongestSide)));
}

void ProgramThread::Drop() {
  if (!views.empty()) views.erase(views.begin() + Below(views.size()));
}

void ProgramThread::Convert() {
  const Modelled source = Pick(false);
  const Tensor& from = source.tensor();
  const Place place = AnyPlace();
  const DType dtype = OneIn(2) ? from.dtype() : AnyDType();
  if (place == from.place() && dtype == from.dtype()) return;
  Keep(Modelled(OneIn(6) ? from.To(place, dtype)
                         : from.ToAsync(place, dtype, StreamForCopy(place, from.place())),
                source.Values()));
}

void ProgramThread::Copy() {
  Modelled to = Pick(true);
  const Modelled from = Crop(Pick(false), to.size(0), to.size(1));
  to = Crop(to, from.size(0), from.size(1));
  if (OneIn(6)) {
    to.tensor().CopyFrom(from.tensor());
  } else {
    to.tensor().CopyFromAsync(from.tensor(),
                              StreamForCopy(to.tensor().place(), from.tensor().place()));
  }
  to.Set(from.Values());
}

void ProgramThread::Clone() {
  const Modelled source = Pick(false);
  Keep(Modelled(source.tensor().Clone(MaybeStreamOn(source.tensor().place())), source.Values()));
}

void ProgramThread::Fill() {
  const Modelled view = Pick(true);
  const int value = Below(kValues);
  view.tensor().Fill(value, MaybeStreamOn(view.tensor().place()));
  view.SetAll(static_cast<float>(value));
}

// The largest magnitude is exact, and so is clipping to 0.
void ProgramThread::Norm() {
  const bool clip = OneIn(2);
  const Modelled first = ForKernel(Pick(clip, [](auto& t) { return IsFloating(t.dtype()); }));
  const Place place = first.tensor().place();
  std::vector<Modelled> inputs = {first};
  for (const Modelled& view : views) {
    if (KernelPlace(view.tensor()) == place && IsFloating(view.tensor().dtype()) &&
        (!clip || view.writable()) && view.identity() != first.identity() && inputs.size() < 2) {
      inputs.push_back(ForKernel(view));
    }
  }
  std::vector<Tensor> tensors;
  float largest = 0;
  for (const Modelled& input : inputs) {
    tensors.push_back(input.tensor());
    for (const float value : input.Values()) {
      largest = std::isnan(value) ? kUnknown : std::max(largest, value);
    }
  }
  const NormOptions options = {.p = INFINITY, .stream = MaybeStreamOn(place)};
  const Tensor norm =
      clip ? ClipByGlobalNorm(tensors, 0, place, options) : GlobalNorm(tensors, place, options);
  for (const Modelled& input : inputs) {
    if (clip) input.SetAll(0 * largest);
  }
  Keep(Modelled(norm.Reshape({1, 1}), {largest}));
}

void ProgramThread::Multiply() {
  const Modelled view = Pick(false, [](const Tensor& tensor) {
    return tensor.dtype() == DType::kFloat32 && !is_cuda_pinned_place(tensor.place());
  });
  const Tensor& tensor = view.tensor();
  const std::vector<float> values = view.Values();
  const int rows = view.size(0);
  const int columns = view.size(1);
  std::vector<float> expected(rows * rows);
  for (int i = 0; i < rows * rows; ++i) {
    for (int k = 0; k < columns; ++k) {
      expected[i] += values[i / rows * columns + k] * values[i % rows * columns + k];
    }
  }
  const MatmulOptions options = {.stream = MaybeStreamOn(tensor.place())};
  products_.emplace_back(Matmul(tensor, tensor.Transpose(0, 1), options), expected);
}

void ProgramThread::OwnFill() {
  Modelled view = Pick(true, OnDevice);
  const Stream stream = StreamOn(view.tensor().place());
  std::optional<Modelled> beside;
  if (view.size(1) > 1 && OneIn(2)) {
    beside = view.Slice(1, view.size(1), 1);
    view = Crop(view.Slice(0, 1, 1), 1 + Below(3), 1);
  }
  auto* data = static_cast<char*>(view.tensor().data<void>(stream));
  // Work on other elements, between the declaration and the work that it declares.
  if (beside) {
    beside->tensor().Fill(2, MaybeStreamOn(stream.place()));
    beside->SetAll(2);
  }
  LetOthersRun();
  for (const std::ptrdiff_t offset : view.Offsets()) {
    cuda::QueueMemset(RefOf(stream), data + offset, 0, SizeOf(view.tensor().dtype()));
  }
  view.SetAll(0);
}

// Copies a row to or from a device through raw pointers, into a new tensor.
void ProgramThread::OwnCopy() {
  const Modelled from = Crop(Pick(false), 1, kLongestSide);
  const Tensor& source = from.tensor();
  if (is_cpu_place(source.place())) return;
  const Place place = OnDevice(source) && OneIn(2) ? Place(CUDAPinnedPlace()) : CUDAPlace(0);
  const Stream stream = StreamForCopy(place, source.place());
  const Tensor result = Empty(source.dims(), source.dtype(), place);
  auto* to = static_cast<char*>(result.data<void>(stream));
  const auto* data = static_cast<const char*>(source.data<const void>(stream));
  LetOthersRun();
  const std::size_t width = SizeOf(source.dtype());
  for (const std::ptrdiff_t offset : from.Offsets()) {
    memory::CopyAsync(place, std::exchange(to, to + width), source.place(), data + offset, width,
                      stream);
  }
  Keep(Modelled(result, from.Values()));
}

void ProgramThread::Read() { Check(Pick(false)); }

void ProgramThread::WriteOnHost() {
  const Modelled view = Pick(true, [](const Tensor& tensor) { return !OnDevice(tensor); });
  view.WriteOnHost(AnyValues(view.tensor().numel()));
}

void ProgramThread::UseStreams() {
  const Place place = AnyPlace();
  if (OneIn(2) && !lanes.empty()) {
    lanes.erase(lanes.begin() + Below(lanes.size()));
  } else if (OneIn(2) && is_gpu_place(place) && lanes.size() < kMostLanes) {
    lanes.push_back(NewLane(place));
  } else if (const Event event = StreamOn(place).Record(); !event.IsDone()) {
    StreamOn(AnyPlace()).WaitFor(event);
  }
}

void ProgramThread::SteerPool() {
  const Place place = AnyPlace();
  if (OneIn(3)) {
    memory::Release(place);
    return;
  }
  static constexpr std::array<std::size_t, 5> kLimits = {4 * kKiB, 16 * kKiB, 3 * kMiB, 8 * kMiB,
                                                         256 * kMiB};
  try {
    memory::SetLimit(place, kLimits[Below(kLimits.size())]);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kPreconditionNotMet) throw;
  }
}

const memory::Arena& ProgramThread::AnyArena() {
  if (arenas_.size() < 3) return arenas_.emplace_back(AnyPlace());
  return arenas_[Below(arenas_.size())];
}

void ProgramThread::CreateInArena() {
  const auto in_use = AnyArena().Use();
  for (int i = 0; i < 2; ++i) Create();
  Clone();
}

bool ProgramThread::SleepAndWake(const memory::Arena& arena, bool discard) {
  try {
    arena.Sleep({.discard = discard});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnimplemented || MapsPages(arena.place())) throw;
    return false;
  }
  try {
    if (OneIn(2)) Drop();
    if (OneIn(2)) SteerPool();
    Create();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kResourceExhausted) throw;
  }
  // Other threads may lower the limit again.
  while (arena.asleep()) {
    try {
      arena.Wake();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kResourceExhausted) throw;
      memory::SetLimit(arena.place(), 256 * kMiB);
    }
  }
  return true;
}

void ProgramThread::Sleep() { SleepAndWake(AnyArena(), /*discard=*/false); }

void ProgramThread::Discard() {
  const memory::Arena arena(AnyPlace());
  const auto make = [&] {
    const auto in_use = arena.Use();
    return Full({2, kLongestSide}, 1, AnyDType(), arena.place(), MaybeStreamOn(arena.place()));
  };
  const Modelled view(make());
  view.SetAll(SleepAndWake(arena, /*discard=*/true) ? 0 : 1);
  Keep(view);
}

}  // namespace paddle_lite::test

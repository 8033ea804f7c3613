// The operations on graphs.
#include <string_view>

#include "tests/safety/actor.h"
#include "tests/support/support.h"

namespace paddle_lite::test {

void ProgramThread::CaptureGraph() {
  constexpr std::size_t kMostGraphs = 3;
  const Place place = AnyPlace();
  const auto is_there = [&](const Tensor& tensor) {
    return is_gpu_place(place) ? tensor.place() == place : !is_gpu_place(tensor.place());
  };
  Modelled to = Pick(true, is_there);
  const Modelled from = Crop(Pick(false, is_there), to.size(0), to.size(1));
  to = Crop(to, from.size(0), from.size(1));
  const Stream stream(place);  // No other thread may queue on it meanwhile.
  const DType between = AnyDType();
  const auto copy = [=] {
    const Tensor cast = from.tensor().ToAsync(from.tensor().place(), between, stream);
    to.tensor().CopyFromAsync(cast.Transpose(0, 1).Clone(stream).Transpose(0, 1), stream);
  };
  if (graphs_.size() == kMostGraphs) graphs_.erase(graphs_.begin());
  try {
    graphs_.push_back({Graph::Capture(stream, copy), to, from});
  } catch (const Error& error) {
    // At the pool's limit, a temporary may have to wait for a stream that was given back.
    if (!std::string_view(error.what()).starts_with("A wait for the whole device")) throw;
  }
  if (is_gpu_place(place) && OneIn(2)) lanes.push_back({place, [=] { return stream; }});
}

void ProgramThread::LaunchGraph() {
  if (graphs_.empty()) return CaptureGraph();
  const auto chosen = graphs_.begin() + Below(graphs_.size());
  chosen->graph.Launch();
  chosen->to.Set(chosen->from.Values());
  const Modelled written = chosen->to;
  if (OneIn(3)) graphs_.erase(chosen);
  if (OneIn(3)) Keep(written);
}

}  // namespace paddle_lite::test

#include "framework/io/read/destination.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "framework/io/read/read_ranges.h"
#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

// The host's places are written alike.
Place WriterOf(const Tensor& tensor) {
  return is_gpu_place(tensor.place()) ? tensor.place() : CPUPlace();
}

}  // namespace

void ReadToDestinations(const Checkpoint& checkpoint, std::span<const Destination> destinations,
                        const LoadOptions& options) {
  std::size_t total = 0;
  std::vector<Place> places;
  for (const Destination& destination : destinations) {
    total += destination.into.nbytes();
    const Place place = WriterOf(destination.into);
    if (std::ranges::count(places, place) == 0) places.push_back(place);
  }
  std::size_t done_before = 0;
  for (const Place place : places) {
    std::vector<Operand> operands;
    std::vector<FileRange> ranges;
    std::size_t bytes = 0;
    for (const auto& [stored, into, offsets] : destinations) {
      if (into.numel() == 0 || WriterOf(into) != place) continue;
      operands.push_back(Operand::Write(into));
      AppendRanges(*stored, offsets, into, operands.back().data, ranges);
      bytes += into.nbytes();
    }
    const Stream& stream = DefaultStream(place);
    RunOnStream(stream, operands, [&] {
      ReadRanges(checkpoint, std::move(ranges), stream, [&](std::size_t done) {
        if (options.progress && done_before + done < total) {
          options.progress(done_before + done, total);
        }
      });
    });
    // It covers the uses just recorded, so that no reader waits for later work.
    WaitForStream(stream);
    done_before += bytes;
  }
  if (options.progress) options.progress(total, total);
}

}  // namespace paddle_lite::io

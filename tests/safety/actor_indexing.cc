// The operations that view bytes, join tensors and copy by index.
#include <algorithm>
#include <numeric>

#include "tests/safety/actor.h"
#include "tests/support/support.h"

namespace paddle_lite::test {

Tensor ProgramThread::AnyIndices(int count, int bound, Place place, std::vector<int>& chosen) {
  chosen.resize(bound);
  std::iota(chosen.begin(), chosen.end(), 0);
  std::ranges::shuffle(chosen, random_);
  chosen.resize(count);
  return FromVector(chosen, kCpu).CopyToAsync(place, StreamForCopy(place, kCpu));
}

void ProgramThread::ClearBytes() {
  const Modelled view = Pick(true);
  view.tensor().Unsqueeze(-1).View(DType::kUInt8).Fill(0, MaybeStreamOn(view.tensor().place()));
  view.SetAll(0);
}

void ProgramThread::Join() {
  const Modelled top = Crop(Pick(false), 3, 3);
  const Modelled bottom = top.Reversed(1);
  std::vector<float> values = top.Values();
  for (const float value : bottom.Values()) values.push_back(value);
  Keep(Modelled(Concat({top.tensor(), bottom.tensor()}, 0, MaybeStreamOn(top.tensor().place())),
                values));
}

void ProgramThread::SelectByIndex() {
  const Modelled source = Pick(false);
  const Place place = source.tensor().place();
  std::vector<int> rows;
  const Tensor indices = AnyIndices(1 + Below(source.size(0)), source.size(0), place, rows);
  std::vector<float> values;
  for (const int row : rows) {
    for (const float value : source.Line(row, 0).Values()) values.push_back(value);
  }
  Keep(Modelled(IndexSelect(source.tensor(), indices, 0, MaybeStreamOn(place)), values));
}

// Within one view, so the source overlaps the destination.
void ProgramThread::CopyByIndex() {
  const Modelled view = Pick(true);
  const Place place = view.tensor().place();
  const int dim = Below(2);
  const int count = 1 + Below(view.size(dim));
  std::vector<int> lines;
  const Tensor indices = AnyIndices(count, view.size(dim), place, lines);
  IndexCopy(view.tensor(), indices, view.tensor().Slice(0, count, dim), dim, MaybeStreamOn(place));
  std::vector<std::vector<float>> before(count);
  for (int i = 0; i < count; ++i) before[i] = view.Line(i, dim).Values();
  for (int i = 0; i < count; ++i) view.Line(lines[i], dim).Set(before[i]);
}

}  // namespace paddle_lite::test

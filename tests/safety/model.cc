#include "tests/safety/model.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "platform/base/text.h"
#include "tests/cuda_sim/control.h"

namespace paddle_lite::test {
namespace {

template <typename Visitor>
void VisitType(DType dtype, const Visitor& visit) {
  if (dtype == DType::kFloat16) return visit(Float16());
  if (dtype == DType::kFloat64) return visit(double());
  if (dtype == DType::kInt32) return visit(std::int32_t());
  if (dtype == DType::kUInt8) return visit(std::uint8_t());
  visit(float());
}

}  // namespace

Modelled::Modelled(Tensor tensor, std::vector<float> values)
    : tensor_(std::move(tensor)),
      model_(std::make_shared<std::vector<float>>(std::move(values))),
      size_{static_cast<int>(tensor_.dims()[0]), static_cast<int>(tensor_.dims()[1])},
      step_{size_[1], 1} {
  model_->resize(tensor_.numel(), kUnknown);
}

Modelled Modelled::Slice(int begin, int end, int dim) const {
  Modelled view = *this;
  view.tensor_ = tensor_.Slice(begin, end, dim);
  view.first_ += begin * step_[dim];
  view.size_[dim] = end - begin;
  return view;
}

Modelled Modelled::Transpose() const {
  Modelled view = *this;
  view.tensor_ = tensor_.Transpose(0, 1);
  std::swap(view.size_[0], view.size_[1]);
  std::swap(view.step_[0], view.step_[1]);
  return view;
}

Modelled Modelled::HostView() const {
  Modelled view = *this;
  view.tensor_ = tensor_.HostView();
  return view;
}

Modelled Modelled::Line(int index, int dim) const {
  Modelled view = Slice(index, index + 1, dim);
  view.tensor_ = tensor_.Select(index - size_[dim], dim).Unsqueeze(dim);
  return view;
}

Modelled Modelled::Part(int index, int count, int dim) const {
  const auto start = [&](int part) { return size_[dim] * part / count; };
  std::vector<std::int64_t> sizes(count);
  for (int part = 0; part < count; ++part) sizes[part] = start(part + 1) - start(part);
  Modelled view = Slice(start(index), start(index + 1), dim);
  view.tensor_ = tensor_.Split(sizes, dim)[index];
  return view;
}

Modelled Modelled::Reversed(int dim) const {
  Modelled view = *this;
  Shape strides = tensor_.strides();
  const std::int64_t last = (size_[dim] - 1) * strides[dim];
  strides[dim] = -strides[dim];
  view.tensor_ = tensor_.AsStrided(tensor_.dims(), strides, last);
  view.first_ += (size_[dim] - 1) * step_[dim];
  view.step_[dim] = -step_[dim];
  return view;
}

Modelled Modelled::Repeated(int rows) const {
  Modelled view = *this;
  view.tensor_ = tensor_.Slice(0, 1).Squeeze(0).Expand({rows, -1});
  view.size_[0] = rows;
  view.step_[0] = 0;
  return view;
}

float& Modelled::At(int index) const {
  return (*model_)[first_ + index / size_[1] * step_[0] + index % size_[1] * step_[1]];
}

std::vector<float> Modelled::Values() const {
  std::vector<float> values(tensor_.numel());
  for (int i = 0; i < std::ssize(values); ++i) values[i] = At(i);
  return values;
}

void Modelled::Set(const std::vector<float>& values) const {
  for (int i = 0; i < std::ssize(values); ++i) At(i) = values[i];
}

void Modelled::SetAll(float value) const { Set(std::vector<float>(tensor_.numel(), value)); }

std::vector<std::ptrdiff_t> Modelled::Offsets() const {
  const auto width = static_cast<std::ptrdiff_t>(SizeOf(tensor_.dtype()));
  const Shape& strides = tensor_.strides();
  std::vector<std::ptrdiff_t> offsets(tensor_.numel());
  for (int i = 0; i < std::ssize(offsets); ++i) {
    offsets[i] = (i / size_[1] * strides[0] + i % size_[1] * strides[1]) * width;
  }
  return offsets;
}

std::vector<float> Modelled::ReadOnHost() const {
  const auto* data = static_cast<const char*>(tensor_.data<const void>());
  std::vector<float> values;
  for (const std::ptrdiff_t offset : Offsets()) {
    VisitType(tensor_.dtype(), [&]<typename T>(T) {
      cuda_sim::NoteHostRead(data + offset, sizeof(T));
      values.push_back(static_cast<float>(*reinterpret_cast<const T*>(data + offset)));
    });
  }
  return values;
}

void Modelled::WriteOnHost(const std::vector<float>& values) const {
  auto* data = static_cast<char*>(tensor_.data<void>());
  auto value = values.begin();
  for (const std::ptrdiff_t offset : Offsets()) {
    VisitType(tensor_.dtype(), [&]<typename T>(T) {
      cuda_sim::NoteHostWrite(data + offset, sizeof(T));
      *reinterpret_cast<T*>(data + offset) = static_cast<T>(*value++);
    });
  }
  Set(values);
}

void Modelled::Check(const std::vector<float>& actual) const {
  for (int i = 0; i < std::ssize(actual); ++i) {
    if (std::isnan(At(i)) || actual[i] == At(i)) continue;
    throw std::logic_error(StrCat("element ", i, " of a ", tensor_.dtype(), " tensor on ",
                                  tensor_.place(), " is ", actual[i], ", not ", At(i)));
  }
}

}  // namespace paddle_lite::test

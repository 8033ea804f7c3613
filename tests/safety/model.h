// A tensor beside what a sequential program would have left in it.
#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <vector>

#include "framework/tensor/tensor.h"

namespace paddle_lite::test {

// The value of an element that nothing has written.
inline constexpr float kUnknown = std::numeric_limits<float>::quiet_NaN();

// A matrix of float32, float16, float64, int32 or uint8. Views share their model as they share
// their storage, and find their elements in it without asking the tensor.
class Modelled {
 public:
  // `values` are in row-major order. Without them, all are unknown.
  explicit Modelled(Tensor tensor, std::vector<float> values = {});

  const Tensor& tensor() const { return tensor_; }
  int size(int dim) const { return size_[dim]; }
  // The same for all views of one storage.
  const void* identity() const { return model_.get(); }

  Modelled Slice(int begin, int end, int dim) const;
  Modelled Transpose() const;
  Modelled HostView() const;
  // Each of these goes through other views that end in a matrix.
  Modelled Line(int index, int dim) const;
  Modelled Part(int index, int count, int dim) const;  // Of `count` nearly equal ones.
  Modelled Reversed(int dim) const;
  // Its first row, `rows` times. It cannot be written.
  Modelled Repeated(int rows) const;

  // These touch only the model.
  std::vector<float> Values() const;
  void Set(const std::vector<float>& values) const;
  void SetAll(float value) const;

  // The bytes from the first element to each, in row-major order.
  std::vector<std::ptrdiff_t> Offsets() const;

  // Through data<T>(), and declared to the race checker. The tensor is not on a device.
  std::vector<float> ReadOnHost() const;
  void WriteOnHost(const std::vector<float>& values) const;

  // Throws std::logic_error unless `actual` has the model's known values.
  void Check(const std::vector<float>& actual) const;

  bool read_only = false;  // Other threads are reading it.
  bool writable() const { return !read_only && step_[0] != 0 && step_[1] != 0; }

 private:
  float& At(int index) const;

  Tensor tensor_;
  std::shared_ptr<std::vector<float>> model_;
  int first_ = 0;
  int size_[2];
  int step_[2];
};

}  // namespace paddle_lite::test

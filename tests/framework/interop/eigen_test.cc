#include "paddle_lite/eigen.h"

#include <sys/wait.h>
#include <unistd.h>

#include <numeric>

#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

using enum ErrorCode;

Tensor Counting(const Shape& dims) {
  Tensor tensor = Empty(dims, DType::kFloat32, kCpu);
  std::iota(tensor.data<float>(), tensor.data<float>() + tensor.numel(), 0.0F);
  return tensor;
}

TEST(EigenManual, TheCpuExampleIsARelu) {
  namespace pl = paddle_lite;
  const Tensor x = FromVector({-1.F, 2.F}, kCpu);
  const Tensor y = Full({2}, 9, DType::kFloat32, kCpu);
#include "manual/eigen_0.inc"
  EXPECT_EQ(ToVector<float>(y), std::vector<float>({0, 2}));
}

TEST(EigenViews, AreRowMajorAndShareMemory) {
  const Tensor tensor = Counting({2, 3, 4});
  EXPECT_EQ((EigenTensor<const float, 3>::From(tensor)(1, 0, 2)), 14);
  EXPECT_EQ(EigenVector<const float>::Flatten(tensor.Slice(1, 2))(3), 15);
  EXPECT_EQ(EigenMatrix<const float>::Reshape(tensor, 1)(1, 1), 13);
  EXPECT_EQ(EigenMatrix<const float>::Reshape(tensor, 2)(1, 1), 5);
  EXPECT_EQ(EigenMatrix<const float>::Reshape(tensor, 0).dimension(1), 24);
  EXPECT_EQ(EigenMatrix<const float>::From(tensor, {3, 8})(2, 1), 17);
  EXPECT_EQ((EigenTensor<const float, 0>::From(Full({}, 7, DType::kFloat32, kCpu))()), 7);
  EXPECT_EQ(EigenVector<float>::From(Counting({0})).size(), 0);
  EigenMatrix<float>::From(tensor.Reshape({4, 6}), Stream(kCpu))(1, 2) = -1;
  EXPECT_EQ(tensor.data<float>()[8], -1);
  static_assert(
      std::is_same_v<decltype(EigenVector<const float>::From(tensor).data()), const float*>);
}

TEST(EigenViews, HalfTypesAreEigens) {
  const Tensor half = Counting({4}).To(DType::kFloat16);
  const Tensor brain = Counting({4}).To(DType::kBFloat16);
  EigenVector<Float16>::From(half)(0) = Eigen::half(1.5F);
  EigenVector<BFloat16>::From(brain)(0) = Eigen::bfloat16(2.5F);
  EXPECT_EQ(ToVector<float>(half), std::vector<float>({1.5, 1, 2, 3}));
  EXPECT_EQ(ToVector<float>(brain), std::vector<float>({2.5, 1, 2, 3}));
}

TEST(EigenViews, Refusals) {
  using Matrix = EigenMatrix<float>;
  const Tensor tensor = Counting({2, 3});
  const Tensor pinned = tensor.To(kPinned);
  EXPECT_TRUE(Throws(kInvalidArgument, {"strides [1, 3]", "Contiguous()"},
                     [&] { Matrix::From(tensor.Transpose(0, 1)); }));
  EXPECT_TRUE(
      Throws(kInvalidArgument, {"rank 1", "[2, 3]"}, [&] { EigenVector<float>::From(tensor); }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"[2, 3]", "[2, 4]"}, [&] {
    Matrix::From(tensor, {2, 4});
  }));
  EXPECT_TRUE(Throws(kOutOfRange, {"first 3"}, [&] { Matrix::Reshape(tensor, 3); }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"int32", "float32"},
                     [&] { Matrix::From(tensor.To(DType::kInt32)); }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"pinned", "HostView"}, [&] { Matrix::From(pinned); }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"complex64", "TensorMap"}, [&] {
    EigenMatrix<std::complex<float>>::From(tensor.To(DType::kComplex64));
  }));
  EXPECT_TRUE(Throws(kInvalidArgument, {"float8_e8m0fnu", "Cast it"},
                     [&] { Matrix::From(tensor.To(DType::kFloat8E8M0)); }));
  EXPECT_TRUE(Throws(kPreconditionNotMet, {"no memory"}, [&] { Matrix::From(Tensor()); }));
  EXPECT_EQ(Matrix::From(pinned.HostView())(1, 2), 5);
}

TEST(EigenViews, OnlyAWriteWaitsForAPendingRead) {
  SKIP_WITHOUT_SIMULATOR();
  const Tensor pinned = Counting({4}).To(kPinned);
  const Stream stream(kGpu0);
  const Stalled stalled(stream);
  const Tensor copy = pinned.ToAsync(kGpu0, stream);
  EXPECT_EQ(EigenVector<const float>::From(pinned.HostView())(3), 3);
  EXPECT_TRUE(stalled.Blocks([&] { EigenVector<float>::From(pinned.HostView()); }));
}

TEST(EigenCPU, HasTheContextsThreads) {
  SetFlag("paddle_num_threads", "3");
  const EigenCPUDevice device(DeviceContextPool::Instance().Get(CPUPlace()));
  EXPECT_EQ(device.get().numThreads(), 3);
  const Tensor tensor = Counting({500, 1000});
  const Tensor odd = Empty(tensor.dims(), DType::kFloat32, kCpu);
  EigenVector<float>::Flatten(odd).device(device.get()) =
      EigenVector<const float>::Flatten(tensor) * 2.0F + 1.0F;
  std::vector<float> expected(500'000);
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = static_cast<float>(2 * i + 1);
  EXPECT_EQ(ToVector<float>(odd), expected);
}

TEST(EigenCPU, AForkedChildUsesAndDestroysItsParentsDevice) {
  SetFlag("paddle_num_threads", "2");
  std::optional<EigenCPUDevice> device(DeviceContextPool::Instance().Get(CPUPlace()));
  const Tensor tensor = Counting({500'000});
  auto view = EigenVector<float>::From(tensor);
  view.device(device->get()) = view + 1.0F;
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    view.device(device->get()) = view * 2.0F;
    device.reset();
    _exit(view(0) == 2 && view(499'999) == 1e6F ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace paddle_lite::test

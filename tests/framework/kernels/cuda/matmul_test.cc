#include <deque>
#include <thread>

#include "framework/kernels/cuda/kernels.h"
#include "tests/framework/kernels/cuda/array.h"

namespace paddle_lite::test {
namespace {

using enum DType;

// Small whole numbers, whose sums are exact in float32 in any order but not in 16 bits.
class Product {
 public:
  static constexpr std::int64_t kBatch = 2;
  static constexpr std::int64_t kM = 5;
  static constexpr std::int64_t kN = 7;
  static constexpr std::int64_t kK = 150;

  Product(DType dtype, const Layout& a, const Layout& b, Place place = kGpu0)
      : a_(dtype, {kBatch, kM, kK}, a, place),
        b_(dtype, {kBatch, kK, kN}, b, place),
        c_(dtype, {kBatch, kM, kN}, {.pad = 3}, place) {
    for (std::size_t i = 0; i < a_.numel(); ++i) a_.Set(i, i * i % 23);
    for (std::size_t i = 0; i < b_.numel(); ++i) b_.Set(i, i * i % 19);
    gemm_ = {dtype, kBatch, kM, kN, kK, MatrixOf(a_), MatrixOf(b_), MatrixOf(c_)};
    for (std::size_t i = 0; i < c_.numel(); ++i) {
      double sum = 0;
      for (std::int64_t k = 0; k < kK; ++k) {
        sum += a_.Get(i / kN * kK + k) * b_.Get((i / (kM * kN) * kK + k) * kN + i % kN);
      }
      c_.Set(i, sum);
    }
  }

  void Queue(const Stream& stream) const { kernels::gpu::Matmul(gemm_, stream); }
  testing::AssertionResult IsRight() const { return c_.MatchesDevice(); }
  kernels::Gemm& gemm() { return gemm_; }

 private:
  static kernels::Gemm::Matrix MatrixOf(Array& array) {
    const kernels::View view = array.OnDevice();
    const bool transposed = view.strides[2] != 1;
    return {view.data, transposed, view.strides[transposed ? 2 : 1], view.strides[0]};
  }

  Array a_;
  Array b_;
  Array c_;
  kernels::Gemm gemm_;
};

using CudaMatmul = OnGpu;

TEST_F(CudaMatmul, EveryDTypeAndLayout) {
  const Layout layouts[] = {{}, {.order = {0, 2, 1}, .pad = 2, .offset = 1}, {.repeated = 0}};
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16}) {
    for (const Layout& a : layouts) {
      for (const Layout& b : layouts) {
        const Product product(dtype, a, b);
        product.Queue(stream());
        EXPECT_TRUE(product.IsRight()) << dtype << " " << &a - layouts << " " << &b - layouts;
      }
    }
  }
}

TEST_F(CudaMatmul, ThreadsOnTheirOwnStreamsAndDevices) {
  SKIP_WITHOUT(kGpu1);
  std::deque<Product> products;
  std::vector<std::thread> threads;
  for (const Place place : {kGpu0, kGpu1, kGpu0, kGpu1}) {
    threads.emplace_back(
        [place, &product = products.emplace_back(kFloat16, Layout{}, Layout{}, place)] {
          const Stream own(place);
          for (int i = 0; i < 5; ++i) product.Queue(own);
          own.Wait();
        });
  }
  for (std::thread& thread : threads) thread.join();
  for (const Product& product : products) EXPECT_TRUE(product.IsRight());
}

TEST_F(CudaMatmul, ARefusedCallIsReportedAndItsHandleIsKept) {
  Product product(kFloat32, {}, {});
  --product.gemm().a.leading;
  EXPECT_TRUE(Throws(ErrorCode::kExternal, {"cublasGemm", "cuda:0", "CUBLAS_STATUS_INVALID_VALUE"},
                     [&] { product.Queue(stream()); }));
  ++product.gemm().a.leading;
  const CudaCalls handles("cublasCreate_v2");
  product.Queue(stream());
  EXPECT_TRUE(product.IsRight());
  handles.Expect(0);
}

}  // namespace
}  // namespace paddle_lite::test

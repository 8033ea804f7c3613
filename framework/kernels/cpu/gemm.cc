#include "framework/kernels/cpu/gemm.h"

#include <algorithm>
#include <atomic>
#include <cstddef>

#include "framework/kernels/cpu/blas.h"
#include "framework/kernels/cpu/cast.h"
#include "memory/allocation.h"
#include "platform/internal.h"

namespace paddle_lite::kernels::cpu {
namespace {

// The longest side of a tile of c, and the run of k that is widened at once.
constexpr std::int64_t kBlock = 512;
// Each tile packs its inputs anew, so tiles shrink only until there are this many, or this small.
constexpr std::int64_t kEnoughTiles = 4;
constexpr std::int64_t kLeastBlock = 128;
// Fewer multiply-adds are not worth waking a thread for.
constexpr double kLeastWorkOfThread = 1 << 20;
// OpenBLAS has buffers for a fixed number of concurrent calls.
constexpr int kMostThreads = 64;

std::int64_t Blocks(std::int64_t size, std::int64_t block) { return (size + block - 1) / block; }

// A rectangle of one matrix of the batch.
struct MatrixRegion {
  std::int64_t matrix, row, column, rows, columns;
};

// Cuts c by its shape alone, so that the bits do not depend on the number of threads.
class Tiling {
 public:
  explicit Tiling(const Gemm& gemm)
      : gemm_(gemm), rows_(Even(gemm.m, kBlock)), columns_(Even(gemm.n, kBlock)) {
    while (count() < kEnoughTiles && std::max(rows_, columns_) >= 2 * kLeastBlock) {
      std::int64_t& longer = rows_ > columns_ ? rows_ : columns_;
      longer = Even(longer, Blocks(longer, 2));
    }
  }

  std::int64_t rows() const { return rows_; }
  std::int64_t columns() const { return columns_; }
  std::int64_t count() const { return gemm_.batch * down() * across(); }

  MatrixRegion operator[](std::int64_t index) const {
    const std::int64_t row = index / across() % down() * rows_;
    const std::int64_t column = index % across() * columns_;
    return {index / across() / down(), row, column, std::min(rows_, gemm_.m - row),
            std::min(columns_, gemm_.n - column)};
  }

 private:
  // The side that cuts `size` into nearly equal parts of about `most`, in whole cache lines.
  static std::int64_t Even(std::int64_t size, std::int64_t most) {
    return std::min(size, 16 * Blocks(size, 16 * Blocks(size, most)));
  }
  std::int64_t down() const { return Blocks(gemm_.m, rows_); }
  std::int64_t across() const { return Blocks(gemm_.n, columns_); }

  const Gemm& gemm_;
  std::int64_t rows_;
  std::int64_t columns_;
};

template <typename T>
T* Corner(const Gemm::Matrix& matrix, const MatrixRegion& region) {
  return static_cast<T*>(matrix.data) + region.matrix * matrix.batch_stride +
         (matrix.transposed ? region.column * matrix.leading + region.row
                            : region.row * matrix.leading + region.column);
}

Sgemm::Input InPlace(const Gemm::Matrix& matrix, const MatrixRegion& region) {
  return {Corner<float>(matrix, region), matrix.transposed, matrix.leading};
}

// A float32 copy of the region in `buffer`, transposed if the matrix is.
Sgemm::Input Widen(const Gemm::Matrix& matrix, const MatrixRegion& region, CastFunction widen,
                   float* buffer) {
  const std::uint16_t* source = Corner<std::uint16_t>(matrix, region);
  const std::int64_t lines = matrix.transposed ? region.columns : region.rows;
  const std::int64_t length = matrix.transposed ? region.rows : region.columns;
  for (std::int64_t line = 0; line < lines; ++line) {
    widen(buffer + line * length, source + line * matrix.leading, length);
  }
  return {buffer, matrix.transposed, length};
}

void MultiplyFloats(const BlasHold& blas, const Gemm& gemm, const MatrixRegion& tile) {
  blas.Multiply({tile.rows, tile.columns, gemm.k,
                 InPlace(gemm.a, {tile.matrix, tile.row, 0, tile.rows, gemm.k}),
                 InPlace(gemm.b, {tile.matrix, 0, tile.column, gemm.k, tile.columns}),
                 Corner<float>(gemm.c, tile), gemm.c.leading});
}

// `scratch` has room for the tile's sums and for one block of each input.
void MultiplyHalves(const BlasHold& blas, const Gemm& gemm, const MatrixRegion& tile,
                    float* scratch) {
  const CastFunction widen = FindCast(DType::kFloat32, gemm.dtype);
  float* const sums = scratch;
  float* const a = sums + tile.rows * tile.columns;
  float* const b = a + tile.rows * std::min(gemm.k, kBlock);
  for (std::int64_t at = 0; at < gemm.k; at += kBlock) {
    const std::int64_t depth = std::min(kBlock, gemm.k - at);
    blas.Multiply({tile.rows, tile.columns, depth,
                   Widen(gemm.a, {tile.matrix, tile.row, at, tile.rows, depth}, widen, a),
                   Widen(gemm.b, {tile.matrix, at, tile.column, depth, tile.columns}, widen, b),
                   sums, tile.columns, /*add=*/at > 0});
  }
  if (gemm.float_result) {
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      std::copy_n(sums + row * tile.columns, tile.columns,
                  Corner<float>(gemm.c, tile) + row * gemm.c.leading);
    }
    return;
  }
  const CastFunction narrow = FindCast(gemm.dtype, DType::kFloat32);
  std::uint16_t* const c = Corner<std::uint16_t>(gemm.c, tile);
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    narrow(c + row * gemm.c.leading, sums + row * tile.columns, tile.columns);
  }
}

std::int64_t ThreadsFor(const Gemm& gemm, std::int64_t tiles) {
  const double work =
      static_cast<double>(gemm.batch * gemm.m * gemm.n) * static_cast<double>(gemm.k);
  const auto wanted =
      static_cast<std::int64_t>(std::clamp<double>(work / kLeastWorkOfThread, 1, kMostThreads));
  if (wanted == 1) return 1;
  return std::min<std::int64_t>({wanted, tiles, ParallelForThreads()});
}

}  // namespace

void Matmul(const Gemm& gemm) {
  const Tiling tiles(gemm);
  const std::int64_t count = tiles.count();
  const std::int64_t threads = ThreadsFor(gemm, count);

  const bool halves = gemm.dtype != DType::kFloat32;
  const std::int64_t tile_floats =
      tiles.rows() * tiles.columns() + (tiles.rows() + tiles.columns()) * std::min(gemm.k, kBlock);
  const std::int64_t thread_floats = halves ? 16 * Blocks(tile_floats, 16) : 0;
  // Before the BLAS is held, since the out-of-memory callback may do anything.
  const memory::Allocation scratch =
      memory::Alloc(CPUPlace(), threads * thread_floats * sizeof(float));

  const BlasHold blas;
  std::atomic<std::int64_t> next = 0;
  ParallelFor(blas.runs_on_caller() ? threads : 1, [&](std::size_t thread) {
    float* const own = static_cast<float*>(scratch.ptr()) + thread * thread_floats;
    for (std::int64_t i = next++; i < count; i = next++) {
      if (halves) {
        MultiplyHalves(blas, gemm, tiles[i], own);
      } else {
        MultiplyFloats(blas, gemm, tiles[i]);
      }
    }
  });
}

}  // namespace paddle_lite::kernels::cpu

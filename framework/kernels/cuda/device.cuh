// What the kernels share on the device: packs, division and conversions.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "framework/kernels/convert.h"
#include "framework/kernels/cuda/divider.h"

#if defined(__clang__)  // An older clang-tidy does not know __grid_constant__.
#pragma clang diagnostic ignored "-Wunknown-attributes"
#endif

namespace paddle_lite::kernels::gpu {

template <std::size_t kBytes>
using Unsigned = std::conditional_t<
    kBytes == 1, std::uint8_t,
    std::conditional_t<kBytes == 2, std::uint16_t,
                       std::conditional_t<kBytes == 4, std::uint32_t, std::uint64_t>>>;

template <typename T>
__device__ __forceinline__ auto ToBits(T value) {
  return std::bit_cast<Unsigned<sizeof(T)>>(value);
}

// The element in the low bytes of `bits`.
template <typename T, typename Bits>
__device__ __forceinline__ T FromBits(Bits bits) {
  return std::bit_cast<T>(static_cast<Unsigned<sizeof(T)>>(bits));
}

// N neighbouring elements, which one instruction loads or stores. They are held in whole words, so
// that narrow ones do not take a register each.
template <typename T, int N>
struct alignas(N * sizeof(T)) Pack {
  using Word = Unsigned<(sizeof(T) == 8 ? 8 : N * sizeof(T) < 4 ? N * sizeof(T) : 4)>;
  static constexpr int kPerWord = sizeof(Word) / sizeof(T);  // NOLINT(bugprone-sizeof-expression)

  __device__ __forceinline__ T Get(int i) const {
    return FromBits<T>(words[i / kPerWord] >> i % kPerWord * 8 * sizeof(T));
  }
  // The element must be zero so far.
  __device__ __forceinline__ void Put(int i, T value) {
    words[i / kPerWord] |= Word{ToBits(value)} << i % kPerWord * 8 * sizeof(T);
  }

  Word words[N / kPerWord];
};

// Divides `index` in place, and returns the remainder.
template <typename Index>
__device__ __forceinline__ Index Divide(Index& index, const Divider<Index>& by) {
  const Index dividend = index;
  if constexpr (sizeof(Index) == 4) {
    index = (__umulhi(dividend, by.multiplier) + dividend) >> by.shift;
  } else {
    index = (__umul64hi(dividend, by.multiplier) + dividend) >> by.shift;
  }
  return dividend - index * by.divisor;
}

#if defined(__CUDA_ARCH__)
inline constexpr int kArchitecture = __CUDA_ARCH__;
#else
inline constexpr int kArchitecture = 0;
#endif

// Convert<float>, in hardware where there is an instruction. Only NaNs may differ.
template <typename T>
__device__ __forceinline__ float Widen(T value) {
  if constexpr (std::is_same_v<T, Float16>) {
    float wide = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits()));
    return wide;
  } else if constexpr (std::is_same_v<T, Float8E5M2>) {
    return Widen(Float16::FromBits(value.bits() << 8));
  } else if constexpr (std::is_same_v<T, Float8E4M3> && kArchitecture >= 890) {
    std::uint32_t pair = 0;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(std::uint16_t{value.bits()}));
    return Widen(FromBits<Float16>(pair));
  } else {
    return Convert<float>(value);
  }
}

// Convert<T>, likewise.
template <typename T>
__device__ __forceinline__ T Narrow(float value) {
  [[maybe_unused]] std::uint16_t bits = 0;
  if constexpr (std::is_same_v<T, Float16>) {  // NOLINT(bugprone-branch-clone): it skips the asm.
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return FromBits<T>(bits);
  } else if constexpr (std::is_same_v<T, BFloat16> && kArchitecture >= 800) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return FromBits<T>(bits);
  } else if constexpr (std::is_same_v<T, Float8E4M3> && kArchitecture >= 890) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(bits) : "f"(value));
    return FromBits<T>(bits);
  } else if constexpr (std::is_same_v<T, Float8E5M2> && kArchitecture >= 890) {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(bits) : "f"(value));
    // The instruction saturates. Infinity is the code after the largest finite one.
    return FromBits<T>(bits + (fabsf(value) >= 61440.0F));
  } else {
    return Convert<T>(value);
  }
}

// A floating-point element in the type that its arithmetic uses.
template <typename T>
__device__ __forceinline__ auto Value(T element) {
  if constexpr (std::is_same_v<T, double>) {
    return element;
  } else {
    return Widen(element);
  }
}

}  // namespace paddle_lite::kernels::gpu

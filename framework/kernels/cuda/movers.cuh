// A mover takes one unit, an element or a pack, from a source address to a destination. Load and
// Store are apart so that a kernel can have kUnroll loads in flight, or pass a Word through shared
// memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "framework/kernels/cuda/device.cuh"

namespace paddle_lite::kernels::gpu {

// Floating point, and no wider than float.
constexpr bool FitsFloat(DType dtype) { return IsFloating(dtype) && dtype != DType::kFloat64; }

// Returns visit(T{}), for the element type T of a dtype that FitsFloat.
template <typename Visit>
constexpr decltype(auto) VisitFitsFloat(DType dtype, Visit&& visit) {
  return VisitFloating(dtype, [&](auto element) {
    return visit(std::conditional_t<sizeof(element) == 8, float, decltype(element)>{});
  });
}

template <typename Unit>
struct MoveBits {
  using Word = Unit;
  static constexpr int kUnroll = 4;

  __device__ Word Load(const std::byte* at) const { return *reinterpret_cast<const Word*>(at); }
  __device__ void Store(std::byte* at, Word word) const { *reinterpret_cast<Word*>(at) = word; }
};

template <typename Unit>
struct FillBits : MoveBits<Unit> {
  __device__ Unit Load(const std::byte*) const { return value; }

  Unit value;
};

// Casts as many elements as make 16 bytes on the wider side.
template <typename To, typename From>
struct CastPack {
  static constexpr int kElements = 16 / (sizeof(To) > sizeof(From) ? sizeof(To) : sizeof(From));
  using Word = Pack<From, kElements>;
  static constexpr int kUnroll = 4;

  __device__ Word Load(const std::byte* at) const { return *reinterpret_cast<const Word*>(at); }
  __device__ void Store(std::byte* at, Word word) const {
    Pack<To, kElements> result = {};
#pragma unroll
    for (int i = 0; i < kElements; ++i) result.Put(i, Narrow<To>(Widen(word.Get(i))));
    *reinterpret_cast<Pack<To, kElements>*>(at) = result;
  }
};

// Casts one element between two dtypes that FitsFloat, chosen at run time.
struct CastFloat {
  using Word = std::uint32_t;
  static constexpr int kUnroll = 4;

  __device__ Word Load(const std::byte* at) const {
    if (SizeOf(from) == 4) return *reinterpret_cast<const std::uint32_t*>(at);
    if (SizeOf(from) == 2) return *reinterpret_cast<const std::uint16_t*>(at);
    return *reinterpret_cast<const std::uint8_t*>(at);
  }
  __device__ void Store(std::byte* at, Word word) const {
    const float value =
        VisitFitsFloat(from, [&](auto type) { return Widen(FromBits<decltype(type)>(word)); });
    VisitFitsFloat(to, [&](auto type) {
      *reinterpret_cast<decltype(type)*>(at) = Narrow<decltype(type)>(value);
    });
  }

  DType to;
  DType from;
};

// Casts one element between any two dtypes. Every value is exact in one of four types, and converts
// from there as it would from its own, which leaves 60 conversions instead of 225.
struct CastAny {
  using Word = std::uint64_t;
  static constexpr int kUnroll = 1;

  __device__ Word Load(const std::byte* at) const {
    return VisitWidth(SizeOf(from), [&](auto type) -> Word {
      return *reinterpret_cast<const decltype(type)*>(at);
    });
  }
  __device__ void Store(std::byte* at, Word word) const {
    if (from == DType::kFloat64) {
      word = Cast(FromBits<double>(word));
    } else if (from == DType::kUInt64) {
      word = Cast(word);
    } else if (IsFloating(from)) {
      word = Cast(
          VisitFitsFloat(from, [&](auto type) { return Widen(FromBits<decltype(type)>(word)); }));
    } else {
      word = Cast(VisitDType(from, [&](auto type) -> std::int64_t {
        using From = decltype(type);
        if constexpr (std::is_integral_v<From>) {
          return FromBits<From>(word);
        } else {
          return word != 0;  // Only bool is left.
        }
      }));
    }
    VisitWidth(SizeOf(to), [&](auto type) {
      *reinterpret_cast<decltype(type)*>(at) = static_cast<decltype(type)>(word);
    });
  }

  template <typename Exact>
  __device__ __forceinline__ Word Cast(Exact value) const {
    return VisitDType(to,
                      [&](auto type) -> Word { return ToBits(Convert<decltype(type)>(value)); });
  }

  DType to;
  DType from;
};

// Calls visit(mover), with the mover of single elements between two dtypes.
template <typename Visit>
void VisitElementMover(DType to, DType from, Visit visit) {
  if (to == from) {
    VisitWidth(SizeOf(to), [&](auto type) { visit(MoveBits<decltype(type)>{}); });
  } else if (FitsFloat(to) && FitsFloat(from)) {
    visit(CastFloat{to, from});
  } else {
    visit(CastAny{to, from});
  }
}

}  // namespace paddle_lite::kernels::gpu

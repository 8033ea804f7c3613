// A mover takes one unit, an element or a pack, from a source address to a destination. Load and
// Store are apart so that a kernel can have kUnroll loads in flight, or pass a Word through shared
// memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "framework/kernels/cuda/device.cuh"

namespace paddle_lite::kernels::gpu {

// Floating point with arithmetic, and no wider than float.
constexpr bool FitsFloat(DType dtype) {
  return IsFloating(dtype) && !IsStorageOnly(dtype) && dtype != DType::kFloat64;
}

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

// Casts one element between any two dtypes that have real arithmetic. Every value is exact in one
// of four types, and converts from there as it would from its own, which leaves 60 conversions
// instead of 225.
struct CastAny {
  using Word = std::uint64_t;
  static constexpr int kUnroll = 1;

  __device__ Word Load(const std::byte* at) const {
    return VisitUnsigned(SizeOf(from), [&](auto type) -> Word {
      return *reinterpret_cast<const decltype(type)*>(at);
    });
  }
  __device__ void Store(std::byte* at, Word word) const { StoreBits(at, CastBits(word)); }

  __device__ __forceinline__ Word CastBits(Word word) const {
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
    return word;
  }

  __device__ __forceinline__ void StoreBits(std::byte* at, Word word) const {
    VisitUnsigned(SizeOf(to), [&](auto type) {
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

// Casts one real element, where a dtype is complex or only for storage. CastAny does the middle
// step, in which float32 stands for a float8 of that kind, and the real part for a complex element.
struct CastInSteps {
  using Word = CastAny::Word;
  static constexpr int kUnroll = 1;

  __device__ Word Load(const std::byte* at) const { return CastAny{to, from}.Load(at); }
  __device__ void Store(std::byte* at, Word word) const {
    if (IsStorageOnly(from)) {
      word = ToBits(VisitStorageFloat8(
          from, [&](auto type) { return Convert<float>(FromBits<decltype(type)>(word)); }));
    }
    if (from == DType::kFloat64 && IsStorageOnly(to)) {
      word = ToBits(small_float_detail::RoundToOdd(FromBits<double>(word)));  // To round only once.
    } else {
      word = CastAny{StandIn(to), StandIn(from)}.CastBits(word);
    }
    if (IsStorageOnly(to)) {
      word = VisitStorageFloat8(
          to, [&](auto type) { return ToBits(Convert<decltype(type)>(FromBits<float>(word))); });
    }
    if (to == DType::kComplex128) {
      *reinterpret_cast<ulonglong2*>(at) = {word, 0};
    } else {
      CastAny{to, from}.StoreBits(at, word);  // A float's word has zeros for an imaginary part.
    }
  }

  static constexpr DType StandIn(DType dtype) {
    return IsStorageOnly(dtype) ? DType::kFloat32 : PartOf(dtype);
  }

  DType to;
  DType from;
};

// Casts one complex element, as a pack of its two parts.
template <typename To, typename From>
struct CastComplex {
  using Word = Pack<From, 2>;
  static constexpr int kUnroll = 4;

  __device__ Word Load(const std::byte* at) const { return *reinterpret_cast<const Word*>(at); }
  __device__ void Store(std::byte* at, Word word) const {
    Pack<To, 2> result = {};
    result.Put(0, Convert<To>(word.Get(0)));
    result.Put(1, Convert<To>(word.Get(1)));
    *reinterpret_cast<Pack<To, 2>*>(at) = result;
  }
};

// Whether VisitElementMover takes the pair. Its words are at most 8 bytes, so that a tile of them
// fits in shared memory.
constexpr bool HasElementMover(DType to, DType from) {
  if (to == from) return SizeOf(to) <= 8;
  return HasRealArithmetic(to) && HasRealArithmetic(from);
}

// Calls visit(mover), with the mover of single elements between two dtypes.
template <typename Visit>
void VisitElementMover(DType to, DType from, Visit visit) {
  if (to == from) {
    VisitUnsigned(SizeOf(to), [&](auto type) { visit(MoveBits<decltype(type)>{}); });
  } else if (FitsFloat(to) && FitsFloat(from)) {
    visit(CastFloat{to, from});
  } else {
    visit(CastAny{to, from});
  }
}

}  // namespace paddle_lite::kernels::gpu

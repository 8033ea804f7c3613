#pragma once

#include <compare>
#include <cstddef>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>

#include "error.h"
#include "export.h"

namespace paddle_lite {

enum class PlaceKind { kCPU, kCUDA, kCUDAPinned };

// Where memory lives. Every kind exists in every build; using an absent device is an error.
class Place {
 public:
  constexpr PlaceKind kind() const { return kind_; }
  // The CUDA device's index, and 0 for the host places.
  constexpr int device() const { return device_; }

  friend constexpr bool operator==(Place, Place) = default;
  // By kind, and then by device.
  friend constexpr std::strong_ordering operator<=>(Place, Place) = default;

 protected:
  constexpr Place(PlaceKind kind, int device) : kind_(kind), device_(device) {}

 private:
  PlaceKind kind_;
  int device_;
};

// Ordinary, pageable host memory.
class CPUPlace : public Place {
 public:
  constexpr CPUPlace() : Place(PlaceKind::kCPU, 0) {}
};

// One GPU's memory.
class CUDAPlace : public Place {
 public:
  constexpr explicit CUDAPlace(int device) : Place(PlaceKind::kCUDA, device) {
    if (device < 0) throw Error(ErrorCode::kInvalidArgument, "A CUDA device index is 0 or more.");
  }
};

// Page-locked host memory, for transfers to and from any GPU.
class CUDAPinnedPlace : public Place {
 public:
  constexpr CUDAPinnedPlace() : Place(PlaceKind::kCUDAPinned, 0) {}
};

constexpr bool is_cpu_place(Place place) { return place.kind() == PlaceKind::kCPU; }
constexpr bool is_gpu_place(Place place) { return place.kind() == PlaceKind::kCUDA; }
constexpr bool is_cuda_pinned_place(Place place) { return place.kind() == PlaceKind::kCUDAPinned; }
constexpr bool is_same_place(Place a, Place b) { return a == b; }

// Reads "cpu", "pinned" or "cuda:N", and also "gpu:N", "cuda_pinned" and "gpu_pinned", in any case.
PADDLE_LITE_API Place ParsePlace(std::string_view text);

// "cpu", "pinned" or "cuda:N".
PADDLE_LITE_API std::string ToString(Place place);
PADDLE_LITE_API std::ostream& operator<<(std::ostream& out, Place place);

// The GPUs that this process can use: 0 with no driver, and in a build without CUDA.
PADDLE_LITE_API int CUDADeviceCount();

}  // namespace paddle_lite

template <>
struct std::hash<paddle_lite::Place> {
  std::size_t operator()(paddle_lite::Place place) const noexcept {
    return static_cast<std::size_t>(place.device()) << 2 | static_cast<std::size_t>(place.kind());
  }
};
template <>
struct std::hash<paddle_lite::CUDAPlace> : std::hash<paddle_lite::Place> {};

// The layout of DLPack 1.x's structs. The names are ours, so that they cannot clash with those of
// whichever version a host compiles.
#pragma once

#include <cstdint>

namespace paddle_lite::dlpack {

struct Version {
  std::uint32_t major = 0;
  std::uint32_t minor = 0;
};

// 1.1 brought the float8 types.
inline constexpr Version kVersion = {1, 1};

inline constexpr std::int32_t kCpu = 1;
inline constexpr std::int32_t kCuda = 2;
inline constexpr std::int32_t kCudaHost = 3;

struct Device {
  std::int32_t type = kCpu;
  std::int32_t index = 0;
};

struct DataType {
  std::uint8_t code = 0;
  std::uint8_t bits = 0;
  std::uint16_t lanes = 1;

  friend bool operator==(DataType, DataType) = default;
};

struct View {
  void* data = nullptr;
  Device device = {};
  std::int32_t rank = 0;
  DataType dtype = {};
  const std::int64_t* dims = nullptr;
  const std::int64_t* strides = nullptr;  // In elements. Null means contiguous.
  std::uint64_t byte_offset = 0;
};

// DLManagedTensor.
struct Legacy {
  View view = {};
  void* context = nullptr;
  void (*deleter)(Legacy*) = nullptr;
};

inline constexpr std::uint64_t kReadOnlyFlag = 1;
inline constexpr std::uint64_t kCopiedFlag = 2;

// DLManagedTensorVersioned. Under another major version, only the first three members hold.
struct Versioned {
  Version version = kVersion;
  void* context = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  std::uint64_t flags = 0;
  View view = {};
};

// DLPackExchangeAPI, which a Python type offers from 1.3 on. The functions need the GIL, order no
// streams, and return 0 or set a Python error.
struct ExchangeApi {
  Version version;
  const ExchangeApi* previous;
  void* allocate;
  int (*from_object)(void* object, Versioned** out);
  void* to_object;
  void* view_of_object;
  int (*current_stream)(std::int32_t device_type, std::int32_t device_index, void** out);
};

}  // namespace paddle_lite::dlpack

#include "platform/cuda/shared_mapping.h"

#include <fcntl.h>

#include <utility>

#include "platform/base/bytes.h"
#include "platform/cuda/driver.h"
#include "platform/cuda/virtual_memory.h"

namespace paddle_lite::cuda {
namespace {

constexpr CUmemAllocationHandleType kByDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

struct SharingCalls {
  explicit SharingCalls(int device) {
    FindDriverCall("cuMemExportToShareableHandle", device, export_handle);
    FindDriverCall("cuMemImportFromShareableHandle", device, import_handle);
    FindDriverCall("cuMulticastGetGranularity", device, get_granularity);
    FindDriverCall("cuMulticastCreate", device, create);
    FindDriverCall("cuMulticastAddDevice", device, add_device);
    FindDriverCall("cuMulticastBindMem", device, bind);
    FindDriverCall("cuMulticastUnbind", device, unbind);
  }

  decltype(&cuMemExportToShareableHandle) export_handle = nullptr;
  decltype(&cuMemImportFromShareableHandle) import_handle = nullptr;
  decltype(&cuMulticastGetGranularity) get_granularity = nullptr;
  decltype(&cuMulticastCreate) create = nullptr;
  decltype(&cuMulticastAddDevice) add_device = nullptr;
  decltype(&cuMulticastBindMem) bind = nullptr;
  decltype(&cuMulticastUnbind) unbind = nullptr;
};

const SharingCalls& Sharing(int device) {
  static constinit Lazy<SharingCalls> calls;
  return calls.Get([&] { return new SharingCalls(device); });
}

}  // namespace

bool CanShareMappings(int device, std::size_t granule) {
  try {
    Sharing(device);
    return granule % MappingGranule(device) == 0 &&
           DriverScope(device).Has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnimplemented) throw;
    return false;
  }
}

bool HasMulticast(int device) {
  return DriverScope(device).Has(CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED);
}

std::unique_ptr<SharedMapping> SharedMapping::TryAllocate(int device, std::size_t bytes) {
  std::unique_ptr<SharedMapping> memory(new SharedMapping(device, bytes));
  const DriverScope driver(device);
  CUmemAllocationProp properties = driver.Properties();
  properties.requestedHandleTypes = kByDescriptor;
  CUmemGenericAllocationHandle handle = 0;
  if (!driver.HadMemory(driver->create(&handle, bytes, &properties, 0), "cuMemCreate")) {
    return nullptr;
  }
  memory->handle_ = handle;
  if (!memory->TryMap()) return nullptr;
  return memory;
}

std::unique_ptr<SharedMapping> SharedMapping::MakeMulticast(int device, std::size_t bytes,
                                                            int devices) {
  std::unique_ptr<SharedMapping> object(new SharedMapping(device, bytes));
  const DriverScope driver(device);
  CUmulticastObjectProp properties = {};
  properties.numDevices = devices;
  properties.size = bytes;
  properties.handleTypes = kByDescriptor;
  std::size_t granule = 0;
  driver.Require(
      Sharing(device).get_granularity(&granule, &properties, CU_MULTICAST_GRANULARITY_MINIMUM),
      "cuMulticastGetGranularity");
  if (bytes % granule != 0) {
    Fail(ErrorCode::kUnavailable, "These devices multicast only buffers of whole ",
         FormatBytes(granule), ", and this one has ", FormatBytes(bytes), ".");
  }
  CUmemGenericAllocationHandle handle = 0;
  driver.Require(Sharing(device).create(&handle, &properties), "cuMulticastCreate");
  object->handle_ = handle;
  return object;
}

std::unique_ptr<SharedMapping> SharedMapping::Import(int device, std::size_t bytes,
                                                     const Descriptor& file) {
  std::unique_ptr<SharedMapping> imported(new SharedMapping(device, bytes));
  const DriverScope driver(device);
  CUmemGenericAllocationHandle handle = 0;
  auto* const number = reinterpret_cast<void*>(static_cast<std::intptr_t>(file.get()));
  driver.Require(Sharing(device).import_handle(&handle, number, kByDescriptor),
                 "cuMemImportFromShareableHandle");
  imported->handle_ = handle;
  return imported;
}

SharedMapping::~SharedMapping() {
  if (mapped_ && !UnmapHandle(device_, {data_, bytes_})) return;
  if (data_ != nullptr) FreeAddresses(device_, {data_, bytes_});
  if (bound_ != nullptr) {
    GiveBack(device_, "cuMulticastUnbind", [&](const DriverScope& /*driver*/) {
      return Sharing(device_).unbind(*handle_, device_, 0, bytes_);
    });
  }
  if (!handle_) return;
  GiveBack(device_, "cuMemRelease",
           [&](const DriverScope& driver) { return driver->release(*handle_); });
}

Descriptor SharedMapping::Export() const {
  const DriverScope driver(device_);
  int file = -1;
  driver.Require(Sharing(device_).export_handle(&file, *handle_, kByDescriptor, 0),
                 "cuMemExportToShareableHandle");
  fcntl(file, F_SETFD, FD_CLOEXEC);  // Or a program that is started would keep the memory.
  return Descriptor(file);
}

bool SharedMapping::TryMap() {
  const DriverScope driver(device_);
  data_ = ReserveAddresses(device_, bytes_, 0);
  if (data_ == nullptr) return false;
  mapped_ = driver.HadMemory(driver->map(Address(data_), bytes_, 0, *handle_, 0), "cuMemMap");
  return mapped_ && driver.HadMemory(driver.Allow({data_, bytes_}, device_), "cuMemSetAccess");
}

void SharedMapping::Map() {
  if (TryMap()) return;
  Fail(ErrorCode::kResourceExhausted, "cuda:", device_, " has no room to map ", FormatBytes(bytes_),
       " of shared memory.");
}

void SharedMapping::AddDevice() const {
  const DriverScope driver(device_);
  driver.Require(Sharing(device_).add_device(*handle_, device_), "cuMulticastAddDevice");
}

void SharedMapping::Bind(std::shared_ptr<const SharedMapping> memory) {
  const DriverScope driver(device_);
  driver.Require(Sharing(device_).bind(*handle_, 0, *memory->handle_, 0, bytes_, 0),
                 "cuMulticastBindMem");
  bound_ = std::move(memory);
}

}  // namespace paddle_lite::cuda

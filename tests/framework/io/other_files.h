// Little writers of the other formats, which share no code with the library. The Python tests hold
// each format against its own library; these serve the places and the inputs that those cannot.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace paddle_lite::test {

std::string LittleEndian(std::uint64_t number, int bytes);

// `type` is such as "<f4".
std::string Npy(std::string_view type, const std::vector<std::int64_t>& dims, std::string_view data,
                bool column_major = false);

// Parts of a pickle of protocol 2.
std::string PickledText(std::string_view text);
std::string PickledCounts(const std::vector<std::int64_t>& counts);  // A tuple.
// A float32 view of the storage that OldTorchFile adds, from element `first` on.
std::string PickledView(std::int64_t first, const std::vector<std::int64_t>& dims,
                        const std::vector<std::int64_t>& strides);
std::string WholePickle(std::string_view opcodes);

// What torch.save wrote before it used zip archives, with one storage.
std::string OldTorchFile(std::string_view opcodes, const std::vector<float>& storage);

}  // namespace paddle_lite::test

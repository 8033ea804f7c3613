#include "tests/framework/io/other_files.h"

#include "platform/internal.h"

namespace paddle_lite::test {

std::string LittleEndian(std::uint64_t number, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(number >> 8 * i);
  return text;
}

std::string Npy(std::string_view type, const std::vector<std::int64_t>& dims, std::string_view data,
                bool column_major) {
  std::string header = StrCat(
      "{'descr': '", type, "', 'fortran_order': ", column_major ? "True" : "False", ", 'shape': (");
  for (const std::int64_t dim : dims) header += StrCat(dim, ", ");
  header += "), }";
  header.resize(RoundUp(header.size() + 10, 64) - 10, ' ');
  return StrCat("\x93NUMPY", LittleEndian(1, 2), LittleEndian(header.size(), 2), header, data);
}

std::string PickledText(std::string_view text) {
  return StrCat("X", LittleEndian(text.size(), 4), text);
}

std::string PickledCounts(const std::vector<std::int64_t>& counts) {
  std::string tuple = "(";
  for (const std::int64_t count : counts) tuple += StrCat("L", count, "L\n");
  return tuple + "t";
}

std::string PickledView(std::int64_t first, const std::vector<std::int64_t>& dims,
                        const std::vector<std::int64_t>& strides) {
  const std::string storage = StrCat("(", PickledText("storage"), "ctorch\nFloatStorage\n",
                                     PickledText("0"), PickledText("cpu"), "I0\nNtQ");
  return StrCat("ctorch._utils\n_rebuild_tensor\n(", storage, "L", first, "L\n",
                PickledCounts(dims), PickledCounts(strides), "tR");
}

std::string WholePickle(std::string_view opcodes) { return StrCat("\x80\x02", opcodes, "."); }

std::string OldTorchFile(std::string_view opcodes, const std::vector<float>& storage) {
  const std::string_view data(reinterpret_cast<const char*>(storage.data()), 4 * storage.size());
  return StrCat(WholePickle("L119547037146038801333356L\n"), WholePickle("I1001\n"),
                WholePickle("}"), WholePickle(opcodes), WholePickle("]" + PickledText("0") + "a"),
                LittleEndian(storage.size(), 8), data);
}

}  // namespace paddle_lite::test

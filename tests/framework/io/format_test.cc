// A format only lists. These tests make one up, and get folders, shards, casts and slices for it.
#include "framework/io/formats/format.h"

#include "framework/io/read/read_tensors.h"
#include "platform/base/fail.h"
#include "tests/support/support.h"

namespace paddle_lite::test {
namespace {

// A tensor's name of one letter, and then its float32 elements.
io::FileListing ListLetterFile(const io::InputFile& file) {
  const std::size_t bytes = file.version().size - 1;
  if (bytes % sizeof(float) != 0) Fail(ErrorCode::kInvalidArgument, "it ends within a number.");
  const Shape dims = {static_cast<std::int64_t>(bytes / sizeof(float))};
  return {.tensors = {{file.ReadText(0, 1), DType::kFloat32, dims, 1, bytes}}};
}

constexpr std::string_view kLetterExtension[] = {".letter"};
constexpr io::Extensions kLetterExtensions[] = {kLetterExtension};
constexpr io::Format kLetterFormat = {"letter", kLetterExtensions, ListLetterFile};

std::string LetterFile(char name, const std::vector<float>& values) {
  return name +
         std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
}

class MadeUpFormat : public OnEachPlace {};
INSTANTIATE_ON_EACH_PLACE(MadeUpFormat);

TEST_P(MadeUpFormat, IsFoundInAFolderAndReadByTheOneEngine) {
  const TempFolder folder;
  folder.Write("model-00001-of-00002.letter", LetterFile('a', {1, 2, 3}));
  folder.Write("model-00002-of-00002.letter", LetterFile('b', {4, 5}));
  folder.Write("model.safetensors", "of another format");
  const io::Checkpoint checkpoint = io::OpenCheckpoint(folder.path(), kLetterFormat);

  const auto all = io::ReadAll(checkpoint, GetParam(), {.dtype = DType::kBFloat16});
  ASSERT_EQ(all.size(), 2);
  EXPECT_EQ(all.at("b").dtype(), DType::kBFloat16);
  EXPECT_EQ(ToVector<float>(all.at("b")), (std::vector<float>{4, 5}));
  EXPECT_EQ(ToVector<float>(io::ReadSlice(checkpoint, "a", {1, 3}, GetParam(), {})),
            (std::vector<float>{2, 3}));
}

TEST(MadeUpFormatErrors, NameTheFormatAndTheFile) {
  const TempFolder folder;
  const auto load = [&] { io::OpenCheckpoint(folder.path(), kLetterFormat); };
  EXPECT_TRUE(Throws(ErrorCode::kNotFound, {"no *.letter file and no *.letter.index.json"}, load));
  folder.Write("cut.letter", "abc");
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument,
                     {"Cannot load", "cut.letter': it ends within a number."}, load));
}

// Lists each letter of the file as a tensor of that byte, but trusts a '+' and a '*' too far.
io::FileListing ListEachByte(const io::InputFile& file) {
  io::FileListing listing;
  for (const char letter : file.ReadText(0, file.version().size)) {
    const std::size_t offset = listing.tensors.size() + (letter == '+' ? 1 : 0);
    listing.tensors.push_back({{letter}, DType::kUInt8, {letter == '*' ? 2 : 1}, offset, 1});
  }
  return listing;
}

TEST(MadeUpFormatListing, IsSortedAndChecked) {
  const TempFolder folder;
  const auto open = [&](std::string_view content) {
    return io::OpenCheckpoint(folder.Write("file", content),
                              {"byte", kLetterExtensions, ListEachByte});
  };
  EXPECT_EQ(io::ReadTensor(open("cba"), "a", kCpu, {}).item<std::uint8_t>(), 'a');
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"'a' twice"}, [&] { open("aba"); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"'*'", "has 1 bytes"}, [&] { open("*a"); }));
  EXPECT_TRUE(Throws(ErrorCode::kInvalidArgument, {"truncated", "'+'"}, [&] { open("a+"); }));
}

}  // namespace
}  // namespace paddle_lite::test

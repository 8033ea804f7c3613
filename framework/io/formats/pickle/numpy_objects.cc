#include "framework/io/formats/pickle/numpy_objects.h"

#include <algorithm>
#include <utility>

#include "framework/tensor/internal.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum PickleValue::Kind;

// NumPy 2 renamed numpy.core to numpy._core.
bool IsCallOf(const PickleValue& value, std::string_view ending) {
  return value.called().starts_with("numpy.") && value.called().ends_with(ending);
}

// dtype("f4", ...), whose state is (version, byte order, ...). Another package's type, such as
// bfloat16, has its class in place of the code.
NumpyType TypeOf(const PickleValue& dtype) {
  if (!IsCallOf(dtype, ".dtype") || dtype.arguments().items.empty()) return NumpyType();
  const auto& state = dtype.state().items;
  return NumpyType(StrCat(state.size() > 1 ? state[1]->short_text() : "",
                          dtype.arguments().items[0]->short_text()));
}

// What describes an array, from either of its forms.
struct ArrayParts {
  const PickleValue* dims;
  const PickleValue* dtype;
  const PickleValue* data;
  bool column_major;
  const PickleValue* axis_order;  // Or null.
};

std::optional<ArrayParts> PartsOf(const PickleValue& array) {
  if (IsCallOf(array, "._frombuffer")) {
    const auto& given = array.arguments().items;
    if (given.size() < 4) return std::nullopt;
    const bool permuted = given.size() > 4 && given[4]->kind != kNone;
    return ArrayParts{given[2], given[1], given[0], given[3]->short_text() == "F",
                      permuted ? given[4] : nullptr};
  }
  const auto& state = array.state().items;  // It starts with a version.
  if (state.size() != 5) return std::nullopt;
  return ArrayParts{state[1], state[2], state[4], state[3]->number != 0, nullptr};
}

// Where `bytes` bytes lie. Protocol 2 has no bytes, and writes _codecs.encode(text, "latin1").
std::optional<EncodedRun> RunOf(const PickleValue& data, std::size_t bytes) {
  if (data.called() == "_codecs.encode") {
    const auto& given = data.arguments().items;
    if (given.size() != 2 || given[0]->kind != kText || given[1]->short_text() != "latin1" ||
        given[0]->size < bytes || given[0]->size / 2 > bytes) {
      return std::nullopt;
    }
    return EncodedRun{EncodedRun::Encoding::kLatin1, static_cast<std::size_t>(given[0]->number),
                      given[0]->size, bytes};
  }
  if ((data.kind != kBytes && data.kind != kOldString) || data.size != bytes) return std::nullopt;
  return EncodedRun{EncodedRun::Encoding::kPlain, static_cast<std::size_t>(data.number), bytes,
                    bytes};
}

std::string ReadRun(const Pickle& pickle, const EncodedRun& run) {
  std::string bytes(run.bytes, '\0');
  Decoder(pickle.file(), {{run}}).Read(0, bytes.data(), bytes.size());
  return bytes;
}

}  // namespace

bool IsNumpyArray(const PickleValue& value) {
  return IsCallOf(value, "multiarray._reconstruct") || IsCallOf(value, "numeric._frombuffer");
}

bool IsNumpyArrayOfNumbers(const PickleValue& value) {
  if (IsCallOf(value, "._mareconstruct")) return true;  // A masked array.
  if (!IsNumpyArray(value)) return false;
  const std::optional<ArrayParts> parts = PartsOf(value);
  const NumpyType type = parts ? TypeOf(*parts->dtype) : NumpyType();
  return !type.holds_objects() && !type.holds_text();
}

std::optional<std::string> NumpyScalarText(const Pickle& pickle, const PickleValue& object) {
  // A scalar may be shared, and is read once for each path to it.
  constexpr std::size_t kLargestScalar = kKiB;
  if (!IsCallOf(object, "multiarray.scalar") || object.arguments().items.size() != 2) {
    return std::nullopt;
  }
  const NumpyType type = TypeOf(*object.arguments().items[0]);
  const std::optional<EncodedRun> run = RunOf(*object.arguments().items[1], type.bytes());
  if (!run || run->bytes > kLargestScalar) return std::nullopt;
  return type.TextOf(ReadRun(pickle, *run));
}

bool IsNumpyString(const PickleValue& value) {
  return IsCallOf(value, "multiarray.scalar") && !value.arguments().items.empty() &&
         TypeOf(*value.arguments().items[0]).holds_text();
}

PickledArray::PickledArray(const Pickle& pickle, const PickleValue& object, std::string name)
    : pickle_(pickle), tensor_{std::move(name)} {
  const std::optional<ArrayParts> parts = PartsOf(object);
  if (!parts || parts->dims->kind != kTuple) Refuse();
  CheckRank(tensor_.name, parts->dims->items.size());
  for (const PickleValue* dim : parts->dims->items) {
    if (dim->kind != kInt) Refuse();
    tensor_.dims.push_back(dim->number);
  }
  type_ = TypeOf(*parts->dtype);
  data_ = parts->data;
  if (type_.holds_objects()) {
    if (data_->kind != kList) Refuse();
    return;
  }
  type_.Describe(tensor_, parts->column_major);
  // Two arrays of one byte may share that byte's object, so only the array itself ties names.
  tensor_.storage = object.number;
  if (parts->axis_order != nullptr) Transpose(*parts->axis_order);
}

void PickledArray::AddTo(ListingBuilder& listing) const {
  ListedTensor tensor = tensor_;
  const std::size_t bytes = type_.BytesOf(tensor);
  const std::optional<EncodedRun> run = bytes == 0 ? EncodedRun() : RunOf(*data_, bytes);
  if (!run) Refuse();
  if (type_.holds_text()) {
    return type_.AddText(
        tensor, [&] { return ReadRun(pickle_, *run); }, listing);
  }
  LocateIn(*run, 0, tensor, pickle_.copy());
  listing.AddTensor(std::move(tensor));
}

void PickledArray::Refuse() const {
  Fail(ErrorCode::kInvalidArgument, "array ", Quote(tensor_.name),
       " has a malformed shape, or data of another size.");
}

void PickledArray::Transpose(const PickleValue& order) {
  const Shape dims = tensor_.dims;
  const Shape strides = StridesOf(tensor_);
  if (std::ssize(order.items) != dims.size()) Refuse();
  tensor_.strides.resize(dims.size());
  std::vector<bool> taken(dims.size());
  for (int dim = 0; dim < dims.size(); ++dim) {
    const PickleValue& from = *order.items[dim];
    if (from.kind != kInt || from.number < 0 || from.number >= dims.size() || taken[from.number]) {
      Refuse();
    }
    taken[from.number] = true;
    tensor_.dims[dim] = dims[static_cast<int>(from.number)];
    tensor_.strides[dim] = strides[static_cast<int>(from.number)];
  }
}

}  // namespace paddle_lite::io

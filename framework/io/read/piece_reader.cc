#include "framework/io/read/piece_reader.h"

#include <algorithm>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

// A few such reads at a time keep a disk busy.
constexpr std::size_t kPieceBytes = 8 * kMiB;
// Two slots of pinned memory, which stay for as long as the reader does.
constexpr std::size_t kStagingBytes = 4 * kMiB;
// A piece that is only partly cached seldom passes this many.
constexpr int kProbesOfAPiece = 8;

Tiling TilingOf(const Box& box, std::size_t bytes) {
  return {box, static_cast<std::int64_t>(bytes / SizeOf(box.to))};
}

bool IsReadInOrder(const FileRange& piece) {
  if (!piece.box) return true;
  return !piece.box->transposes() && TilingOf(*piece.box, kPieceBytes).first_spanned_dim() == 0;
}

void Transfer(ByteSource& source, const FileRange& piece, Sink* uploader) {
  if (uploader == nullptr) {
    if (piece.box) return ReadBox(source, *piece.box);
    return source.Read(piece.offset, piece.destination, piece.bytes);
  }
  if (piece.box) {
    const Tiling tiling = TilingOf(*piece.box, uploader->batch_bytes());
    for (std::int64_t i = 0; i < tiling.size(); ++i) {
      uploader->ReadTile(0, source, Simplify(tiling[i]));
    }
    return;
  }
  for (std::size_t at = 0; at < piece.bytes; at += uploader->batch_bytes()) {
    iovec part = {piece.destination + at, std::min(piece.bytes - at, uploader->batch_bytes())};
    uploader->ReadPieces(0, source, piece.offset + at, {&part, 1});
  }
}

}  // namespace

void CutIntoPieces(FileRange range, std::vector<FileRange>& pieces) {
  if (range.encoded != nullptr) return pieces.push_back(std::move(range));
  if (range.box) {
    const Tiling tiling = TilingOf(*range.box, kPieceBytes);
    for (std::int64_t i = 0; i < tiling.size(); ++i) {
      const Box tile = Simplify(tiling[i]);
      pieces.push_back({range.file, tile.offset, tile.numel() * SizeOf(tile.to), tile.destination,
                        std::make_unique<Box>(tile)});
    }
    return;
  }
  // Of like sizes, and cut on huge pages, so that two threads seldom fault the same one.
  const std::size_t usual = RoundUp(range.bytes / DivideUp(range.bytes, kPieceBytes), kHugePage);
  for (std::size_t at = 0; at < range.bytes; at += pieces.back().bytes) {
    const std::size_t to_cut = usual - Address(range.destination + at) % kHugePage;
    const std::size_t most = range.bytes - at < to_cut + kHugePage ? SIZE_MAX : to_cut;
    pieces.push_back(
        {range.file, range.offset + at, std::min(range.bytes - at, most), range.destination + at});
  }
}

void PieceReader::Upload(const FileRange& piece) {
  if (!uploader_) uploader_ = MakeUploader(1, kStagingBytes, /*has_kernel_work=*/false, stream_);
  Serve(piece, uploader_.get());
}

void PieceReader::Serve(const FileRange& piece, Sink* uploader) {
  const std::shared_ptr<const InputFile> file = checkpoint_.files[piece.file].Open();
  if (piece.encoded != nullptr) {
    ByteSource source(*file, *piece.encoded);
    Transfer(source, piece, uploader);
    source.Finish();
  } else {
    ServePlain(*file, piece, uploader);
  }
  file->CheckUnchanged();
}

// At random, so that a page which an earlier probe has left behind cannot mislead every later one.
std::optional<std::size_t> PieceReader::ProbeAtRandom(const InputFile& file, std::size_t offset,
                                                      std::size_t bytes) {
  for (int i = 0; i < kProbesOfAPiece; ++i) {
    const std::size_t probe = offset + random_() % bytes;
    if (ProbeIsCold(file, probe)) return probe;
  }
  return std::nullopt;
}

// Probes for each small piece would keep the kernel reading ahead, and so make every next piece
// look cached. So one set takes in what follows, and answers for the pieces further on in that.
std::optional<std::size_t> PieceReader::ColdByteNear(const InputFile& file, const FileRange& piece,
                                                     std::size_t spanned) {
  const std::size_t end = piece.offset + spanned;
  if (piece.file != probed_.file || piece.offset < probed_.begin || end > probed_.end) {
    probed_.file = piece.file;
    probed_.end = std::min(std::max(end, piece.offset + kPieceBytes), file.version().size);
    probed_.cold_byte = ProbeAtRandom(file, piece.offset, probed_.end - piece.offset);
  }
  probed_.begin = end;  // So that a later pass probes again.
  return probed_.cold_byte;
}

void PieceReader::ServePlain(const InputFile& file, const FileRange& piece, Sink* uploader) {
  const std::size_t spanned = piece.box ? piece.box->spanned_bytes() : piece.bytes;
  const std::optional<std::size_t> cold = ColdByteNear(file, piece, spanned);
  const Descriptor direct = cold && IsReadInOrder(piece) ? TryToOpenDirect(file) : Descriptor();
  const CheckpointFile& listed = checkpoint_.files[piece.file];
  if (direct.is_open()) {
    if (!buffer_) buffer_.emplace();
    buffer_->StartRange(direct, listed.EndOfRead(piece.offset + spanned));
  }
  ByteSource source(file, direct.is_open() ? &*buffer_ : nullptr, listed.checksums());
  Transfer(source, piece, uploader);
  if (direct.is_open()) {
    DropFromPageCache(file, *cold, 1);
  } else if (cold) {
    DropFromPageCache(file, piece.offset, spanned);
  }
}

}  // namespace paddle_lite::io

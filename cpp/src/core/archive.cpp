#include "core/archive.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <utility>

namespace topobayes {
namespace {

static_assert(std::endian::native == std::endian::little, "archives are little-endian");

constexpr std::string_view kMagic = "TOPOBAYS";
constexpr std::size_t kHeaderSize = kMagic.size() + 2 * sizeof(std::uint32_t) + sizeof(Index);
constexpr Index kMaxDimensions = 32;

// Table k advances the checksum past a byte and k zeros, so that eight bytes are taken at once.
// Not constexpr, which could pass MSVC's limit on steps.
const auto kCrcTables = [] {
  std::array<std::array<std::uint32_t, 256>, 8> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320u : 0);
      table[byte] = crc;
    }
  }
  return tables;
}();

/// Reads untrusted bytes, with bounds checks.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  Index remaining() const { return std::ssize(rest_); }

  std::string_view take(Index size) {
    require<FormatError>(size >= 0 && size <= remaining(), "the file is damaged: a record runs past its end");
    const auto taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view text() { return take(number<Index>()); }

  template <class T>
  std::vector<T> numbers(Index count) {
    const auto bytes = take(count * Index{sizeof(T)});
    std::vector<T> values(count);
    if (count > 0) std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }

 private:
  std::string_view rest_;
};

StoredArray parse_array(Cursor& cursor) {
  const auto type = cursor.number<Index>(), dimensions = cursor.number<Index>();
  require<FormatError>(dimensions >= 0 && dimensions <= kMaxDimensions, "the file is damaged: an array has ",
                       dimensions, " dimensions");
  StoredArray array{cursor.numbers<Index>(dimensions), {}};
  double size = 1;  // in floating point, where a corrupt shape cannot overflow
  for (const Index length : array.shape) {
    require<FormatError>(length >= 0 && length < Index{1} << 40, "the file is damaged: an axis has length ",
                         length);
    size = std::min(size * static_cast<double>(length), 1e18);
  }
  const auto count = static_cast<Index>(size);
  switch (type) {
    case 0:
      array.values = cursor.numbers<double>(count);
      break;
    case 1:
      array.values = cursor.numbers<Index>(count);
      break;
    case 2:
      array.values = cursor.numbers<std::uint8_t>(count);
      break;
    case 3:
      array.values = cursor.numbers<float>(count);
      break;
    default:
      fail<FormatError>("the file is damaged: an array has the unknown type ", type);
  }
  return array;
}

void require_magic(std::string_view start) {
  require<FormatError>(!start.empty(), "the file is empty");
  require<FormatError>(start.starts_with(kMagic) || kMagic.starts_with(start),
                       "the file was not saved by topobayes");
}

template <class T>
void append(std::string& out, const T* values, std::size_t count) {
  if (count > 0) out.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

template <class T>
void append_number(std::string& out, T value) {
  append(out, &value, 1);
}

void append_text(std::string& out, std::string_view text) {
  append_number<Index>(out, std::ssize(text));
  out += text;
}

}  // namespace

std::uint32_t crc32(std::string_view bytes) {
  std::uint32_t crc = ~0u;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    std::uint64_t word;
    std::memcpy(&word, bytes.data(), 8);
    word ^= std::exchange(crc, 0);
    for (int k = 0; k < 8; ++k) crc ^= kCrcTables[7 - k][(word >> 8 * k) & 0xff];
  }
  for (const unsigned char byte : bytes) crc = (crc >> 8) ^ kCrcTables[0][(crc ^ byte) & 0xff];
  return ~crc;
}

Archive Archive::parse(std::string_view bytes, std::string_view kind) {
  require_magic(bytes);
  require<FormatError>(bytes.size() >= kHeaderSize, "the file is truncated: it has only ", bytes.size(),
                       " bytes");
  Cursor cursor(bytes.substr(kMagic.size()));
  const auto version = cursor.number<std::uint32_t>(), checksum = cursor.number<std::uint32_t>();
  const auto size = cursor.number<Index>();
  require<FormatError>(version <= kVersion, "the file has format version ", version, ", newer than the ",
                       kVersion, " that this topobayes reads; upgrade topobayes");
  require<FormatError>(cursor.remaining() >= size, "the file is truncated: it has ", cursor.remaining(),
                       " bytes of content, not ", size);
  require<FormatError>(
      version > 0 && cursor.remaining() == size && crc32(bytes.substr(kHeaderSize)) == checksum,
      "the file is damaged: its checksum does not match");

  Archive archive{std::string(cursor.text()), {}};
  const bool printable = std::ranges::all_of(archive.kind, [](char c) { return c >= ' ' && c <= '~'; });
  require<FormatError>(archive.kind == kind, "the file holds a ", printable ? archive.kind : "foreign object",
                       ", not a ", kind);
  while (cursor.remaining() > 0) {
    const auto name = cursor.text();
    archive.arrays.insert_or_assign(std::string(name), parse_array(cursor));
  }
  return archive;
}

Archive Archive::read(const std::filesystem::path& path, std::string_view kind) {
  const auto size = std::filesystem::file_size(path);
  std::ifstream file(path, std::ios::binary);
  const auto head = [&](std::uintmax_t count) {
    std::string bytes(count, '\0');
    if (!file.seekg(0).read(bytes.data(), std::ssize(bytes))) {
      throw std::filesystem::filesystem_error("cannot read", path, {errno, std::generic_category()});
    }
    return bytes;
  };
  require_magic(
      head(std::min<std::uintmax_t>(size, kMagic.size())));  // before reading gigabytes of another format
  return parse(head(size), kind);
}

std::string Archive::serialize() const {
  std::string out(kHeaderSize, '\0');
  append_text(out, kind);
  for (const auto& [name, array] : arrays) {
    append_text(out, name);
    append_number<Index>(out, static_cast<Index>(array.values.index()));
    append_number<Index>(out, std::ssize(array.shape));
    append(out, array.shape.data(), array.shape.size());
    std::visit([&](const auto& values) { append(out, values.data(), values.size()); }, array.values);
  }
  const auto content = std::string_view(out).substr(kHeaderSize);
  std::string header(kMagic);
  append_number(header, kVersion);
  append_number(header, crc32(content));
  append_number<Index>(header, std::ssize(content));
  out.replace(0, kHeaderSize, header);
  return out;
}

const StoredArray& Archive::at(std::string_view name) const {
  const auto found = arrays.find(name);
  require<FormatError>(found != arrays.end(), "the saved ", kind, " is damaged: '", name, "' is missing");
  return found->second;
}

}  // namespace topobayes

#pragma once

// The container of named arrays in which models are saved. docs/formats.md gives the byte layout.

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/error.hpp"
#include "core/index.hpp"

namespace topobayes {

/// An array in C order. The index of `values`' alternative is the type code in the file.
struct StoredArray {
  std::vector<Index> shape;
  std::variant<std::vector<double>, std::vector<Index>, std::vector<std::uint8_t>, std::vector<float>> values;
};

struct Archive {
  static constexpr std::uint32_t kVersion = 2;

  std::string kind;  ///< What was saved, such as "spike decoder".
  std::map<std::string, StoredArray, std::less<>> arrays;

  /// Throws FormatError unless `bytes` is a whole, undamaged archive of this kind and of a known version.
  static Archive parse(std::string_view bytes, std::string_view kind);

  /// As parse(); throws std::filesystem::filesystem_error if the file cannot be read.
  static Archive read(const std::filesystem::path& path, std::string_view kind);

  std::string serialize() const;

  /// The array called `name`; throws FormatError if there is none.
  const StoredArray& at(std::string_view name) const;

  /// Its values; throws FormatError unless they have type T and, if `size` is given, that many elements.
  template <class T>
  std::span<const T> values(std::string_view name, Index size = -1) const {
    const auto* found = std::get_if<std::vector<T>>(&at(name).values);
    require<FormatError>(found && (size < 0 || std::ssize(*found) == size), "the saved ", kind,
                         " is damaged: '", name, "' has the wrong type or size");
    return *found;
  }

  template <class T>
  T scalar(std::string_view name) const {
    return values<T>(name, 1)[0];
  }
};

/// The CRC-32 of zlib and PNG.
std::uint32_t crc32(std::string_view bytes);

}  // namespace topobayes

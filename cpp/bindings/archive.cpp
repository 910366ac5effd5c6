#include <pybind11/stl/filesystem.h>

#include "bindings.hpp"

namespace topobayes::bindings {
namespace {

template <class T>
bool store_if(const py::array& source, StoredArray& stored) {
  if (!py::isinstance<py::array_t<T>>(source)) return false;
  const Array<T> array(source);
  stored.values = std::vector<T>(array.data(), array.data() + array.size());
  return true;
}

py::dict to_dict(Archive archive) {
  py::dict arrays;
  for (auto& [name, array] : archive.arrays) {
    const auto& shape = array.shape;
    arrays[py::str(name)] = std::visit(
        [&](auto& values) -> py::object { return to_numpy(std::move(values), shape); }, array.values);
  }
  return arrays;
}

}  // namespace

Archive to_archive(const std::string& kind, const py::dict& arrays) {
  Archive archive{kind, {}};
  for (const auto& [key, value] : arrays) {
    const auto name = key.cast<std::string>();
    const auto array = value.cast<py::array>();
    auto& stored = archive.arrays[name];
    stored.shape.assign(array.shape(), array.shape() + array.ndim());
    require(store_if<double>(array, stored) || store_if<Index>(array, stored) ||
                store_if<std::uint8_t>(array, stored) || store_if<float>(array, stored),
            "'", name, "' has a dtype that an archive cannot hold");
  }
  return archive;
}

void bind_archive(py::module_ module) {
  module.def("serialize_archive", [](const std::string& kind, const py::dict& arrays) {
    return py::bytes(to_archive(kind, arrays).serialize());
  });
  module.def("parse_archive", [](std::string_view content, const std::string& kind) {
    return to_dict(call_without_gil([&] { return Archive::parse(content, kind); }));
  });
  module.def("read_archive", [](const std::filesystem::path& path, const std::string& kind) {
    return to_dict(call_without_gil([&] { return Archive::read(path, kind); }));
  });
}

}  // namespace topobayes::bindings

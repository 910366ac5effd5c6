#include <pybind11/eigen.h>
#include <pybind11/functional.h>

#include "bindings.hpp"
#include "tlsa/fit/group_update.hpp"
#include "tlsa/fit/relocation.hpp"
#include "tlsa/fit/residual_moments.hpp"

namespace pybind11::detail {

/// Converts `Struct` to and from a tuple of its `Members`. Python names the fields, and pickles and saves
/// them.
template <class Struct, auto... Members>
struct TupleCaster {
  using Tuple = std::tuple<std::remove_cvref_t<decltype(std::declval<Struct>().*Members)>...>;
  PYBIND11_TYPE_CASTER(Struct, const_name("tuple"));

  bool load(handle source, bool convert) {
    make_caster<Tuple> fields;
    if (!fields.load(source, convert)) return false;
    std::tie(value.*Members...) = cast_op<Tuple&&>(std::move(fields));
    return true;
  }

  static handle cast(Struct source, return_value_policy, handle) {
    return pybind11::make_tuple(std::move(source.*Members)...).release();
  }
};

// clang-format off
#define TOPOBAYES_CAST_AS_TUPLE(Struct, ...)                                             \
  namespace tuple_##Struct {                                                             \
  using T = topobayes::tlsa::Struct;                                                     \
  using Caster = TupleCaster<T, __VA_ARGS__>;                                            \
  }                                                                                      \
  template <> struct type_caster<topobayes::tlsa::Struct> : tuple_##Struct::Caster {}
// clang-format on

TOPOBAYES_CAST_AS_TUPLE(SubjectPrior, &T::means, &T::precision, &T::lower, &T::upper, &T::confined,
                        &T::noise_shape, &T::noise_rate);
TOPOBAYES_CAST_AS_TUPLE(SubjectState, &T::parameters, &T::curvature, &T::noise_precision, &T::ridge,
                        &T::damping, &T::bound, &T::log_likelihood_gain, &T::inflation);
TOPOBAYES_CAST_AS_TUPLE(GroupPrior, &T::mean, &T::precision, &T::lower, &T::upper, &T::coupling_shape,
                        &T::coupling_rate);
TOPOBAYES_CAST_AS_TUPLE(GroupState, &T::parameters, &T::coupling, &T::bound);
TOPOBAYES_CAST_AS_TUPLE(ScoredSources, &T::parameters, &T::scores);
TOPOBAYES_CAST_AS_TUPLE(SourceCovariance, &T::covariance, &T::inflation);

}  // namespace pybind11::detail

namespace topobayes::bindings {
namespace {

using namespace tlsa;
using ReleaseGil = py::call_guard<GilRelease>;

void bind_subject_data(py::module_& module) {
  py::class_<TiledGeometry, std::shared_ptr<TiledGeometry>>(module, "TiledGeometry")
      .def(py::init([](const MatrixView& coords, bool has_time_axis) {
        const GilRelease released;
        return std::make_shared<TiledGeometry>(coords, has_time_axis);
      }))
      .def_property_readonly("lower", [](const TiledGeometry& self) { return self.lower(); })
      .def_property_readonly("upper", [](const TiledGeometry& self) { return self.upper(); })
      .def_property_readonly("spacing", [](const TiledGeometry& self) { return self.spacing(); })
      .def("confine", [](const TiledGeometry& self, Matrix parameters) {
        for (Index k = 0; k < parameters.rows(); ++k) self.confine(&parameters(k, 0));
        return parameters;
      });

  py::class_<SubjectData>(module, "SubjectData")
      .def(py::init([](std::shared_ptr<TiledGeometry> geometry, BasisFunction function, bool exact,
                       Index rows) {
        return std::make_unique<SubjectData>(Basis{std::move(geometry), std::move(function), exact}, rows);
      }))
      .def("set_rows", &SubjectData::set_rows, ReleaseGil())
      .def("get_rows", &SubjectData::get_rows, ReleaseGil())
      .def("set_remainder", &SubjectData::set_remainder)
      .def_property_readonly("total_squares", &SubjectData::total_squares)
      .def(
          "project",
          [](const SubjectData& self, const Matrix& parameters, double ridge) {
            const auto projection = self.project(parameters, ridge);
            return std::pair(Matrix(projection->activity.transpose()),
                             projection->error - ridge * projection->activity.squaredNorm());
          },
          ReleaseGil());

  module.def("accumulate_products",
             [](const MatrixView& design, const MatrixView& images, Eigen::Ref<Matrix> products,
                py::array_t<float, py::array::c_style> sample, const std::vector<Index>& sample_indices) {
               std::vector<float*> sample_rows;
               for (const Index index : sample_indices)
                 sample_rows.push_back(index < 0 ? nullptr : sample.mutable_data(index, 0));
               const GilRelease released;
               return accumulate_products(design, images, products, sample_rows);
             });
  module.def("compute_gaussian_images", compute_gaussian_images, ReleaseGil());
}

void bind_updates(py::module_& module) {
  module.def("initialize_subject", initialize_subject, ReleaseGil());
  module.def("temper_likelihood", temper_likelihood, ReleaseGil());
  module.def("update_subject", update_subject, ReleaseGil());
  module.def("update_subject_original", update_subject_original, ReleaseGil());
  module.def("compute_joint_covariance", compute_joint_covariance, ReleaseGil());
  module.def("compute_conditional_covariance", compute_conditional_covariance, ReleaseGil());
  module.def("update_group", update_group, ReleaseGil());
  module.def("update_group_original", update_group_original, ReleaseGil());
  module.def("match_source_order", match_source_order, ReleaseGil());
}

void bind_initialization(py::module_& module) {
  py::class_<CandidateLattices>(module, "CandidateLattices")
      .def(py::init<const Vector&, const Vector&, const Matrix&, Index>())
      .def("score", &CandidateLattices::score, ReleaseGil())
      .def("select", &CandidateLattices::select, ReleaseGil());
  module.def("score_candidates", score_candidates, ReleaseGil());
  module.def("compute_removal_loss", compute_removal_loss, ReleaseGil());
  module.def("compute_split_moments", compute_split_moments, ReleaseGil());
  module.def("propose_splits", propose_splits, ReleaseGil());
  module.def("select_additions", select_additions);
  module.def("select_removals", select_removals);
}

}  // namespace

void bind_tlsa_decoding(py::module_& module);

void bind_tlsa(py::module_ module) {
  module.attr("max_axes") = kMaxAxes;
  bind_subject_data(module);
  bind_updates(module);
  bind_initialization(module);
  bind_tlsa_decoding(module);
}

}  // namespace topobayes::bindings

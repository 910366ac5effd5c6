#include "bindings.hpp"
#include "tlsa/decoding/volume_decoder.hpp"

namespace topobayes::bindings {
namespace {

using namespace tlsa;

std::span<double> view_mutable(Array<double>& array) { return {array.mutable_data(), view(array).size()}; }

Array<double> decode_discrete(const SummaryLikelihood& likelihood, const Array<double>& candidates,
                              const Array<double>& log_prior) {
  Array<double> result({likelihood.image_count(), Index{log_prior.size()}});
  require(compute_log_posteriors(likelihood, view(candidates), view(log_prior), view_mutable(result)),
          "the log-likelihood is not finite; rescale candidates or the images");
  return result;
}

}  // namespace

// These calls are short and hold the GIL, which also keeps two threads from sharing a running baseline.
void bind_tlsa_decoding(py::module_& module) {
  module.def("decode_discrete", [](const Array<double>& summaries, const Array<double>& precision,
                                   const Array<double>& candidates, const Array<double>& log_prior) {
    return decode_discrete({summaries.shape(1), view(summaries), view(precision)}, candidates, log_prior);
  });
  module.def("decode_continuous", [](const Array<double>& summaries, const Array<double>& precision,
                                     const Array<double>& prior_mean, const Array<double>& modes,
                                     const Array<double>& mode_gains) {
    const Index N = summaries.shape(0), C = summaries.shape(1);
    Array<double> means({N, C}), scratch({N, C}), covariance({C, C});
    compute_posterior_covariance(view(modes), view(mode_gains), 1, view_mutable(covariance));
    compute_posterior_means({C, view(summaries), view(precision)}, view(prior_mean), view(covariance),
                            view_mutable(scratch), view_mutable(means));
    return std::pair(means, covariance);
  });

  using VolumeDecoder = StreamingVolumeDecoder;
  py::class_<VolumeDecoder>(module, "StreamingVolumeDecoder")
      .def(py::init([](const py::dict& arrays) {
        return VolumeDecoder(to_archive(std::string(VolumeDecoder::kArchiveKind), arrays), 0);
      }))
      .def("reset", &VolumeDecoder::reset)
      .def("push", [](VolumeDecoder& self, const Array<double>& volume,
                      int order) { self.push(view(volume), static_cast<VolumeDecoder::Order>(order)); })
      .def("compute_mean",
           [](VolumeDecoder& self) {
             Array<double> mean(self.covariate_count());
             self.compute_mean(view_mutable(mean));
             return mean;
           })
      .def("get_covariance",
           [](const VolumeDecoder& self) {
             return Array<double>({self.covariate_count(), self.covariate_count()}, self.covariance().data());
           })
      .def("compute_log_posterior",
           [](const VolumeDecoder& self, const Array<double>& candidates, const Array<double>& log_prior) {
             return decode_discrete(self.get_likelihood(), candidates, log_prior).reshape({-1});
           });
}

}  // namespace topobayes::bindings

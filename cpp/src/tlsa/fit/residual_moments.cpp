#include "tlsa/fit/residual_moments.hpp"

namespace topobayes::tlsa {
namespace {

constexpr Index kMaxProbedRows = 40, kMinProbeCount = 96;
constexpr double kMinOrthogonalFraction = 1e-3;  // of a derivative's energy, outside the sources' span

struct ProbeProducts {
  Matrix with_residual;    ///< J · residualᵀ (M, rows)
  Matrix gram;             ///< J Jᵀ (M, M)
  Matrix orthogonal_gram;  ///< J (I − Fᵀ G⁻¹ F) Jᵀ (M, M), where G = F Fᵀ + ridge · I
};

/// Calls visit(p, products) for each row of `probes` (P, M), on the first `rows` of the residual.
template <class Visit>
void for_each_probe(const SubjectData& subject, const Projection& projection, const Matrix& probes,
                    Index rows, const Visit& visit) {
  const Index K = projection.parameters.rows(), M = probes.cols();
  const auto images = subject.basis().make_images(probes);
  const auto fitted = subject.compute_tile_images(projection.parameters);
  const Matrix activity = projection.activity.leftCols(rows).transpose();
  const auto add_dot_products = matrix_kernels().add_dot_products;
  parallel_for(probes.rows(), [&](Index p, int) {
    const Buffer probe_values((1 + M) * kTileSize);
    const RowsView derivatives{probe_values.data() + kTileSize, kTileSize};
    Matrix with_residual = Matrix::Zero(M, rows), gram = Matrix::Zero(M, M),
           with_sources = Matrix::Zero(M, K);
    for (Index t = 0; t < subject.geometry().tile_count(); ++t) {
      if (!images->overlaps_tile(p, t)) continue;
      images->evaluate(p, t, probe_values.data(), probe_values.data() + kTileSize);
      const auto& [sources, values] = fitted[t];
      add_dot_products(M, rows, kTileSize, 1, derivatives, {subject.tile_data(t), kTileSize},
                       {with_residual.data(), rows}, false);
      add_dot_products(M, M, kTileSize, 1, derivatives, derivatives, {gram.data(), M}, false);
      add_dot_products(M, std::ssize(sources), kTileSize, 1, derivatives, {values.data(), kTileSize},
                       {with_sources.data(), K, nullptr, sources.data()}, false);
    }
    with_residual -= multiply_transposed(with_sources, activity);
    with_sources = projection.factor.whiten(std::move(with_sources));
    visit(p, ProbeProducts{std::move(with_residual), gram,
                           gram - multiply_transposed(with_sources, with_sources)});
  });
}

/// Gaussians of the sources' widths, spread evenly over the features.
Matrix make_uniform_probes(const TiledGeometry& geometry, const Matrix& sources) {
  const Index count = sources.rows() * ceil_div(kMinProbeCount, sources.rows());
  Matrix probes = sources.replicate(count / sources.rows(), 1);
  for (Index p = 0; p < count; ++p)
    probes.row(p).head(geometry.axis_count()) =
        geometry.coords().row(geometry.order()[(2 * p + 1) * geometry.feature_count() / (2 * count)]);
  return probes;
}

}  // namespace

double compute_noise_inflation(const SubjectData& subject, const Projection& projection, double precision) {
  // Fitting a source biases the residual along its own activity, so that combination of rows is excluded. A
  // single row leaves no other, so then the probes are distributed over the features.
  const Index R = std::min(subject.row_count(), kMaxProbedRows);
  if (R == 1 && subject.basis().function) return 1;
  const Matrix probes =
      R > 1 ? projection.parameters : make_uniform_probes(subject.geometry(), projection.parameters);
  Matrix ratios = Matrix::Zero(probes.rows(), probes.cols());
  for_each_probe(subject, projection, probes, R, [&](Index p, const ProbeProducts& products) {
    Eigen::VectorXd squares = products.with_residual.rowwise().squaredNorm();
    if (R > 1)
      squares = (squares -
                 multiply_transposed(products.with_residual, projection.activity.row(p).head(R).normalized())
                     .cwiseAbs2()) /
                (R - 1);
    for (Index m = 0; m < probes.cols(); ++m)
      if (products.orthogonal_gram(m, m) > kMinOrthogonalFraction * products.gram(m, m))
        ratios(p, m) = squares[m] / products.orthogonal_gram(m, m);
  });
  return precision * ratios.sum() / std::max<Index>((ratios.array() > 0).count(), 1);
}

Matrix compute_split_moments(const SubjectData& subject, const SubjectState& state) {
  const auto shared_projection = subject.project(state.parameters, state.ridge);
  const Projection& projection = *shared_projection;
  const double half_precision = state.noise_precision * state.tempering() / 2;
  const Index M = projection.parameters.cols();
  Matrix moments(projection.parameters.rows(), 3 * M * M);
  for_each_probe(subject, projection, projection.parameters, subject.row_count(),
                 [&](Index k, const ProbeProducts& products) {
                   Matrix::Map(&moments(k, 0), 3 * M, M)
                       << half_precision *
                              multiply_transposed(products.with_residual, products.with_residual),
                       products.orthogonal_gram + kMinOrthogonalFraction * products.gram,
                       products.gram / (projection.self_products(k, 0) + projection.ridge);
                 });
  return moments;
}

}  // namespace topobayes::tlsa

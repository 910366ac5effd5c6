"""The `TLSA` estimator."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._utils.archive import load_archive, parse_archive, save_archive, serialize_archive
from .._utils.estimator import Estimator
from .._utils.progress import show_progress
from .._utils.threads import limit_blas_threads
from .._utils.types import Floats, PathLike
from .._utils.validation import check_positive
from .._utils.warnings import emit_warning
from ..exceptions import Argument, ConvergenceWarning, InputError
from .basis import Basis, BasisFunction
from .data import Subject, as_subjects
from .execution.checkpoint import Checkpoint
from .execution.local import LocalExecutor
from .fit import loop
from .fit.executor import SubjectExecutor
from .fit.initialization import initialize_fit
from .fit.settings import FitSettings
from .fit.state import FitConfig, FitState
from .results import GroupFit, SubjectFit
from .serialization import ARCHIVE_KIND, FittedModel, decode_model, encode_model
from .stats.contrasts import Contrast, evaluate_contrast
from .stats.networks import (
    Network,
    NetworkKind,
    compute_window_correlations,
    estimate_network,
    iter_subject_images,
    transform_to_group,
)


class TLSA(Estimator):
    """Topographic latent source analysis: images as weighted sums of a few smooth sources.

    Each subject's images are ``design @ weights @ basis + noise``, and subjects' sources vary around the
    group's. The sources' centres and widths are learned. The defaults are scaled from the data, so they need
    no tuning and do not depend on units.

    Parameters
    ----------
    n_sources : int
        K, the number of sources.
    basis : {"spatial", "spatiotemporal"} or callable, optional
        Gaussians in space, or in space and time (the last coordinate). By default, spatiotemporal for EEG
        and MEG trials and spatial otherwise. A function ``f(parameters, coords)`` returns one image (V,)
        and its derivatives (M, V), and needs `start` or finite `bounds`.
    updates : {"ascent", "original"}
        "ascent" never lowers the objective and stops at convergence. "original" is the published loop, run
        for exactly `max_iterations`.
    max_iterations : int, optional
        500, or 50 for the original loop.
    tolerance : float
        The fit has converged when an iteration's gain, relative to the sources' total gain, is below this.
    start : (K, M) array, optional
        The initial parameters. A Gaussian's are its centre, then its log widths; (K, D) centres suffice.
    bounds : (lower, upper), optional
        Two (M,) arrays. By default a Gaussian's centre stays in the imaged region.
    prior_mean : (M,) array, optional
        ω̄, the prior mean of the group's sources.
    prior_precision : (M,) or (M, M) array, optional
        Λ0, their prior precision.
    beta : float, optional
        The shape and scale of the coupling's Gamma prior. 0 makes the subjects independent.
    nu, rho : float, optional
        The shape and scale of the noise precision's Gamma prior.

    Attributes
    ----------
    subjects_ : list of SubjectFit
        The results of each subject.
    group_ : GroupFit
        The group's sources. With one subject, that subject's.
    objective_ : (iterations,) array
        The objective after each iteration, in nats. Higher is better.
    converged_ : bool
        Whether the last iteration met `tolerance`.

    Examples
    --------
    >>> study = tb.tlsa.simulate_study(n_sources=8)
    >>> tb.TLSA(8).fit(study.images, study.coords, study.design).group_.centers.shape
    (8, 3)
    """

    __module__ = "topobayes"  # the path that a pickle stores

    _fitted: FittedModel | None = None

    def __init__(
        self,
        n_sources: int,
        basis: Literal["spatial", "spatiotemporal"] | BasisFunction | None = None,
        *,
        updates: Literal["ascent", "original"] = "ascent",
        max_iterations: int | None = None,
        tolerance: float = 1e-6,
        start: ArrayLike | None = None,
        bounds: ArrayLike | None = None,
        prior_mean: ArrayLike | None = None,
        prior_precision: ArrayLike | None = None,
        beta: float | None = None,
        nu: float = 1.0,
        rho: float | None = None,
    ) -> None:
        self.n_sources, self.basis, self.updates = n_sources, basis, updates
        self.max_iterations, self.tolerance = max_iterations, tolerance
        self.start, self.bounds = start, bounds
        self.prior_mean, self.prior_precision = prior_mean, prior_precision
        self.beta, self.nu, self.rho = beta, nu, rho
        FitSettings.from_estimator(self)  # validates the arguments

    def fit(
        self,
        images: Any,
        coords: Any = None,
        design: Any = None,
        *,
        mask: Any = None,
        runs: Any = None,
        client: Any = None,
        checkpoint: PathLike | None = None,
        memory_gb: float | None = None,
    ) -> "TLSA":
        """Fit the sources.

        Parameters
        ----------
        images : (N, V) array, path, image, Scans, Maps, Trials or Epochs
            A list is always a list of subjects. Each other argument is then a list too, or is shared.
        coords : (V, D) array
            The coordinates of each feature. Omit it if the images have their own.
        design : (N, C) array, table or N labels, optional
            Without one, each image has its own weights: topographic factor analysis.
        mask : path, image, "mni" or "all", optional
            The voxels to use, for image files.
        runs : (N,) array, optional
            The run of each image.
        client : distributed.Client, optional
            Fit on this Dask cluster, whose workers read and keep the subjects. The result is the same.
        checkpoint : path, optional
            Save the fit's state in this file, and resume from it if it exists.
        memory_gb : float, optional
            The memory for subjects in GB, in this process or in each worker. Further subjects are streamed
            from disk. By default, half of the available memory.

        Returns
        -------
        TLSA
            This estimator.

        Raises
        ------
        InputError
            If an argument is invalid, or `checkpoint` belongs to other data or settings.
        """
        settings, subjects = FitSettings.from_estimator(self), as_subjects(images, coords, design, mask, runs)
        default_basis = "spatiotemporal" if subjects[0].kind == "trials" else "spatial"
        basis = Basis(default_basis if self.basis is None else self.basis, exact=settings.original)
        limit = None if memory_gb is None else 1e9 * check_positive("memory_gb", memory_gb, allow_zero=True)
        options = {
            name: value if name in ("basis", "updates") else getattr(settings, name)
            for name, value in self.get_params().items()
        }
        checkpoint_file = None if checkpoint is None else Checkpoint(checkpoint, options, basis, subjects)
        with limit_blas_threads, closing(_create_executor(subjects, basis, limit, client)) as executor:
            config, state = _run_iterations(executor, settings, basis, checkpoint_file)
            subject_fits, group_fit = loop.collect_results(executor, config, state, basis)
        if self.max_iterations is None:
            options["max_iterations"] = None
        self._fitted = FittedModel(
            options, subject_fits, group_fit, np.array(state.objective), state.converged
        )
        if not (state.converged or config.original):
            iteration_limit = Argument("max_iterations", settings.max_iterations)
            emit_warning(ConvergenceWarning("TLSA had not converged at ", iteration_limit, "; increase it"))
        return self

    @property
    def subjects_(self) -> list[SubjectFit]:
        """The results of each subject."""
        return self._require_fitted(self._fitted).subjects

    @property
    def group_(self) -> GroupFit:
        """The group's sources."""
        return self._require_fitted(self._fitted).group

    @property
    def objective_(self) -> Floats:
        """The objective after each iteration, in nats."""
        return self._require_fitted(self._fitted).objective

    @property
    def converged_(self) -> bool:
        """Whether the last iteration met `tolerance`."""
        return self._require_fitted(self._fitted).converged

    def contrast(
        self,
        contrast: Any = None,
        *,
        subject: int | None = None,
        covariates: Any = None,
        against: str | None = None,
        adjust_for: str | Sequence[str] = (),
        overlap: Literal["remove", "keep"] = "remove",
        alpha: float = 0.05,
        n_permutations: int = 5000,
        seed: int = 0,
    ) -> Contrast:
        """Test a contrast of the weights in each source, with family-wise error control.

        The test is across subjects if there are several. Within one, it is across runs, or across maps or
        trials that have no runs.

        Parameters
        ----------
        contrast : str, dict or (C,) array, optional
            An expression such as ``"face - (house + chair) / 2"``, or weights for the design's columns.
            With no design, or one column, omit it to test the mean.
        subject : int, optional
            The index of one subject to test within.
        covariates : path, DataFrame, dict or array, optional
            A row for each subject, run or image.
        against : str, optional
            The column of `covariates` whose slope is tested, if there are several. Two labels, such as
            "control" and "patient", count as 0 and 1 in alphabetical order.
        adjust_for : str or list of str
            Columns of `covariates` to hold fixed.
        overlap : {"remove", "keep"}
            "remove" tests each source's own weight. "keep" tests the whole effect under each source,
            including its neighbours': less specific, and far more sensitive where sources overlap.
        alpha : float
            The family-wise error rate.
        n_permutations, seed : int
            The number of permutations in the null distribution, and their random seed.

        Returns
        -------
        Contrast
            The effect, t statistic and corrected p-value of each source.
        """
        return evaluate_contrast(
            self.subjects_,
            self.group_,
            contrast,
            subject=subject,
            covariates=covariates,
            against=against,
            adjust_for=adjust_for,
            overlap=overlap,
            alpha=alpha,
            n_permutations=n_permutations,
            seed=seed,
        )

    def transform(self, images: Any) -> list[Floats]:
        """Return each subject's activity (N, K) in the group's sources, which is comparable across subjects.

        `images` is a list with each fitted subject's images. The sources are orthogonalized symmetrically.
        """
        return transform_to_group(self.subjects_, self.group_, images)

    def connectivity(
        self,
        images: Any,
        kind: NetworkKind = "correlation",
        *,
        alpha: float = 0.05,
        n_permutations: int = 5000,
        seed: int = 0,
    ) -> Network:
        """Estimate the network of the group's sources, and test its edges across subjects.

        Parameters
        ----------
        images : list
            The images of each fitted subject, in any form that `fit` reads.
        kind : {"correlation", "partial", "isfc"}
            "partial" holds the other sources fixed. "isfc" correlates each subject with the mean of the
            others, and needs images that are aligned in time.
        alpha, n_permutations, seed
            As in `contrast`.

        Returns
        -------
        Network
            Each subject's matrix, their mean, and p-values corrected over edges.
        """
        series = self.transform(images) if kind == "isfc" else self._extract_series(images)
        return estimate_network(series, kind, alpha, n_permutations, seed)

    def sliding_connectivity(self, images: Any, window: int) -> list[Floats]:
        """Return each subject's correlations (N − window + 1, K, K) in `window` consecutive `images`."""
        return [compute_window_correlations(series, window) for series in self._extract_series(images)]

    def _extract_series(self, images: Any) -> list[Floats]:
        subjects = zip(self.subjects_, iter_subject_images(self.subjects_, images))
        return [self.group_.extract_series(rows, fit.layout.coords) for fit, rows in subjects]

    def save(self, path: PathLike) -> None:
        """Write the fit and the arguments that produced it to `path`, atomically.

        The file holds no code, so a custom basis function is not written.
        """
        save_archive(path, ARCHIVE_KIND, *encode_model(self._require_fitted(self._fitted)))

    @classmethod
    def load(cls, path: PathLike, basis: BasisFunction | None = None) -> "TLSA":
        """Read a fit that `save` wrote.

        Parameters
        ----------
        path : path
            The file.
        basis : callable, optional
            The custom basis function, if the fit had one.

        Returns
        -------
        TLSA
            The fitted estimator.
        """
        arrays, metadata = load_archive(path, ARCHIVE_KIND)
        try:
            if metadata["basis"] is None and not callable(basis):
                message = f"{path} was fitted with a basis function; pass the same function as "
                raise InputError(message, Argument("basis"))
            if metadata["basis"] is not None and basis is not None:
                raise InputError(
                    f"{path} was fitted with the {metadata['basis']} basis; omit ", Argument("basis")
                )
            fitted = decode_model(arrays, metadata, basis)
            model = cls(**fitted.options)
        except (KeyError, TypeError) as error:
            raise InputError(f"cannot load {path}: the TLSA fit is incomplete ({error})") from None
        model._fitted = fitted
        return model

    def __copy__(self) -> "TLSA":
        duplicate = object.__new__(type(self))  # the default would encode and decode the fit
        duplicate.__dict__.update(self.__dict__)
        return duplicate

    def __getstate__(self) -> dict[str, Any]:
        # The fit is stored as archive bytes, so that the pickle names no internal class.
        attributes = dict(self.__dict__)
        if (fitted := attributes.pop("_fitted", None)) is None:
            return {"attributes": attributes}
        basis = fitted.options["basis"]
        archive = serialize_archive(ARCHIVE_KIND, *encode_model(fitted))
        return {"attributes": attributes, "archive": archive, "basis": basis if callable(basis) else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state["attributes"])
        if "archive" in state:
            self._fitted = decode_model(*parse_archive(state["archive"], ARCHIVE_KIND), state["basis"])


def _create_executor(subjects: list[Subject], basis: Basis, memory_limit: float | None, client: Any) -> Any:
    if client is None:
        return LocalExecutor(subjects, basis, memory_limit)
    from .execution.cluster import DaskExecutor  # imports Dask

    return DaskExecutor(subjects, basis, memory_limit, client)


def _run_iterations(
    executor: SubjectExecutor, settings: FitSettings, basis: Basis, checkpoint: Checkpoint | None
) -> tuple[FitConfig, FitState]:
    """Initialize or resume the fit, and iterate until it converges or reaches `max_iterations`."""
    config, state = (checkpoint and checkpoint.resume_fit(executor)) or initialize_fit(
        executor, settings, basis
    )
    for _ in show_progress(range(len(state.objective), settings.max_iterations), "Fitting sources"):
        if state.converged and not config.original:
            break
        if checkpoint:
            checkpoint.save_state(executor, config, state)
        state = loop.run_iteration(executor, config, state, settings.tolerance)
    if checkpoint:
        checkpoint.save_state(executor, config, state, force=True)
    return config, state

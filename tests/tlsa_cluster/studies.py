"""Small studies in files, clusters on the loopback address, and the comparison of two fits."""

from contextlib import contextmanager

import nibabel
import numpy as np

import topobayes as tb

SHAPE = (14, 12, 10)


def simulate_small_study(subject_count, covariate_count=3, shape=SHAPE):
    return tb.tlsa.simulate_study(4, subject_count, shape, 40, covariate_count, noise=0.5)


def write_study(directory, subject_count, covariate_count=None):
    """Write NIfTI files with two runs for each subject, and return the arguments of `fit`."""
    study, files = simulate_small_study(subject_count, covariate_count), []
    voxels = tuple(study.coords.astype(int).T)
    for s, images in enumerate(study.images):
        volumes = np.zeros((*SHAPE, len(images)), np.float32)
        volumes[voxels] = 100 + images.T
        files.append(directory / f"sub-{s}_bold.nii.gz")
        nibabel.Nifti1Image(volumes, np.diag([3.0, 3, 3, 1])).to_filename(files[-1])
    return {"images": files, "design": study.design, "mask": "all", "runs": np.arange(40) // 20}


@contextmanager
def start_cluster(worker_count, threads=1, **worker_options):
    import dask
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50, **worker_options}
    # Without a dashboard the scheduler still serves its health routes, by default on a fixed port.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        # By default a worker that is down 15 s after an earlier death is closed permanently.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=worker_count, threads_per_worker=threads, processes=True, **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def assert_same_fit(actual, expected):
    def assert_close(a, b):
        np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-8)

    assert_close(actual.objective_, expected.objective_)
    assert actual.converged_ == expected.converged_
    assert_close(actual.group_.parameters, expected.group_.parameters)
    assert_close(actual.group_.parameter_cov, expected.group_.parameter_cov)
    for a, b in zip(actual.subjects_, expected.subjects_, strict=True):
        for name in ("parameters", "parameter_cov", "weights", "noise_precision", "explained"):
            assert_close(getattr(a, name), getattr(b, name))
        assert_close(a.layout.coords, b.layout.coords)
        if b.layout.columns:
            assert_close(a.run_effects.images, b.run_effects.images)
            assert_close(a.get_likelihood().filters, b.get_likelihood().filters)

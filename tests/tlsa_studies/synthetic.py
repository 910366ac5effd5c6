"""Small simulated images."""

import nibabel
import numpy as np

AFFINE = np.diag([2.0, 2.0, 2.0, 1.0])
SHAPE = (5, 4, 3)


def make_image(values, affine=AFFINE, tr=2.0):
    result = nibabel.Nifti1Image(values, affine)
    if values.ndim == 4:
        result.header.set_zooms((*result.header.get_zooms()[:3], tr))
    result.header.set_xyzt_units("mm", "sec")
    return result


def save_image(path, values, affine=AFFINE):
    make_image(values, affine).to_filename(path)
    return path


def make_full_mask(shape=SHAPE, affine=AFFINE):
    return make_image(np.ones(shape, np.uint8), affine)


def simulate_bold(rng, n_volumes=20, shape=SHAPE):
    return 1000 + rng.normal(size=(*shape, n_volumes))


def make_gaussian(shape, affine, center, width):
    millimetres = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    return np.exp(-((millimetres - center) ** 2).sum(-1) / (2 * width**2))


def read_subject(subject):
    """Return all of a subject's images and design rows."""
    runs = list(subject.iter_runs())
    design = np.concatenate([run.design for run in runs]) if subject.columns else None
    return np.concatenate([run.images for run in runs]), design

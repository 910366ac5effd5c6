"""Converting a study's files and arrays to subjects that yield one cleaned run at a time."""

from .arguments import as_subjects, read_images
from .contrast_vector import compute_subject_effect
from .layout import Layout
from .runs import ImageBatch, RunEffects
from .scans import Maps, Scans
from .subject import Subject
from .trials import Trials

__all__ = ["ImageBatch", "Layout", "Maps", "RunEffects", "Scans", "Subject", "Trials"]
__all__ += ["as_subjects", "compute_subject_effect", "read_images"]

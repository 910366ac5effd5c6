"""The files and metadata that apply to an image under the BIDS inheritance principle."""

import json
from pathlib import Path
from typing import Any

from ..exceptions import InputError

DESCRIPTION_FILE = "dataset_description.json"
_MAX_DEPTH = 4  # func, session, subject and data set


def find_dataset_root(path: Path) -> Path | None:
    """Return the nearest directory above `path` with a data set description, or above its subject."""
    directories = path.absolute().parents[:_MAX_DEPTH]
    roots = [
        directory
        for directory, child in zip(directories, (path, *directories))
        if (directory / DESCRIPTION_FILE).is_file() or (child is not path and child.name.startswith("sub-"))
    ]
    return roots[0] if roots else None


def normalize_label(label: str) -> str:
    """Return a label without the leading zeros of a number."""
    return str(int(label)) if label.isdecimal() else label


def parse_filename(path: Path) -> tuple[dict[str, str], str]:
    """Return the entities and the suffix of a file name. nilearn's parser truncates labels at a hyphen."""
    *pairs, suffix = path.name.partition(".")[0].split("_")
    labels = dict(pair.partition("-")[::2] for pair in pairs)
    return {key: normalize_label(label) for key, label in labels.items()}, suffix


def find_inherited_files(image: Path, suffix: str, extension: str, **overrides: str) -> list[Path]:
    """Return the files whose entities are a subset of the image's, from the most general to the nearest."""
    image = image.absolute()
    root, entities = find_dataset_root(image) or image.parent, parse_filename(image)[0] | overrides
    files = []
    for directory in reversed(image.parents[: image.parents.index(root) + 1]):
        candidates = {file: parse_filename(file) for file in sorted(directory.glob(f"*{extension}"))}
        matches = [
            f for f, (own, tag) in candidates.items() if tag == suffix and own.items() <= entities.items()
        ]
        files += sorted(matches, key=lambda file: len(candidates[file][0]))
    return files


def read_metadata(image: Path) -> dict[str, Any]:
    """Return the merged sidecars of an image. A name with no BIDS subject inherits nothing."""
    files = [image.with_name(image.name.removesuffix(".gz")).with_suffix(".json")]
    if image.name.startswith("sub-"):
        files = [*find_inherited_files(image, parse_filename(image)[1], ".json"), *files]
    metadata: dict[str, Any] = {}
    for file in filter(Path.is_file, files):
        try:
            metadata |= json.loads(file.read_bytes())
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot read the sidecar {file} as a JSON object: {error}") from None
    return metadata

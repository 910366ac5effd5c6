import os
import struct
import zlib

import numpy as np
import pytest

from topobayes._utils import archive as _archive

ARRAYS = {
    "scalar": np.array(2.5),
    "matrix": np.asfortranarray(np.arange(6).reshape(2, 3)),
    "empty": np.zeros((0, 4), np.float32),
    "bytes": np.arange(5, dtype=np.uint8),
}


@pytest.fixture
def path(tmp_path):
    _archive.save_archive(tmp_path / "mödel.tbd", "thing", ARRAYS, {"names": ["α", 3]})
    return tmp_path / "mödel.tbd"


def test_round_trip(path):
    arrays, metadata = _archive.load_archive(path, "thing")
    assert metadata == {"names": ["α", 3]}
    assert arrays.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)


def test_header_is_as_documented(path):
    content = path.read_bytes()
    header = struct.unpack("<8sIIq", content[:24])
    assert header == (b"TOPOBAYS", 2, zlib.crc32(content[24:]), len(content) - 24)


def test_every_truncation_and_changed_byte_is_refused(path):
    content = path.read_bytes()
    for i in range(len(content)):
        path.write_bytes(content[:i])
        with pytest.raises(ValueError, match=r"truncated|empty"):
            _archive.load_archive(path, "thing")
        path.write_bytes(content[:i] + bytes([content[i] ^ 1]) + content[i + 1 :])
        with pytest.raises(ValueError, match=r"damaged|truncated|newer|not saved by topobayes"):
            _archive.load_archive(path, "thing")


def test_newer_version_other_kind_and_missing_file(path):
    with pytest.raises(ValueError, match="holds a thing, not a TLSA fit"):
        _archive.load_archive(path, "TLSA fit")
    path.write_bytes(b"TOPOBAYS" + struct.pack("<I", 3) + path.read_bytes()[12:])
    with pytest.raises(ValueError, match="version 3, newer"):
        _archive.load_archive(path, "thing")
    with pytest.raises(FileNotFoundError):
        _archive.load_archive(path.with_name("absent"), "thing")


def test_a_full_disk_leaves_the_earlier_file(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*mödel"):
        _archive.save_archive(path, "thing", {}, {})
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]

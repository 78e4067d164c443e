"""Headers, grids and single volumes of NIfTI images."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from mathsnlp_bids.errors import DataError, MissingInputError
from mathsnlp_bids.files import atomic_path

MAX_GRID_VOXELS = 512**3
_SAME_PLACE_MM = 1e-2


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, ...]
    affine: np.ndarray

    @classmethod
    def of(cls, image: Any) -> "Grid":
        return cls((*image.shape, 1, 1)[:3], np.asarray(image.affine, dtype=float))

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and np.allclose(
            self.affine, other.affine, rtol=0, atol=_SAME_PLACE_MM
        )

    def millimetres(self, indices: np.ndarray) -> np.ndarray:
        return indices @ self.affine[:3, :3].T + self.affine[:3, 3]

    @property
    def voxel_size(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def __str__(self) -> str:
        size = "×".join(f"{side:.3g}" for side in self.voxel_size)
        origin = ", ".join(f"{place:.5g}" for place in self.affine[:3, 3])
        return f"{'×'.join(map(str, self.shape))} voxels of {size} mm from ({origin})"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.exists():
        hint = " It is a dangling link: fetch it (datalad get)." if path.is_symlink() else ""
        raise MissingInputError(f"{path}: not found.{hint}")
    try:
        yield
    except (OSError, EOFError, ValueError, zlib.error, ImageFileError, HeaderDataError) as fault:
        raise DataError(
            f"{path}: not a readable NIfTI image ({fault}). Copy or make the file again."
        ) from None


def load_image(path: Path) -> Any:
    """An image whose header is read, and whose voxels are not."""
    with _reading(path):
        image: Any = nib.load(path)
    if np.prod(image.shape[:3], dtype=float) > MAX_GRID_VOXELS:
        raise DataError(f"{path}: its grid is larger than the limit of 512×512×512 voxels.")
    if not np.isfinite(image.affine).all() or not np.linalg.det(image.affine):
        raise DataError(f"{path}: its header places the voxels nowhere. Repair its affine.")
    return image


def read_volume(path: Path) -> np.ndarray:
    image = load_image(path)
    if np.prod(image.shape[3:]) > 1:
        raise DataError(f"{path}: it has {image.shape[3]} volumes, where one is needed.")
    with _reading(path):
        return np.asarray(image.dataobj, dtype=np.float32).reshape(Grid.of(image).shape)


def write_masked(
    path: Path, values: np.ndarray, mask: np.ndarray, grid: Grid, outside: float = 0
) -> None:
    """Write (voxels,) values as a volume, or (volumes, voxels) as a series, one at a time."""
    rows = np.atleast_2d(values)
    dtype = np.uint8 if values.dtype == bool else np.float32
    header: Any = nib.Nifti1Header()
    header.set_data_dtype(dtype)
    header.set_data_shape(grid.shape + values.shape[:-1])
    header.set_qform(grid.affine, code="aligned")
    header.set_sform(grid.affine, code="aligned")
    header.set_xyzt_units("mm")
    header.set_data_offset(352)
    volume = np.full(mask.size, outside, dtype=dtype)
    places = np.ravel_multi_index(np.nonzero(mask), mask.shape, order="F")
    with (
        atomic_path(path) as partial,
        partial.open("wb") as file,
        igzip.IGzipFile("", "wb", isal_zlib.ISAL_DEFAULT_COMPRESSION - 1, file, mtime=0) as stream,
    ):
        header.write_to(stream)
        for row in rows:
            volume[places] = row
            stream.write(volume.data)

"""Arrays as text. Grouping their bytes by significance lets zlib drop those that hardly vary."""

import base64
import zlib

import numpy as np


def pack(array: np.ndarray) -> str:
    planes = np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(-1, array.itemsize).T
    return base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode()


def unpack(dtype: str, shape: tuple[int, ...], text: bytes) -> np.ndarray:
    size = np.dtype(dtype).itemsize
    planes = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8).reshape(size, -1)
    return np.stack(list(planes), axis=1).view(dtype).reshape(shape)

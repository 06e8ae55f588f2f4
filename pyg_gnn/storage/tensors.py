"""The one format for caches, checkpoints and models: safetensors with a checksum."""

import json
import os
import re
import stat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from pyg_gnn.errors import InputError
from pyg_gnn.storage.atomic import atomic_write

Tensors = dict[str, Tensor]
Meta = dict[str, Any]


def save_tensors(path: str | Path, tensors: Tensors, meta: Meta) -> None:
    """Write tensors and a JSON-able description atomically. A full disk raises OSError."""
    tensors = _separate(tensors)
    description = json.dumps(meta)
    metadata = {"meta": description, "checksum": checksum(tensors, description)}
    with atomic_write(path) as partial:
        partial.touch()
        mode = stat.S_IMODE(partial.stat().st_mode)  # safetensors makes its files private
        try:
            save_file(tensors, partial, metadata)
        except SafetensorError as error:
            code = re.search(r"os error (\d+)", str(error))
            if code is None:
                raise
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from error
        partial.chmod(mode)


def load_tensors(path: str | Path, *, mapped: bool = True) -> tuple[Tensors, Meta]:
    """Map a file into memory (copy on write), or else copy it, and verify it.

    Copy a file that may be replaced: Windows cannot replace one while it is mapped.
    """
    if not Path(path).is_file():
        raise InputError(f"{path} is missing. Check the path, or restore the file from a copy.")
    remedy = "Restore it from a copy, or make it again."
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
            tensors = tensors if mapped else {name: t.clone() for name, t in tensors.items()}
    except SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}). {remedy}") from error
    if metadata.get("checksum") != checksum(tensors, metadata.get("meta", "")):
        raise InputError(f"{path} is damaged (its checksum does not match). {remedy}")
    return tensors, json.loads(metadata["meta"])


def pack_text(name: str, text: pa.Array) -> Tensors:
    """Strings without nulls as two tensors: `name.offsets` [n + 1] and `name.bytes`."""
    if text.null_count:
        raise ValueError(f"{name} holds {text.null_count} nulls, which cannot be packed")
    # Joining copies the strings, so that the offsets of a slice begin at zero too.
    _, offsets, data = pa.concat_arrays([text.cast(pa.large_string())]).buffers()
    ends = np.frombuffer(offsets, np.int64, len(text) + 1)
    letters = np.frombuffer(data, np.uint8, ends[-1])
    return {f"{name}.offsets": torch.from_numpy(ends), f"{name}.bytes": torch.from_numpy(letters)}


def unpack_text(name: str, tensors: Tensors) -> pa.LargeStringArray:
    """The strings that `pack_text` stored, sharing the tensors' memory."""
    offsets, data = (tensors[f"{name}.{part}"].cpu().numpy() for part in ("offsets", "bytes"))
    text = pa.LargeStringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data)
    )
    text.validate(full=True)  # Arrow trusts offsets, and a run folder may come from anyone.
    return text


def _separate(tensors: Tensors) -> Tensors:
    """Contiguous CPU tensors that share no storage, which safetensors demands."""
    separate, storages = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        separate[name] = tensor.clone() if storage in storages else tensor
        storages.add(storage)
    return separate


def checksum(tensors: Tensors, description: str = "") -> str:
    digest = xxhash.xxh3_128(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        flat = tensor.detach().cpu().contiguous().as_strided((tensor.numel(),), (1,))
        digest.update(flat.view(torch.uint8).numpy().data)
    return digest.hexdigest()

"""Files on disk: atomic writes, tensors with checksums, the cache and downloads."""

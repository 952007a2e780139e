"""Files on disk: artifacts, the cache, and writing that is whole or not at all."""

"""The release. A checkpoint is read only by the one that wrote it."""

__version__ = "0.2.0"

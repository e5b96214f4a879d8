class GanglionError(ValueError):
    """A file, a folder or a model is not what was asked for."""

"""The `kernel.yaml` model: expressions, problems, parameter spaces and launch plans."""

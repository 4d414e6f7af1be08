"""Where work runs: choosing devices, here and on Dask."""

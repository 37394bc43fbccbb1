"""All rows of a fit, in memory, in files or on Dask, behind one interface."""

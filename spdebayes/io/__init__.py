"""Spec files, users' tables and the HDF5 store."""

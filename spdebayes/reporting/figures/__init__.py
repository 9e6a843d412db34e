"""Matplotlib drawings of results. They compute nothing: `spdebayes.plots` and the report feed them."""

"""Each module times one workload beside its peers: `benchmarks/run [NAME...]`."""

"""What all else runs on: compiled kernels, networks, model files, threads, progress and safe writing."""

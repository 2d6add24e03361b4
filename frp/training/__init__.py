"""Training the detector. It needs torch."""

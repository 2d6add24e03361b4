"""Training batches of mosaics: images assembled from augmented tiles of labelled frames."""

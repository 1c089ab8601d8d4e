"""Face data sets: reading, checking and splitting them. Nothing here knows of Caffe or of a model."""

"""Caffe's file formats: prototxt, caffemodel, mean image and LMDB."""

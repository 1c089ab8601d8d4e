import subprocess

import cv2
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from rankingcnn.engines.caffe.install import install_caffe
from rankingcnn.errors import InputError, RunError
from rankingcnn.formats.databases import image_record, read_database, write_database
from rankingcnn.formats.prototxt import to_text
from rankingcnn.formats.schema import POOL
from rankingcnn.formats.weights import read_mean, read_weights, write_weights
from rankingcnn.nets import deploy_net
from rankingcnn.recipe import load_recipe
from support import pycaffe


def test_schema_agrees_with_caffes_own_descriptor(tmp_path):
    serialized = pycaffe("result = caffe.proto.caffe_pb2.DESCRIPTOR.serialized_pb.hex()", tmp_path)
    real = descriptor_pool.DescriptorPool()
    real.Add(descriptor_pb2.FileDescriptorProto.FromString(bytes.fromhex(serialized)))
    fields = [
        field for kind in POOL.FindFileByName("caffe.proto").message_types_by_name.values() for field in kind.fields
    ]
    assert len(fields) > 150
    for ours in fields:
        theirs = real.FindFieldByName(ours.full_name)
        assert ours.number == theirs.number, ours.full_name
        if ours.full_name in ("caffe.BlobProto.data", "caffe.BlobProto.double_data"):
            assert theirs.GetOptions().packed  # so bytes have the same wire format
            continue
        assert (ours.type, ours.default_value) == (theirs.type, theirs.default_value), ours.full_name
        if ours.message_type:
            assert ours.message_type.name == theirs.message_type.name
        for value in ours.enum_type.values if ours.enum_type else ():
            assert theirs.enum_type.values_by_name[value.name].number == value.number


def test_records_and_mean_equal_those_of_caffes_tools(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (5, 18, 20, 3), np.uint8)
    for index, image in enumerate(images):
        cv2.imwrite(f"{index}.png", image)
    (tmp_path / "list.txt").write_text("".join(f"{index}.png {index + 20}\n" for index in range(5)))
    tools = install_caffe() / "bin"
    subprocess.run([tools / "convert_imageset", "./", "list.txt", "theirs"], check=True)
    planes = images.transpose(0, 3, 1, 2)
    write_database(tmp_path / "ours", (image_record(image, 20 + index) for index, image in enumerate(planes)))
    subprocess.run([tools / "compute_image_mean", "ours", "mean"], check=True)
    stored, labels = zip(*read_database(tmp_path / "theirs"), strict=True)
    assert np.array_equal(stored, planes) and labels == (20, 21, 22, 23, 24)
    np.testing.assert_allclose(read_mean(tmp_path / "mean"), planes.mean(axis=0), rtol=1e-6)


def test_reading_wraps_and_a_cut_database_is_refused(tmp_path):
    write_database(tmp_path / "db", (image_record(np.zeros((3, 50, 50), np.uint8), label) for label in range(3)))
    assert [label for _, label in read_database(tmp_path / "db", start=5, count=5)] == [2, 0, 1, 2, 0]
    file = tmp_path / "db/data.mdb"
    file.write_bytes(file.read_bytes()[:-4096])
    with pytest.raises(RunError, match="truncated"):
        next(read_database(tmp_path / "db"))


def test_a_cut_caffemodel_is_refused(tmp_path):
    path = tmp_path / "weights"
    write_weights(path, {"a": [np.ones((4, 4), np.float32)]})
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        read_weights(path)


@pytest.mark.parametrize(("recipe", "kernel", "parameters"), [("released", 7, 11_411_970), ("paper", 5, 11_404_545)])
def test_the_nets_have_the_published_shapes(tmp_path, recipe, kernel, parameters):
    (tmp_path / "net").write_text(to_text(deploy_net(load_recipe(recipe).net, 227)))
    script = """net = caffe.Net('net', caffe.TEST)
result = [[net.blobs[name].data.shape[1:] for name in ('C1', 'S2', 'S4', 'S6')], net.params['C1'][0].data.shape[-1],
          sum(blob.count for blobs in net.params.values() for blob in blobs)]"""
    assert pycaffe(script, tmp_path) == [[[96, 56, 56], [96, 28, 28], [256, 14, 14], [384, 7, 7]], kernel, parameters]

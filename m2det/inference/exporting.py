"""From a network to an ONNX file or an OpenVINO folder that describes itself."""

import errno
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from m2det.inference.export_libraries import hushed, prepare
from m2det.inference.export_runtimes import INPUT, OPENVINO_FILE, OUTPUTS, PRECISION_KEY, PRODUCER, Format
from m2det.inference.int8 import quantize
from m2det.model.description import METADATA_KEY
from m2det.model.fast_path import fold_batch_norm
from m2det.model.weights import Model, assemble
from m2det.version import VERSION

if TYPE_CHECKING:
    import onnx

OPSET = 18  # the oldest that PyTorch's exporter writes without converting

Images = Sequence[NDArray[np.uint8]]
"""RGB images at the network's input size."""


def prepare_libraries(format: Format, int8: bool) -> None:
    """Refuse, with one pip command, unless all is installed that writing and checking such an export takes."""
    runtime = "onnxruntime" if format == "onnx" else "openvino"
    prepare("openvino" if int8 else format, "onnx", "onnxscript", runtime, *["nncf"] * int8)


def write_export(path: Path, model: Model, format: Format, calibration: Images = ()) -> None:
    """Write `model`, which is left as it is: in float32, or in int8 if there are images to calibrate on."""
    prepare_libraries(format, bool(calibration))
    metadata = {METADATA_KEY: model.description.to_json(), PRECISION_KEY: "int8" if calibration else "fp32"}
    with hushed():
        write = _write_onnx if format == "onnx" else _write_openvino
        write(path, _trace(model), metadata, calibration)


def _trace(model: Model) -> "onnx.ModelProto":
    # A new network has plain convolutions, whatever fast path the given one is on.
    network, description = assemble(model.description, model.network.state_dict())
    fold_batch_norm(network.requires_grad_(False))
    # Traced channels last, each of SFAM's poolings would be followed by a needless gather.
    network.backbone.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    side = description.network.input_size
    program = torch.onnx.export(
        network,
        (torch.zeros(1, side, side, 3, dtype=torch.uint8),),
        input_names=[INPUT],
        output_names=OUTPUTS,
        opset_version=OPSET,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    proto = program.model_proto
    graph = proto.graph
    # The exporter leaves stack traces, with this machine's paths in them.
    parts: list[Any] = [proto, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return proto


def _write_onnx(path: Path, proto: "onnx.ModelProto", metadata: dict[str, str], calibration: Images) -> None:
    import onnx

    if calibration:
        proto = quantize(proto, [(node.name, node.op_type) for node in proto.graph.node], calibration)
    proto.producer_name, proto.producer_version = PRODUCER, VERSION
    onnx.helper.set_model_props(proto, metadata)
    path.write_bytes(proto.SerializeToString())


def _write_openvino(path: Path, proto: "onnx.ModelProto", metadata: dict[str, str], calibration: Images) -> None:
    import openvino

    graph = openvino.convert_model(io.BytesIO(proto.SerializeToString()))
    if calibration:
        operations = [(node.get_friendly_name(), node.get_type_name()) for node in graph.get_ordered_ops()]
        graph = quantize(graph, operations, calibration)
    for key, value in metadata.items():
        graph.set_rt_info(value, key)
    path.mkdir()
    try:
        openvino.save_model(graph, path / OPENVINO_FILE, compress_to_fp16=False)
    except RuntimeError as error:
        raise OSError(errno.ENOSPC, "the model could not be written") from error

"""Opening an exported graph."""

import os
from pathlib import Path

import onnxruntime

from countlens.errors import ModelError, one_line

_ERRORS_ONLY = 3


def open_graph(path: Path, first_input: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    # As torch does; Ray sets it to each worker's share. 0 means all cores.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    # Planned buffers are kept for each picture size, so they would grow over a folder.
    options.enable_mem_pattern = False
    # Idle threads must not spin while another graph, or the next picture's decoder, needs them.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        # From bytes, so that the graph cannot name other files to read.
        session = onnxruntime.InferenceSession(
            path.read_bytes(),
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],  # slower than its two parts
        )
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise ModelError(
            f"{path}: the weights cannot be read ({one_line(error)}); copy the model again"
        ) from None
    if [node.name for node in session.get_inputs()[:1]] != [first_input]:
        raise ModelError(f"{path}: not a graph that countlens exported")
    return session

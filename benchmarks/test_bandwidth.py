"""Run times relative to memory bandwidth."""

import numpy as np
import pytest

import pds_fast
from benchmarks.datasets import LabeledData, make_binary
from benchmarks.recorder import Recorder, create_memory_read
from pds_fast.backends.base import RowData
from pds_fast.datasets.in_memory import create_dataset
from pds_fast.kernels.evaluation import EvaluationRequest, LossType
from pds_fast.matrices.dense import DenseMatrix
from pds_fast.parallel.cpu_count import get_thread_count

SECTION = "Memory bandwidth"


@pytest.fixture(scope="module")
def data() -> LabeledData:
    return make_binary("correlated", 1_000_000, 100)


@pytest.mark.parametrize(("million_rows", "n_columns", "max_reads"), [(1, 100, 1.25), (4, 16, 1.5)])
def test_fused_pass_reads(
    recorder: Recorder, million_rows: int, n_columns: int, max_reads: float
) -> None:
    X, y = make_binary("iid", million_rows * 1_000_000, n_columns)
    dataset = create_dataset(DenseMatrix(X), RowData(y == 1))
    w = np.linspace(-0.2, 0.2, n_columns + 1)
    request = EvaluationRequest(LossType.LOGISTIC, w, X[0], step=w)
    recorder.group = "One loss and gradient pass"
    job = f"One fused pass, {million_rows}M x {n_columns}"
    recorder.time_on_matrix(X, job, lambda: dataset.evaluate_loss(request))
    recorder.record_reads(max_reads)


def test_fit_reads(recorder: Recorder, data: LabeledData) -> None:
    recorder.time_on_matrix(data[0], "`fit`, 1M x 100", lambda: pds_fast.fit(*data))
    recorder.record_reads(7)


def test_predict_proba_reads(recorder: Recorder, data: LabeledData) -> None:
    X, model = data[0], pds_fast.fit(*data)
    recorder.time_on_matrix(X, "`predict_proba`, 1M x 100", lambda: model.predict_proba(X))
    recorder.record_reads(1.4)


def test_float32_speedup(recorder: Recorder, data: LabeledData) -> None:
    X, y = data[0].astype(np.float32), data[1]
    job = "`fit`, float32"
    recorder.time_call(job, lambda: pds_fast.fit(X, y), float64=lambda: pds_fast.fit(*data))
    speedup = recorder.reference_seconds["float64"] / recorder.seconds
    recorder.record_result(f"{speedup:.2f}x as fast as float64", "1.6x", speedup >= 1.6)


def test_fortran_order_slowdown(recorder: Recorder, data: LabeledData) -> None:
    X, y = np.asfortranarray(data[0]), data[1]
    job = "`fit`, Fortran order"
    recorder.time_call(job, lambda: pds_fast.fit(X, y), c_order=lambda: pds_fast.fit(*data))
    slowdown = recorder.seconds / recorder.reference_seconds["c_order"]
    recorder.record_result(f"{slowdown:.2f}x the C-order time", "at most 1.3x", slowdown <= 1.3)


def test_thread_scaling(recorder: Recorder, data: LabeledData) -> None:
    recorder.time_call(
        f"`fit`, {get_thread_count()} threads against one",
        lambda: pds_fast.fit(*data),
        serial_fit=lambda: pds_fast.fit(*data, n_threads=1),
        serial_read=create_memory_read(data[0], 1),
        read=create_memory_read(data[0]),
    )
    times = recorder.reference_seconds
    efficiency = (times["serial_fit"] / recorder.seconds) / (times["serial_read"] / times["read"])
    recorder.record_result(f"{efficiency:.0%} of a read's speedup", "90%", efficiency >= 0.9)

import numpy as np
from numpy.testing import assert_allclose
from support.ops import run_op

f32, i32 = np.float32, np.int32


def test_spectrogram_spreads_a_tone_over_three_bins():
    tone = f32(np.cos(2 * np.pi * np.arange(11) / 4))[:, None]
    found = run_op("AudioSpectrogram", tone, window_size=8, stride=2)
    assert_allclose(found, [[[0, 1, 2, 1, 0]] * 2], atol=1e-6)


def test_cepstrum_of_silence_has_only_its_floor():
    found = run_op("Mfcc", np.zeros((1, 1, 65), f32), i32(16000), dct_coefficient_count=2)
    assert_allclose(found, [[[np.sqrt(80) * np.log(1e-12), 0]]], 1e-6, 1e-6)


def test_ctc_loss_sums_over_paths():
    """Of the four paths of two steps, all but the two blanks spell the label."""
    logits = np.zeros((2, 1, 2), f32)
    loss, gradient = run_op("CTCLoss", logits, np.int64([[0, 0]]), i32([0]), i32([2]))
    assert_allclose(loss, [-np.log(3 / 4)], 1e-6)
    assert_allclose(gradient, [[[-1 / 6, 1 / 6]]] * 2, 1e-5)

import numpy as np
from oracle.cases import cases
from oracle.cases.drawing import f32, i32, normal


@cases("AudioSpectrogram")
def spectrograms(op, rng):
    for length, window, squared in [(50, 12, False), (40, 16, True), (5, 8, False)]:
        samples = normal(rng, (length, 2))
        yield dict(input=samples, window_size=window, stride=5, magnitude_squared=squared)


@cases("Mfcc")
def cepstra(op, rng):
    power = f32(rng.random((2, 3, 129)))
    yield dict(spectrogram=power, sample_rate=i32(16000))
    limits = dict(lower_frequency_limit=300.0, upper_frequency_limit=3000.0)
    yield dict(spectrogram=power, sample_rate=i32(8000), filterbank_channel_count=13, **limits)


@cases("CTCLoss")
def ctc_losses(op, rng):
    operands = dict(
        inputs=normal(rng, (5, 3, 4)),
        labels_indices=np.int64([[0, 0], [0, 1], [0, 2], [1, 0], [2, 0], [2, 1]]),
        labels_values=i32([1, 1, 2, 2, 2, 1]),
    )
    for lengths, options in [
        ([5, 3, 4], {}),
        ([5, 3, 4], dict(ctc_merge_repeated=False)),
        ([3, 1, 2], dict(preprocess_collapse_repeated=True)),
        ([3, 1, 2], {}),
        ([3, 0, 4], {}),
        ([2, 0, 4], dict(ignore_longer_outputs_than_inputs=True)),
    ]:
        yield dict(operands, sequence_length=i32(lengths), **options)


@cases("LSTMBlockCellGrad", "BlockLSTMGrad", "BlockLSTMGradV2")
def lstm_gradients(op, rng):
    steps = (3,) if op.startswith("Block") else ()
    saved = ["i", "cs", "f", "o", "ci", "co", "cs_grad", "h_grad", *["h"] * len(steps)]
    shapes = dict(x=(*steps, 2, 3), cs_prev=(2, 4), h_prev=(2, 4), w=(7, 16), b=16)
    shapes |= dict(wci=4, wcf=4, wco=4) | dict.fromkeys(saved, (*steps, 2, 4))
    for peeks, length in [(False, 3), (True, 2)]:
        operands = {name: normal(rng, shape) / 2 for name, shape in shapes.items()}
        yield dict(
            operands, use_peephole=peeks, **{"seq_len_max": np.int64(length)} if steps else {}
        )


@cases("GRUBlockCellGrad")
def gru_gradients(op, rng):
    shapes = dict(x=(2, 3), w_ru=(7, 8), w_c=(7, 4), b_ru=8, b_c=4)
    shapes |= dict.fromkeys(("h_prev", "r", "u", "c", "d_h"), (2, 4))
    yield {name: normal(rng, shape) for name, shape in shapes.items()}


@cases("InplaceAdd", "InplaceSub", "InplaceUpdate")
def cache_writes(op, rng):
    for rows in ([2, 0], [-1, 4], [1]):
        # TensorFlow would write to a fed array.
        yield dict(x=normal(rng, (3, 2)).tolist(), i=i32(rows), v=normal(rng, (2, 2)))

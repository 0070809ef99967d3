"""WAV files."""

import io
import struct
import wave

import numpy as np

from tfbridge.dialects.tf.dimensions import check_rank
from tfbridge.errors import plural
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy.operands import count, scalar, zeros
from tfbridge.kernels.numpy_registry import boxed, numpy_kernel

_WAV_FORMAT = struct.Struct("<HHIIHH")
_WAV_SCALE = 1 << 15


def _wav_chunks(data: bytes) -> dict[bytes, bytes]:
    expect(data[:4] == b"RIFF" and data[8:12] == b"WAVE", "needs the contents of a WAV file")
    chunks, position = {}, 12
    while position + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, position)
        position += 8 + size
        expect(position <= len(data), "found its WAV data cut short")
        chunks[name] = data[position - size : position]
    return chunks


@numpy_kernel("DecodeWav")
def decode_wav(
    contents: Array, *, desired_channels: int, desired_samples: int
) -> tuple[Array, int]:
    """Missing samples are silent, and missing channels repeat the last."""
    chunks = _wav_chunks(scalar(contents, "contents"))
    header = chunks.get(b"fmt ", b"")
    expect(len(header) >= _WAV_FORMAT.size and b"data" in chunks, "found its WAV data incomplete")
    coding, channels, rate, _, _, bits = _WAV_FORMAT.unpack_from(header)
    expect((coding, bits) == (1, 16) and channels, "reads only WAV files of 16-bit PCM")
    frames = len(chunks[b"data"]) // (2 * channels)
    samples = np.frombuffer(chunks[b"data"], "<i2", frames * channels).reshape(frames, channels)
    height = frames if desired_samples == -1 else desired_samples
    audio = zeros((height, channels if desired_channels == -1 else desired_channels), np.float32)
    audio[:frames] = samples[:height].take(range(audio.shape[1]), axis=1, mode="clip")
    return audio / _WAV_SCALE, rate


@numpy_kernel("EncodeWav")
def encode_wav(audio: Array, sample_rate: Array) -> Array:
    check_rank(audio.shape, "audio", 2)
    rate, channels = count(sample_rate, "a sample rate"), audio.shape[1]
    fits = 0 < channels < 1 << 15 and 0 < rate * channels < 1 << 31
    expect(fits, f"cannot write {plural(channels, 'channel')} at the rate {rate}")
    scaled = audio.astype(np.float64) * _WAV_SCALE
    rounded = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-_WAV_SCALE, _WAV_SCALE - 1)
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((channels, 2, rate, len(audio), "NONE", ""))
        file.writeframes(rounded.astype(np.int16).tobytes())
    return boxed(buffer.getvalue())

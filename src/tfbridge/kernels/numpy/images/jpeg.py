"""JPEG files, as TensorFlow has libjpeg-turbo read them.

simplejpeg wraps that library. Pillow does too, but lacks the fast transform with fancy upscaling,
which is TensorFlow's default, so it serves only for the samplings that simplejpeg refuses.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.dialects.tf.dimensions import spell
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy.images.limits import check_size, damaged
from tfbridge.kernels.numpy.operands import expect_one_of

_MARKER = re.compile(rb"\xff[^\0\x01\xd0-\xd7\xff]")
"""But for those that have no length, such as the restart markers within a scan."""
_START, _END = b"\xff\xd8", b"\xff\xd9"
_SCAN = 0xDA
_JFIF, _ADOBE = b"\xe0JFIF\0", b"\xeeAdobe"
_SEQUENTIAL_FRAMES, _OTHER_FRAMES = (0xC0, 0xC1), (0xC2, 0xC9, 0xCA)
_METADATA = (*range(0xE0, 0xF0), 0xFE)
_BLOCK = 8
_ACCURATE = "INTEGER_ACCURATE"
_JUNK = b"".join(b"\xa7" * 256 + bytes([0xFF, 0xD0 + number]) for number in range(8))
"""Coded data, with each of the restart markers."""
_USUAL_SAMPLING = [(1, 1), (2, 1), (2, 2), (1, 2), (4, 1)]
"""Of luma, where chroma has one block."""
_FROM_CHROMA = np.array([[0, -22554, 116130], [91881, -46802, 0]], np.int32)
"""What Cb and Cr add to red, green and blue, out of 2^16."""


@dataclass(frozen=True)
class Options:
    """The attributes of `DecodeJpeg`."""

    ratio: int = 1
    fancy_upscaling: bool = True
    dct_method: str = ""
    try_recover_truncated: bool = False
    acceptable_fraction: float = 1


def _segments(data: bytes) -> Iterator[bytes]:
    """Up to the end mark, without stray bytes. A scan has its coded data."""
    end = len(_START)
    while marker := _MARKER.search(data, end):
        if marker[0] == _END:
            yield _END
            return
        start, kind = marker.start(), marker[0][1]
        end = start + 2 + max(int.from_bytes(data[start + 2 : start + 4]), 2)
        if kind == _SCAN:
            following = _MARKER.search(data, end)
            end = following.start() if following else len(data.rstrip(b"\xff"))
        yield data[start:end]


def _file(segments: Sequence[bytes], transform: int) -> bytes:
    """With Adobe's number for how the colours are stored: as they are, as YCbCr or as YCCK."""
    return b"".join([_START, b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0", bytes([transform]), *segments])


class Jpeg:
    """A file's segments but for its metadata, whose faults would stop simplejpeg."""

    def __init__(self, data: bytes) -> None:
        segments = list(_segments(data))
        self._segments = [each for each in segments if each[1] not in _METADATA]
        try:
            self._frame = self._of_kind(*_SEQUENTIAL_FRAMES, *_OTHER_FRAMES)[0]
            bits, self.height, self.width, self.components = struct.unpack_from(
                ">4xBHHB", self._frame
            )
            self._sampling = [divmod(self._frame[11 + 3 * n], 16) for n in range(self.components)]
        except (IndexError, struct.error):
            raise damaged("JPEG") from None
        if bits != 8 or self.components not in (1, 3, 4) or 0 in np.array(self._sampling):
            raise damaged("JPEG")
        head = [each[1:2] + each[4:] for each in takewhile(lambda s: s[1] != _SCAN, segments)]
        adobe = [each[12] for each in head if each.startswith(_ADOBE) and len(each) > 12]
        is_jfif = any(each.startswith(_JFIF) and len(each) > 14 for each in head)
        self._inks_are_inverted = bool(adobe)
        self._transform = 0
        if self.components == 4:
            self._transform = 2 * any(adobe[-1:])
        elif self.components == 3:
            self._transform = is_jfif or (
                any(adobe[-1:]) if adobe else self._frame[10::3] != b"RGB"
            )

    def _of_kind(self, *kinds: int) -> list[bytes]:
        return [each for each in self._segments if each[1] in kinds]

    def decode(self, channels: int, options: Options, window: Sequence[int] | None = None) -> Array:
        """`window` is the top, left, height and width of a crop."""
        expect_one_of(channels, "channels", 0, 1, 3)
        expect_one_of(options.ratio, "ratio", 1, 2, 4, 8)
        expect_one_of(options.dct_method, "dct_method", "", "INTEGER_FAST", _ACCURATE)
        check_size(self.height, self.width)
        size = -(-self.height // options.ratio), -(-self.width // options.ratio)
        top, left, height, width = window or (0, 0, *size)
        if not (0 <= top < top + height <= size[0] and 0 <= left < left + width <= size[1]):
            raise Invalid(f"cannot crop {window} from an image of size {spell(size)}")
        if self._segments[-1] != _END and not options.try_recover_truncated:
            self._check_rows_are_there((top + height) * options.ratio, options)
        is_grey = (channels or self.components) == 1
        expect(not is_grey or self.components != 4, "cannot make grey of a CMYK image")
        pixels = self._columns(options, is_grey, range(left, left + width), size[1])
        pixels = pixels[top : top + height]
        if pixels.shape[2] == 4:
            light = pixels if self._inks_are_inverted else ~pixels
            pixels = (light[..., :3].astype(np.uint16) * light[..., 3:] // 255).astype(np.uint8)
        return np.ascontiguousarray(pixels)

    def _columns(self, options: Options, is_grey: bool, wanted: range, width: int) -> Array:
        """libjpeg-turbo decodes only the columns from a crop's first block to its end.

        At those two edges, fancy upscaling has no neighbour to blend the chroma with.
        """
        left, right = wanted.start, wanted.stop
        start = left - left % (_BLOCK // options.ratio * max(self._sampling)[0])
        blends = self._blends(options, width, right - start)
        if not self._has_usual_sampling:
            is_accurate, is_cropped = options.dct_method == _ACCURATE, len(wanted) < width
            if (
                (is_grey and not self._transform)
                or (is_accurate and (is_cropped or not options.fancy_upscaling))
                or (is_cropped and options.ratio > 1)
            ):
                raise NotSupported("cannot use these options on a JPEG image of unusual sampling")
            samples = self._by_pillow(self._segments, options.ratio, is_draft=not is_accurate)
            samples = samples if is_accurate else _blended(samples[:, start:right], blends)
            return (samples[..., :1] if is_grey else self._coloured(samples))[:, left - start :]
        pixels = self._decoded(self._segments, options, self._transform, is_grey)
        edges = [start] * (0 < start == left) + [right - 1] * (right % 2 == 0 and right < width)
        if right - start <= 2:
            edges = list(wanted)
        if (
            edges
            and not is_grey
            and any(across for across, _ in self._blends(options, width, width))
        ):
            samples = self._samples(self._segments, options)
            for column in edges:
                pair = _blended(samples[:, column - column % 2 :][:, :2], blends)
                pixels[:, column] = self._coloured(pair)[:, column % 2]
        return pixels[:, left:right]

    @property
    def _has_usual_sampling(self) -> bool:
        """simplejpeg refuses any other."""
        luma, *others = self._sampling
        return not others or (
            luma in _USUAL_SAMPLING and others == [(1, 1), (1, 1), luma][: len(others)]
        )

    def _decoded(
        self, segments: Sequence[bytes], options: Options, transform: int, is_grey: bool = False
    ) -> Array:
        import simplejpeg

        scaling, ratio = {}, options.ratio
        if ratio > 1:
            # simplejpeg takes a size and infers the scale, which less than a block leaves open.
            height = max(self.height, _BLOCK) if self.width < _BLOCK else self.height
            frame = self._frame[:5] + height.to_bytes(2) + self._frame[7:]
            segments = [frame if each is self._frame else each for each in segments]
            scaling = {"min_height": -(-height // ratio), "min_width": -(-self.width // ratio)}
        try:
            pixels: Array = simplejpeg.decode_jpeg(
                _file(segments, transform),
                "GRAY" if is_grey else "CMYK" if self.components == 4 else "RGB",
                fastdct=options.dct_method != _ACCURATE,
                fastupsample=not options.fancy_upscaling,
                strict=False,
                **scaling,
            )
        except ValueError:
            raise damaged("JPEG") from None
        return pixels[: -(-self.height // ratio)]

    def _samples(self, segments: Sequence[bytes], options: Options) -> Array:
        """The components as they are stored, each repeated to the full size."""
        if self._has_usual_sampling:
            return self._decoded(segments, replace(options, fancy_upscaling=False), 0)
        return self._by_pillow(segments, options.ratio, is_draft=True)

    def _by_pillow(self, segments: Sequence[bytes], ratio: int, is_draft: bool) -> Array:
        """A draft has the fast transform and plain upscaling; otherwise neither."""
        from PIL import Image

        mode = "CMYK" if self.components == 4 else "RGB"
        size = -(-self.width // ratio), -(-self.height // ratio)
        try:
            data = _file([*segments, _END], 0)
            return np.asarray(Image.frombytes(mode, size, data, "jpeg", mode, "", ratio, is_draft))
        except ValueError:
            raise damaged("JPEG") from None

    def _coloured(self, samples: Array) -> Array:
        if not self._transform:
            return samples
        added = ((samples[..., 1:3].astype(np.int32) - 128) @ _FROM_CHROMA + 2**15) >> 16
        colours = (samples[..., :1] + added).clip(0, 255).astype(np.uint8)
        return colours if self.components == 3 else np.dstack([~colours, samples[..., 3]])

    def _blends(self, options: Options, width: int, decoded: int) -> list[tuple[bool, bool]]:
        """Whether fancy upscaling blends each component across, and down. It only doubles."""
        blends = []
        for own in self._sampling:
            stretch, spared = np.max(self._sampling, axis=0) / own, 1
            while spared < options.ratio and not (stretch % 2).any():  # Scaling spares a step.
                stretch, spared = stretch / 2, spared * 2
            is_fancy = options.fancy_upscaling and options.ratio < _BLOCK and set(stretch) <= {1, 2}
            is_fancy &= stretch[0] == 1 or (width > 4 and decoded > 2)
            blends.append((is_fancy and stretch[0] == 2, is_fancy and stretch[1] == 2))
        return blends

    def _check_rows_are_there(self, rows: int, options: Options) -> None:
        """With no end mark, rows are sound if they are the same whatever data might follow."""
        is_one_scan = self._segments[-1][1:5:3] == bytes([_SCAN, self.components])
        if is_one_scan and self._frame[1] in _SEQUENTIAL_FRAMES:
            one, other = (
                self._samples([*self._segments, x, _END], Options()) for x in (b"", _JUNK)
            )
            if np.array_equal(one[:rows], other[:rows]):
                return
        if options.acceptable_fraction < 1:
            raise NotSupported("reads a JPEG image that is cut short only if it may recover it")
        raise damaged("JPEG")


def _blended(samples: Array, blends: Sequence[tuple[bool, bool]]) -> Array:
    """Fancy upscaling: three parts of a sample to one of its nearer neighbour, on each axis."""
    planes = []
    for plane, (across, down) in zip(np.moveaxis(samples, 2, 0), blends, strict=True):
        total, rounding = plane.astype(np.uint16), np.array(0)
        for axis in [0] * int(down) + [1] * int(across):
            places = np.arange(plane.shape[axis])
            is_odd = places % 2
            total = 3 * total + total.take(places + 2 * is_odd - 1, axis, mode="clip")
            rounding = np.expand_dims(8 - is_odd if across and down else 1 + is_odd, 1 - axis)
        planes.append((total + rounding) >> 2 * (int(across) + int(down)))
    return np.dstack(planes).astype(np.uint8)

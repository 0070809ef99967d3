"""Cutting a window from each image, with noise where it overhangs."""

import jax
import jax.numpy as jnp

from tfbridge.dialects.tf import Const
from tfbridge.kernels.common.expectations import Tensor, expect, expect_rank, expect_shape
from tfbridge.kernels.common.operands import sizes_in
from tfbridge.kernels.jax.random.philox import JaxPhilox
from tfbridge.kernels.jax_registry import kernel


def _noise(images: jax.Array, shape: tuple[int, ...], kind: str) -> Tensor:
    """Uniform in the range of each image, or normal like each channel. It never varies."""
    if kind == "zero":
        return jnp.zeros(shape, images.dtype)
    generator = JaxPhilox.from_seed(jnp.zeros(2, int))
    low, high, mean, deviation = (
        statistic(images, (1, 2), keepdims=True)
        for statistic in (jnp.min, jnp.max, jnp.mean, jnp.std)
    )
    if kind == "uniform":
        low, high = low.min(3, keepdims=True), high.max(3, keepdims=True)
        return low + (high - low) * generator.uniform(shape, images.dtype)
    return jnp.clip(mean + deviation * generator.normal(shape, images.dtype), low, high)


def _glimpses(
    images: jax.Array, corners: jax.Array, size: tuple[int, ...], noise: str
) -> jax.Array:
    batch, height, width, channels = images.shape
    shape = (batch, *size, channels)
    if images.size == 0 or 0 in size:
        return jnp.zeros(shape, images.dtype)
    top, left = corners.astype(jnp.int32).T[..., None, None]
    rows, columns = top + jnp.arange(size[0])[:, None], left + jnp.arange(size[1])
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    pixels = images.at[jnp.arange(batch)[:, None, None], rows, columns].get(mode="clip")
    return jnp.where(inside[..., None], pixels, _noise(images, shape, noise))


def _register(op_type: str, offsets_are_centres: bool) -> None:
    @kernel(op_type)
    def extract_glimpse(
        images: jax.Array,
        size: Const,
        offsets: jax.Array,
        *,
        centered: bool,
        normalized: bool,
        uniform_noise: bool,
        noise: str,
    ) -> jax.Array:
        """In V2, an offset is the window's corner, unless it is both centred and normalized."""
        expect_rank(images, 4, "images")
        expect_shape(offsets, (images.shape[0], 2), "offsets")
        noise = noise or ("uniform" if uniform_noise else "gaussian")
        expect(noise in ("uniform", "gaussian", "zero"), f"does not know the noise {noise!r}")
        expect(noise == "uniform" or not uniform_noise, f"has both uniform and {noise} noise")
        window, whole = sizes_in(size, 2, "the size"), jnp.array(images.shape[1:3], jnp.float32)
        is_centre = offsets_are_centres or (centered and normalized)
        if normalized:
            offsets = offsets * whole
        if centered:
            offsets = (offsets / 2 if is_centre else offsets) + whole / 2
        if is_centre:
            offsets = offsets - jnp.array(window, jnp.float32) / 2
        return _glimpses(images, offsets, window, noise)


_register("ExtractGlimpse", offsets_are_centres=True)
_register("ExtractGlimpseV2", offsets_are_centres=False)

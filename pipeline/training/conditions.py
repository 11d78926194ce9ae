"""What light, weather and a cheap camera do to a picture."""

from typing import cast

import cv2
import numpy as np

from pipeline.core.images import Pixels, decode_image, encode_jpeg

LUMA = np.array([0.299, 0.587, 0.114])


def recolour(pixels: Pixels, *, saturation: float = 1, gain: float | np.ndarray = 1, lift: float = 0) -> Pixels:
    """Scale the saturation (0 is grey), multiply by `gain` (one, or one per channel) and add `lift`."""
    mix = (saturation * np.eye(3) + (1 - saturation) * LUMA) * np.reshape(gain, (-1, 1))
    return cast(Pixels, cv2.transform(pixels, np.column_stack([mix, np.full(3, lift)])))


def add_noise(pixels: Pixels, sigma: float, random: np.random.Generator) -> Pixels:
    """Sensor noise, the same in each channel."""
    noise = random.standard_normal((*pixels.shape[:2], 1), dtype=np.float32) * sigma
    return cast(Pixels, (pixels + noise).clip(0, 255).astype(np.uint8))


def blur(pixels: Pixels, sigma: float) -> Pixels:
    """A soft or wet lens."""
    return cast(Pixels, cv2.GaussianBlur(pixels, (0, 0), sigma))


def vary_light(pixels: Pixels, random: np.random.Generator, lift: float) -> Pixels:
    """Everyday changes of exposure and white balance, with the black level moved by up to `lift`."""
    gain = np.exp(random.uniform(-0.35, 0.25)) * random.uniform(0.92, 1.08, 3)
    return recolour(pixels, saturation=random.uniform(0.6, 1.3), gain=gain, lift=random.uniform(-lift, lift))


def degrade(pixels: Pixels, random: np.random.Generator) -> Pixels:
    """Infrared, dusk, fog or blur, and half the time heavy compression on top."""
    match random.choice(["infrared", "dusk", "fog", "blur"], p=[0.4, 0.25, 0.1, 0.25]):
        case "infrared":
            pixels = add_noise(
                recolour(pixels, saturation=0, gain=random.uniform(0.6, 1.2)), random.uniform(0, 5), random
            )
        case "dusk":
            pixels = add_noise(
                recolour(pixels, saturation=0.6, gain=random.uniform(0.3, 0.7)), random.uniform(0, 4), random
            )
        case "fog":
            haze = random.uniform(0.2, 0.6)
            pixels = recolour(pixels, gain=1 - haze, lift=200 * haze)
        case _:
            pixels = blur(pixels, random.uniform(0.5, 1.4))
    return decode_image(encode_jpeg(pixels, int(random.integers(25, 70)))) if random.random() < 0.5 else pixels

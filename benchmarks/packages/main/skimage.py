"""scikit-image: image metrics, colour, filters and geometry."""

import numpy as np
from packages import at
from skimage import color, filters, metrics, transform

RNG = np.random.default_rng(0)
IMAGE, NOISE = RNG.uniform(0.1, 0.9, (2, 16, 16))
RGB = RNG.uniform(0.1, 0.8, (6, 6, 3))
CORNERS = RNG.uniform(0, 10, (8, 2))


@at(0.8, 0.2)
def structural_similarity(p):
    return metrics.structural_similarity(IMAGE, IMAGE ** p[0] + p[1] * NOISE, data_range=1.0)


@at(0.9, 1.1, 0.8)
def rgb_to_lab(p):
    return np.mean(color.rgb2lab(RGB * p) ** 2)


@at(1.2, 0.8)
def edge_strength(p):
    return filters.sobel(filters.gaussian(IMAGE ** p[1], sigma=p[0])).mean()


@at(1.1, 0.2, 0.5, -0.3)
def affine_residuals(p):
    motion = transform.AffineTransform(scale=(p[0], p[0]), rotation=p[1], translation=p[2:])
    return np.sum(motion.residuals(CORNERS, CORNERS + 1.0) ** 2)

"""Programs with odd sizes, other types, and three or four axes."""

from collections.abc import Callable

from programs import Input, Program

# Of a result in a half type, which is rounded to 11 bits or to 8.
FLOAT16, BFLOAT16 = 4e-3, 3e-2

IMAGES = """
pixels = (float32(images) / 255.0 - centre) / spread
permute_dims(float16(pixels), (0, 3, 1, 2)).reshape(images.shape[0], -1)
"""

BATCH_NORM = """
d = x - mean(x, axis=(0, 2, 3), keepdims=True)
z = d / sqrt(mean(d * d, axis=(0, 2, 3), keepdims=True) + 1e-5)
clip(z * gain[:, None, None] + bias[:, None, None], 0.0, 6.0)
"""

RMS_NORM = """
h = float32(x) + float32(residual)
bfloat16(h / sqrt(mean(h * h, axis=-1, keepdims=True) + 1e-6) * float32(weight))
"""

MASKED_SOFTMAX = """
s = where(keep, float32(scores) * 0.125, -1e9)
e = exp(s - max(s, axis=-1, keepdims=True))
float16(e / sum(e, axis=-1, keepdims=True))
"""

HEAT = """
middle = u[1:-1, 1:-1, 1:-1]
around = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
middle + 0.1 * (around + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:] - 6.0 * middle)
"""

MOTION = """
change = abs(int16(frames[1:]) - int16(frames[:-1]))
uint8(max(change.reshape(-1, 121, 3, 161, 4), axis=(2, 4)))
"""

MOVING_AVERAGE = """
total = cumulative_sum(prices, axis=1)
(total[:, 20:] - total[:, :-20]) / 20.0
"""

TRIMMED_MEAN = "mean(sort(readings, axis=-1)[:, :, 10:-10], axis=-1)"

EMBEDDING_BAG = "sum(float32(table[ids]) * weights[:, :, :, None], axis=2)"

CROSS_ENTROPY = """
z = float32(logits)
z = z - max(z, axis=-1, keepdims=True)
log(sum(exp(z), axis=-1)) - take_along_axis(z, labels[:, :, None], axis=-1)[:, :, 0]
"""

EDGES = """
g = sum(float32(photos) * luma, axis=-1)
across = g[:, :, 2:] - g[:, :, :-2]
down = g[:, 2:] - g[:, :-2]
gx = across[:, :-2] + 2.0 * across[:, 1:-1] + across[:, 2:]
gy = down[:, :, :-2] + 2.0 * down[:, :, 1:-1] + down[:, :, 2:]
sqrt(gx * gx + gy * gy)
"""

ROTARY = """
q = float32(queries)
a = q[:, :, :, :48]
b = q[:, :, :, 48:]
c = cos(angles)[:, None, :]
s = sin(angles)[:, None, :]
bfloat16(concat([a * c - b * s, a * s + b * c], axis=-1))
"""

DEQUANTISE = """
levels = stack([packed & 15, packed >> 4], axis=-1).reshape(packed.shape[0], -1, 128)
(float16(levels) - float16(zero_points)[:, :, None]) * scales[:, :, None]
"""

CLIMATE_ANOMALY = """
anomaly = kelvin - mean(kelvin, axis=0)
area = cos(latitudes)
sum(mean(anomaly, axis=-1) * area, axis=-1) / sum(area, axis=0)
"""

ASIAN_OPTION = """
v = volatility[:, None, None]
paths = 100.0 * exp(cumulative_sum((0.03 - 0.5 * v * v) / 253.0 + 0.063 * v * shocks, axis=-1))
0.97 * mean(clip(mean(paths, axis=-1) - 100.0, 0.0, None), axis=-1)
"""

MEDIAN_STACK = "float32(sort(exposures - dark, axis=0)[12]) / flat"

WARP = """
i = int32(rows)
j = int32(columns)
u = (rows - float32(i))[:, :, :, None]
v = (columns - float32(j))[:, :, :, None]
upper = texture[i, j] * (1.0 - v) + texture[i, j + 1] * v
lower = texture[i + 1, j] * (1.0 - v) + texture[i + 1, j + 1] * v
upper * (1.0 - u) + lower * u
"""

SEGMENTATION = "palette[argmax(class_scores, axis=1)]"

BOX_OVERLAP = """
p = boxes[:, :, None, :]
t = truths[:, None, :, :]
right = minimum(p[..., 0] + p[..., 2], t[..., 0] + t[..., 2])
bottom = minimum(p[..., 1] + p[..., 3], t[..., 1] + t[..., 3])
width = clip(right - maximum(p[..., 0], t[..., 0]), 0.0, None)
shared = width * clip(bottom - maximum(p[..., 1], t[..., 1]), 0.0, None)
max(shared / (p[..., 2] * p[..., 3] + t[..., 2] * t[..., 3] - shared), axis=-1)
"""

ISING_ENERGY = """
s = 2 * up - 1
-sum(s * (roll(s, 1, axis=1) + roll(s, 1, axis=2) + roll(s, 1, axis=3)), axis=(1, 2, 3))
"""

DECIBELS = """
level = 10.0 * log10(re * re + im * im + 1e-10)
clip(level - max(level, axis=(1, 2), keepdims=True), -80.0, None) / 40.0 + 1.0
"""

VIDEO_TO_RGB = """
y = 298 * (int32(brightness).reshape(-1, 359, 2, 639, 2) - 16) + 128
u = int32(chroma[:, :, None, :, None, 0]) - 128
v = int32(chroma[:, :, None, :, None, 1]) - 128
rgb = stack([y + 409 * v, y - 100 * u - 208 * v, y + 516 * u], axis=-1)
uint8(clip(rgb >> 8, 0, 255)).reshape(-1, 718, 1278, 3)
"""

MIXUP = """
crops = pictures[:, :, 14:-15, 9:-20]
others = flip(crops[partners], axis=3)
share = shares[:, None, None, None]
float16((share * float32(crops) + (1.0 - share) * float32(others)) / 255.0)
"""

LATTICE_BOLTZMANN = """
ex = directions[:, 0, None, None]
ey = directions[:, 1, None, None]
density = sum(f, axis=0)
ux = sum(f * ex, axis=0) / density
uy = sum(f * ey, axis=0) / density
eu = 3.0 * (ex * ux + ey * uy)
settled = w[:, None, None] * density * (1.0 + eu + 0.5 * eu * eu - 1.5 * (ux * ux + uy * uy))
f + (settled - f) / 0.6
"""

VOLUME_RENDERING = """
thickness = float32(opacity) * steps
before = cumulative_sum(thickness, axis=-1) - thickness
seen = exp(-before) * (1.0 - exp(-thickness))
sum(seen[:, :, :, None] * float32(colours), axis=2)
"""

RANKING_GAIN = """
ranked = take_along_axis(grades, argsort(-relevance), axis=-1)
mean(sum(float64(ranked) * discounts, axis=-1), axis=1)
"""

FILL_GAPS = """
valid = counts >= 0
values = float32(counts) * calibration
usual = sum(where(valid, values, 0.0), axis=1, keepdims=True)
where(valid, values, usual / sum(float32(valid), axis=1, keepdims=True))
"""

LENNARD_JONES = """
d = atoms[:, None, :] - atoms[neighbours]
d = d - 7.0 * round(d / 7.0)
r2 = sum(d * d, axis=-1, keepdims=True) + 0.5
s6 = 1.0 / (r2 * r2 * r2)
sum(where(r2 < 6.25, 24.0 * s6 * (2.0 * s6 - 1.0) / r2, 0.0) * d, axis=1)
"""

MIN_HASH = "int32(min((shingles[:, :, None] * factors + offsets) % 2147483647, axis=1))"

ADAM = """
g = float32(gradients)
g = g * clip(1.0 / sqrt(sum(g * g)), None, 1.0)
m = 0.9 * momentum + 0.1 * g
v = 0.999 * variance + 0.001 * g * g
parameters - 1e-3 * (m / (sqrt(v) + 1e-8) + 0.01 * parameters)
"""


def batches(on_gpu: bool) -> Callable[[int], int]:
    """Scales the length of an axis, so that a CPU gets about a sixteenth of the work."""
    return lambda count: count if on_gpu else count // 16 + 1


def program(name: str, text: str, tolerance: float = 1e-3, **inputs: Input) -> Program:
    return Program(name, text, inputs, tolerance)


def further_programs(on_gpu: bool) -> list[Program]:
    batch = batches(on_gpu)
    tokens = Input((batch(17), 1213, 2560), dtype="bfloat16")
    bags = (batch(2039), 13, 11)
    groups = (batch(11003), 67)
    sensor = (batch(487), 651, 3)
    grids = (batch(29), 431, 577)
    spectra = Input((batch(157), 1001, 257))
    rays = (batch(401), 533, 95)
    queries = (batch(37), 1009, 203)
    layers = (batch(15), 1021, 1531)
    return [
        program(
            "image-batch",
            IMAGES,
            FLOAT16,
            images=Input((batch(383), 223, 225, 3), 0, 256, "uint8"),
            centre=Input((3,), 0.4, 0.5),
            spread=Input((3,), 0.2, 0.3),
        ),
        program(
            "batch-norm",
            BATCH_NORM,
            x=Input((batch(61), 67, 113, 115)),
            gain=Input((67,), 0.5, 2),
            bias=Input((67,)),
        ),
        program(
            "rms-norm",
            RMS_NORM,
            BFLOAT16,
            x=tokens,
            residual=tokens,
            weight=Input((2560,), 0.5, 2, "bfloat16"),
        ),
        program(
            "masked-softmax",
            MASKED_SOFTMAX,
            FLOAT16,
            scores=Input((batch(9), 12, 777, 777), -16, 16, "float16"),
            keep=Input((batch(9), 1, 1, 777), 0, 2, "bool"),
        ),
        program("heat", HEAT, 1e-12, u=Input((batch(331), 303, 317), 0, 1, "float64")),
        program("motion", MOTION, 0, frames=Input((batch(401), 363, 644), 0, 256, "uint8")),
        program("moving-average", MOVING_AVERAGE, prices=Input((batch(509), 2521, 37), 0, 1)),
        program("trimmed-mean", TRIMMED_MEAN, readings=Input((batch(211), 1013, 101), 0, 1)),
        program(
            "embedding-bag",
            EMBEDDING_BAG,
            table=Input((100003, 200), dtype="float16"),
            ids=Input(bags, 0, 100003, "int32"),
            weights=Input(bags, 0, 1),
        ),
        program(
            "cross-entropy",
            CROSS_ENTROPY,
            logits=Input((batch(5), 409, 30011), -8, 8, "bfloat16"),
            labels=Input((batch(5), 409), 0, 30011, "int64"),
        ),
        program(
            "edges",
            EDGES,
            photos=Input((batch(89), 481, 643, 3), 0, 256, "uint8"),
            luma=Input((3,), 0.1, 0.6),
        ),
        program(
            "rotary",
            ROTARY,
            BFLOAT16,
            queries=Input((batch(15), 1531, 28, 96), dtype="bfloat16"),
            angles=Input((1531, 48), 0, 100),
        ),
        program(
            "dequantise",
            DEQUANTISE,
            FLOAT16,
            packed=Input((*groups, 64), 0, 256, "uint8"),
            zero_points=Input(groups, 0, 16, "uint8"),
            scales=Input(groups, 0.01, 0.1, "float16"),
        ),
        program(
            "climate-anomaly",
            CLIMATE_ANOMALY,
            kelvin=Input((43, 12, batch(241), 481), 250, 310),
            latitudes=Input((batch(241),), -1.5, 1.5),
        ),
        program(
            "asian-option",
            ASIAN_OPTION,
            1e-10,
            shocks=Input((7, batch(20011), 253), -1.73, 1.73, "float64"),
            volatility=Input((7,), 0.1, 0.5, "float64"),
        ),
        program(
            "median-stack",
            MEDIAN_STACK,
            exposures=Input((25, *sensor), 0, 16384, "int16"),
            dark=Input(sensor, 0, 512, "int16"),
            flat=Input(sensor, 0.8, 1.2),
        ),
        program(
            "warp",
            WARP,
            texture=Input((1081, 1921, 3), 0, 1),
            rows=Input(grids, 0, 1079),
            columns=Input(grids, 0, 1919),
        ),
        program(
            "segmentation",
            SEGMENTATION,
            0,
            class_scores=Input((batch(23), 21, 513, 513), -8, 8, "float16"),
            palette=Input((21, 3), 0, 256, "uint8"),
        ),
        program(
            "box-overlap",
            BOX_OVERLAP,
            boxes=Input((batch(79), 8732, 4), 0.02, 0.7),
            truths=Input((batch(79), 53, 4), 0.02, 0.7),
        ),
        program(
            "ising-energy", ISING_ENERGY, 0, up=Input((batch(191), 99, 101, 103), 0, 2, "int8")
        ),
        program("decibels", DECIBELS, re=spectra, im=spectra),
        program(
            "video-to-rgb",
            VIDEO_TO_RGB,
            0,
            brightness=Input((batch(53), 718, 1278), 16, 236, "uint8"),
            chroma=Input((batch(53), 359, 639, 2), 16, 241, "uint8"),
        ),
        program(
            "mixup",
            MIXUP,
            FLOAT16,
            pictures=Input((batch(449), 3, 256, 256), 0, 256, "uint8"),
            partners=Input((batch(449),), 0, batch(449), "int64"),
            shares=Input((batch(449),), 0, 1),
        ),
        program(
            "lattice-boltzmann",
            LATTICE_BOLTZMANN,
            f=Input((9, batch(1531), 3001), 0.05, 0.2),
            directions=Input((9, 2)),
            w=Input((9,), 0.03, 0.2),
        ),
        program(
            "volume-rendering",
            VOLUME_RENDERING,
            opacity=Input(rays, 0, 0.06, "float16"),
            colours=Input((*rays, 3), 0, 1, "float16"),
            steps=Input((95,), 0.5, 1.5),
        ),
        program(
            "ranking-gain",
            RANKING_GAIN,
            1e-10,
            relevance=Input(queries, dtype="float64"),
            grades=Input(queries, 0, 5, "int8"),
            discounts=Input((203,), 0.1, 1, "float64"),
        ),
        program(
            "fill-gaps",
            FILL_GAPS,
            counts=Input((batch(2003), 1439, 19), -400, 4096, "int16"),
            calibration=Input((19,), 0.01, 0.1),
        ),
        program(
            "lennard-jones",
            LENNARD_JONES,
            1e-10,
            atoms=Input((batch(200003), 3), 0, 7, "float64"),
            neighbours=Input((batch(200003), 55), 0, batch(200003), "int32"),
        ),
        program(
            "min-hash",
            MIN_HASH,
            0,
            shingles=Input((batch(4001), 211), 0, 1 << 31, "int64"),
            factors=Input((113,), 1, 1 << 31, "int64"),
            offsets=Input((113,), 0, 1 << 31, "int64"),
        ),
        program(
            "adam",
            ADAM,
            1e-5,
            parameters=Input(layers, -0.05, 0.05),
            gradients=Input(layers, -0.01, 0.01, "bfloat16"),
            momentum=Input(layers, -1e-4, 1e-4),
            variance=Input(layers, 1e-9, 1e-7),
        ),
    ]

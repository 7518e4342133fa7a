"""Programs like those of further.py, but written after the schedules were tuned."""

from further import batches, program
from programs import Input, Program

# Of a float32 result that a few hundred roundings have gone into, at 6e-8 each.
FLOAT32 = 1e-4

SALES_TOTALS = """
cells = int32(stores) * totals.shape[1] + products
scatter_add(totals.reshape(-1), cells, prices * float32(quantities)).reshape(totals.shape)
"""

RETENTION = """
weekly = any(minutes.reshape(minutes.shape[0], -1, 13, 7) >= 50, axis=-1)
returning = sum(weekly[:, :, 1:] & weekly[:, :, :1], axis=1)
float32(returning) / float32(sum(weekly[:, :, :1], axis=1))
"""

TRACK_LENGTH = """
latitude = fixes[..., 0] * 0.017453292519943295
longitude = fixes[..., 1] * 0.017453292519943295
north = sin(diff(latitude, axis=-1) / 2.0) ** 2
east = sin(diff(longitude, axis=-1) / 2.0) ** 2
a = north + cos(latitude[..., :-1]) * cos(latitude[..., 1:]) * east
sum(2.0 * 6371.0 * arcsin(sqrt(a)), axis=-1)
"""

WIND_POWER = """
knots = cumulative_sum(spacing)
i = clip(searchsorted(knots, speeds), 1, knots.shape[0] - 1)
t = clip((speeds - knots[i - 1]) / (knots[i] - knots[i - 1]), 0.0, 1.0)
curve[i - 1] + t * (curve[i] - curve[i - 1])
"""

READ_TRIMMING = """
poor = qualities < 3
length = where(any(poor, axis=-1), argmax(int32(poor), axis=-1), 151)
kept = arange(151) < length[:, :, None]
strong = (bases == 1) | (bases == 2)
float32(sum(strong & kept, axis=-1)) / float32(clip(length, 1, None))
"""

PATCHES = """
padded = pad(scans, ((0, 0), (0, 0), (0, 3), (0, 5)))
grid = padded.reshape(-1, 3, 16, 14, 24, 14)
permute_dims(grid, (0, 2, 4, 3, 5, 1)).reshape(-1, 384, 588)
"""

PARTICLES = """
position = state[:, :, :3]
velocity = state[:, :, 3:]
escaping = (abs(position) > 0.875) & (position * velocity > 0.0)
bounced = where(escaping, -0.8 * velocity, velocity)
air = wind[:, None, :] - bounced
drag = 0.4 * sqrt(sum(air * air, axis=-1, keepdims=True)) * air / masses[:, :, None]
moved = bounced + 0.01 * (gravity + drag)
concat([position + 0.01 * moved, moved], axis=-1)
"""

ACTIVITY_FEATURES = """
g = accelerations / 9.81
extent = max(g, axis=2) - min(g, axis=2)
jerk = mean(abs(diff(g, axis=2)), axis=2)
concat([mean(g, axis=2), std(g, axis=2), extent, jerk], axis=-1)
"""

GREENEST_PIXEL = """
red = float32(scenes[:, 2])
infrared = float32(scenes[:, 3])
greenness = where(cloud_cover < 60, (infrared - red) / (infrared + red), -1.0)
take_along_axis(scenes, argmax(greenness, axis=0)[None, None], axis=0)[0]
"""

POLICY_LOSS = """
z = (actions - float32(means)) * exp(-log_spread)
log_density = sum(-0.5 * z * z - log_spread - 0.9189385, axis=-1)
ratio = exp(log_density - old_log_density)
a = (advantages - mean(advantages)) / (std(advantages) + 1e-8)
-mean(minimum(ratio * a, clip(ratio, 0.8, 1.2) * a))
"""


def unseen_programs(on_gpu: bool) -> list[Program]:
    batch = batches(on_gpu)
    sales = (batch(43000019),)
    reads = (4, batch(400009), 151)
    swarms = (batch(97), 100003)
    tile = (batch(1531), 1543)
    steps = (batch(4099), 1021)
    return [
        program(
            "sales-totals",
            SALES_TOTALS,
            FLOAT32,
            totals=Input((211, 1009), 0, 1000),
            stores=Input(sales, 0, 211, "int16"),
            products=Input(sales, 0, 1009, "int32"),
            prices=Input(sales, 0.5, 80),
            quantities=Input(sales, 1, 7, "uint8"),
        ),
        # The counts are exact, so only the division rounds.
        program(
            "retention", RETENTION, 1e-6, minutes=Input((53, batch(100003), 91), 0, 60, "uint8")
        ),
        program(
            "track-length",
            TRACK_LENGTH,
            1e-10,
            fixes=Input((batch(701), 31, 1441, 2), 47, 47.1, "float64"),
        ),
        # A knot may be off by 1e-5, and the curve is continuous, with slopes of up to 4.
        program(
            "wind-power",
            WIND_POWER,
            speeds=Input((batch(57), 721, 1441), 0, 27),
            spacing=Input((51,), 0.25, 0.75),
            curve=Input((51,), 0, 1),
        ),
        program(
            "read-trimming",
            READ_TRIMMING,
            1e-6,
            bases=Input(reads, 0, 4, "uint8"),
            qualities=Input(reads, 2, 94, "uint8"),
        ),
        program("patches", PATCHES, 0, scans=Input((batch(557), 3, 221, 331), dtype="float16")),
        program(
            "particles",
            PARTICLES,
            1e-5,
            state=Input((*swarms, 6)),
            masses=Input(swarms, 0.5, 2),
            wind=Input((swarms[0], 3)),
            gravity=Input((3,), -9.8, 0),
        ),
        program(
            "activity-features",
            ACTIVITY_FEATURES,
            FLOAT32,
            accelerations=Input((batch(223), 1439, 125, 3), -20, 20),
        ),
        # With a tolerance, since float32 may break a near tie the other way.
        program(
            "greenest-pixel",
            GREENEST_PIXEL,
            scenes=Input((23, 6, *tile), 1, 10000, "int16"),
            cloud_cover=Input((23, *tile), 0, 101, "uint8"),
        ),
        program(
            "policy-loss",
            POLICY_LOSS,
            FLOAT32,
            actions=Input((*steps, 19), -0.3, 0.3),
            means=Input((*steps, 19), -0.3, 0.3, "float16"),
            log_spread=Input((19,), -0.02, 0.02),
            old_log_density=Input(steps, -18.5, -17.5),
            advantages=Input(steps),
        ),
    ]

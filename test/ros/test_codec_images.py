"""What a task file's cameras make of each encoding."""

import io
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image as Picture
from sensor_msgs.msg import CompressedImage, Image

from rtrl_ros.config import TaskConfig
from rtrl_ros.ros.codec import Malformed, make_decoder, serialize

BASE = {"topic": "cmd_vel", "type": "geometry_msgs/Twist", "fields": ["linear.x"], "low": -1, "high": 1}
COLOURS = np.array([[[200, 30, 60], [20, 180, 90]], [[40, 70, 220], [128, 128, 128]]], np.uint8)
SCENE = COLOURS.repeat(16, 0).repeat(24, 1)  # four flat quarters


def camera(shape, type="Image", **sensor):
    sensors = {"it": {"topic": "image", "type": f"sensor_msgs/{type}", "shape": shape} | sensor}
    return make_decoder(TaskConfig(dt=0.1, sensors=sensors, actuators={"base": BASE}), "it")


def see(message, shape, **sensor):
    decoder = camera(shape, type(message).__name__, **sensor)
    frame = decoder.decode(serialize(message))
    assert (frame.shape, frame.dtype) == (decoder.layout.shape, decoder.layout.dtype)
    return frame


def raw(pixels, encoding, padding=3):
    rows = [row.tobytes() + b"\xee" * padding for row in pixels]
    height, width = pixels.shape[:2]
    big = pixels.dtype.byteorder == ">"
    return Image(
        height=height,
        width=width,
        encoding=encoding,
        is_bigendian=big,
        step=len(rows[0]),
        data=b"".join(rows),
    )


def compressed(pixels, kind, format=None, header=b""):
    file = io.BytesIO()
    Picture.fromarray(pixels).save(file, kind, quality=98, subsampling=0)
    return CompressedImage(format=format or kind, data=header + file.getvalue())


def packed(order, dtype):
    planes = [SCENE[..., "rgb".index(c)] if c != "a" else np.zeros(SCENE.shape[:2], np.uint8) for c in order]
    pixels = np.dstack(planes)
    return pixels if dtype == "u1" else (pixels.astype(int) * 256 + 7).astype(dtype)


def mosaic(pattern, dtype):
    planes, pixels = packed(pattern, dtype), np.empty(SCENE.shape[:2], dtype)
    for place in range(4):
        pixels[place // 2 :: 2, place % 2 :: 2] = planes[::2, ::2, place]
    return pixels


def yuv():
    matrix = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]])
    planes = (SCENE / 255 @ matrix.T + [16, 128, 128]).round().astype(np.uint8)
    return dict(zip("yuv", planes.transpose(2, 0, 1), strict=True))


def yuv422(order):
    return np.dstack([yuv()[name][:, ::2] for name in order]).reshape(32, 48, 2)


def semiplanar(encoding, order, side):
    chroma = np.dstack([yuv()[name][::side, ::side] for name in order])
    return Image(
        height=32, width=48, encoding=encoding, step=48, data=yuv()["y"].tobytes() + chroma.tobytes()
    )


SCENES = {
    **{f"{order}8": raw(packed(order, "u1"), f"{order}8") for order in ("rgb", "bgr", "rgba", "bgra")},
    **{f"{order}16": raw(packed(order, "<u2"), f"{order}16") for order in ("rgb", "bgr", "rgba", "bgra")},
    "big-endian": raw(packed("bgr", ">u2"), "bgr16"),
    "8UC3": raw(packed("bgr", "u1"), "8UC3"),
    **{order: raw(mosaic(order, "u1"), f"bayer_{order}8") for order in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer16": raw(mosaic("rggb", "<u2"), "bayer_rggb16"),
    "yuv422": raw(yuv422("uyvy"), "yuv422"),
    "yuv422_yuy2": raw(yuv422("yuyv"), "yuv422_yuy2"),
    "nv12": semiplanar("nv12", "uv", 2),
    "nv21": semiplanar("nv21", "vu", 2),
    "nv24": semiplanar("nv24", "uv", 1),
    "jpeg": compressed(SCENE, "jpeg", "rgb8; jpeg compressed bgr8"),
    "png": compressed(SCENE, "png"),
    "png with alpha": compressed(packed("rgba", "u1"), "png"),
    "png of a mosaic": compressed(mosaic("gbrg", "u1"), "png", "bayer_gbrg8; png compressed "),
}


def test_bgr_with_padded_rows():
    message = Image(height=2, width=2, encoding="bgr8", step=8, data=bytes(range(16)))
    assert see(message, [2, 2, 3]).tolist() == [[[2, 1, 0], [5, 4, 3]], [[10, 9, 8], [13, 12, 11]]]


@pytest.mark.parametrize("name", SCENES)
def test_every_colour_encoding_shows_the_same_scene(name):
    def assert_near(frame, expected):
        np.testing.assert_allclose(frame, np.broadcast_to(expected, frame.shape), atol=3)

    message = SCENES[name]
    assert_near(see(message, [2, 2, 3]), COLOURS)
    assert_near(see(message, [32, 48, 3])[8::16, 12::24], COLOURS)
    assert_near(see(message, [64, 96, 3])[16::32, 24::48], COLOURS)
    assert_near(see(message, [3, 5, 3], crop=[17, 3, 11, 19]), COLOURS[1, 0])
    assert_near(see(message, [1, 1, 3], crop=[31, 47, 1, 1]), COLOURS[1, 1])
    assert_near(see(message, [2, 2])[..., 0], COLOURS @ [0.299, 0.587, 0.114])


def test_a_large_frame_comes_whole():
    noise = np.random.default_rng(0).integers(0, 256, (333, 500, 3), np.uint8)
    assert np.array_equal(see(compressed(noise, "png"), [333, 500, 3]), noise)


def test_grey_is_kept_or_repeated():
    grey = np.array([[1, 2], [3, 250]], np.uint8)
    wide = raw((grey * np.uint16(256)).astype(">u2"), "mono16")
    for message in raw(grey, "mono8"), raw(grey, "8UC1"), wide, compressed(grey, "png"):
        assert see(message, [2, 2, 1])[..., 0].tolist() == grey.tolist()
        assert see(message, [2, 2, 3]).tolist() == np.dstack([grey] * 3).tolist()


def test_shrinking_averages():
    stripes = np.tile(np.array([0, 200], np.uint8), (60, 40))
    assert (see(raw(stripes, "mono8"), [5, 5]) == 100).all()


@pytest.mark.parametrize("height", [1, 2, 7, 84, 359, 361])
def test_shrinking_loses_no_row_and_moves_none(height):
    one_line_a_column = np.eye(720, dtype=np.uint8) * 255
    small = see(raw(one_line_a_column, "mono8"), [height, 720])[..., 0]
    if height > 1:  # a 720th of white is black
        assert small.any(axis=0).all()
        np.testing.assert_allclose(small.argmax(axis=0), np.arange(720) * height // 720, atol=1)
    assert (see(raw(np.full((720, 4), 255, np.uint8), "mono8"), [height, 2]) == 255).all()


def test_a_frame_that_is_already_right_is_not_copied():
    payload = serialize(raw(SCENE, "rgb8", padding=0))
    assert np.shares_memory(camera([32, 48, 3]).decode(payload), np.frombuffer(payload, np.uint8))


def test_a_camera_may_change_its_size_and_encoding():
    decoder = camera([2, 2, 3])
    for message in raw(SCENE, "rgb8"), raw(COLOURS[..., ::-1], "bgr8"), SCENES["rgba8"], raw(COLOURS, "rgb8"):
        assert decoder.decode(serialize(message)).tolist() == COLOURS.tolist()


MILLIMETRES = np.array([[0, 500], [1250, 4000]], np.uint16)
INVERSE = np.array([[0, 201], [81, 26]], np.uint16)  # 100 / metres + 1


@pytest.mark.parametrize(
    "message",
    [
        raw(MILLIMETRES, "16UC1"),
        raw(MILLIMETRES.astype(">u2"), "16UC1"),
        raw(MILLIMETRES, "mono16"),
        *(raw(np.array([[bad, 0.5], [1.25, 4]], "<f4"), "32FC1") for bad in (np.nan, np.inf, -np.inf, -1)),
        raw((MILLIMETRES / 1000).astype(">f4"), "32FC1"),
        raw(np.array([[1e300, 0.5], [1.25, 4]]), "64FC1"),
        compressed(MILLIMETRES, "png"),
        compressed(MILLIMETRES, "png", "16UC1; compressedDepth png", bytes(12)),
        compressed(INVERSE, "png", "32FC1; compressedDepth", struct.pack("<iff", 0, 100, 1)),
    ],
    ids=lambda message: getattr(message, "encoding", None) or message.format,
)
def test_depth_is_metres_and_zero_where_there_is_none(message):
    frame = see(message, [2, 2, 1], depth=True)
    assert (frame.dtype, frame[..., 0].tolist()) == (np.float32, [[0, 0.5], [1.25, 4]])


def test_a_name_suggests_depth_but_never_decides_what_a_frame_means():
    named = {"shape": [2, 2], "topic": "depth_camera/image_raw"}
    assert see(raw(MILLIMETRES, "16UC1"), **named).max() == 4
    for infrared in raw(MILLIMETRES, "mono16"), compressed(MILLIMETRES, "png"):
        with pytest.raises(Malformed, match="set depth: true or false"):
            see(infrared, **named)
        assert see(infrared, **named, depth=False).max() == 4000 // 256
    with pytest.raises(Malformed, match="set depth: false"):
        see(raw(COLOURS[..., 0], "mono8"), **named)


def test_resized_depth_invents_no_surface():
    edge = MILLIMETRES.repeat(7, 0).repeat(7, 1)
    assert set(see(raw(edge, "16UC1"), [5, 5], depth=True).flat) == {0, 0.5, 1.25, 4}
    assert set(see(raw(edge, "16UC1"), [2, 2], depth=True, crop=[7, 0, 7, 7]).flat) == {1.25}


def test_the_colour_topic_of_a_depth_camera_is_colour():
    assert see(SCENES["rgb8"], [2, 2, 3], topic="depth_camera/color").dtype == np.uint8


@pytest.mark.parametrize(
    ("message", "sensor", "complaint"),
    [
        (raw(MILLIMETRES, "16UC1"), {}, "set depth: true"),
        (SCENES["rgb8"], {"depth": True}, "set depth: false"),
        (SCENES["rgb8"], {"crop": [0, 40, 8, 9]}, "crop.*32 × 48"),
        (raw(COLOURS, "hsv8"), {}, "'encoding' is 'hsv8'"),
        (raw(np.zeros((2, 3, 2), np.uint8), "yuyv"), {}, "odd"),
        (raw(np.zeros((1, 2), np.uint8), "bayer_rggb8"), {}, "at least 2"),
        (Image(encoding="rgb8"), {}, "0 × 0"),
        (Image(height=2**31, width=2**31, encoding="mono8"), {}, "pixels"),
        (Image(height=2, width=2, encoding="rgb8", step=5, data=bytes(12)), {}, "'step' is 5"),
        (Image(height=2, width=2, encoding="rgb8", step=6, data=bytes(11)), {}, "'data' has 11 bytes"),
        (CompressedImage(format="h264", data=bytes(40)), {}, "neither JPEG nor PNG"),
        (CompressedImage(format="jpeg", data=SCENES["jpeg"].data[:-30]), {}, "broken"),
        (CompressedImage(format="png", data=SCENES["png"].data[:60]), {}, "broken"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_says_why(message, sensor, complaint):
    with pytest.raises(Malformed, match=complaint):
        see(message, [2, 2], **sensor)


def png(*chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def png_header(side):
    return b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)


BLACK_PIXELS = b"IDAT" + zlib.compress(bytes(6))


def test_a_decompression_bomb_is_refused_before_it_is_unpacked():
    with pytest.raises(Malformed, match="60000 × 60000"):
        see(CompressedImage(format="png", data=png(png_header(60_000), BLACK_PIXELS)), [2, 2])
    jpeg = SCENES["jpeg"].data.tobytes()
    size_at = jpeg.index(b"\xff\xc0") + 5
    with pytest.raises(Malformed, match=r"pixels|65535"):
        see(CompressedImage(format="jpeg", data=jpeg[:size_at] + b"\xff" * 4 + jpeg[size_at + 4 :]), [2, 2])
    scan = jpeg[jpeg.index(b"\xff\xda") : -2]
    with pytest.raises(Malformed, match="scans"):
        see(CompressedImage(format="jpeg", data=jpeg[:-2] + scan * 200 + jpeg[-2:]), [2, 2])


def test_the_notes_in_a_png_are_not_unpacked():
    text = zlib.compress(bytes(1_000_000))
    notes = [b"zTXtnote%d\0\0" % number + text for number in range(50)]
    payload = serialize(CompressedImage(format="png", data=png(png_header(2), *notes, BLACK_PIXELS, b"IEND")))
    decoder = camera([2, 2], "CompressedImage")
    tracemalloc.start()
    try:
        assert not decoder.decode(payload).any()
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()

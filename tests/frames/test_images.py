import io
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from bingped import BingpedError, Proposer
from bingped.frames.images import convert_to_bgr, read_image, write_image


@pytest.fixture(scope="module")
def bgr(scene):
    return scene.image[100:340, 40:360].copy()


@pytest.fixture(scope="module")
def photo(bgr):
    return Image.fromarray(bgr[..., ::-1])


def compute_mean_error(image, reference):
    reference = np.asarray(reference.convert("RGB"))[..., ::-1]
    assert (image.shape, image.dtype) == (reference.shape, np.uint8)
    return np.abs(image.astype(int) - reference).mean()


@pytest.mark.parametrize(
    "name",
    "L.jpg CMYK.jpg CMYK.tif RGBA.png RGBA.webp RGBA.tif LA.png P.png P.tif 1.png RGB.bmp".split(),  # noqa: SIM905
)
def test_files_and_pil_images_of_every_mode_agree_with_pillow(photo, tmp_path, name):
    path = tmp_path / name
    photo.convert(path.stem).save(path)
    with Image.open(path) as reference:
        assert compute_mean_error(read_image(path), reference) <= 1
        assert compute_mean_error(convert_to_bgr(reference), reference) == 0


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bit_files_are_scaled_not_clipped(bgr, tmp_path, suffix):
    path = tmp_path / f"deep{suffix}"
    cv2.imwrite(str(path), bgr.astype(np.uint16) * 257)
    assert np.array_equal(read_image(path), bgr)
    cv2.imwrite(str(path), bgr[..., 0].astype(np.uint16) * 257)
    with Image.open(path) as gray:
        assert np.array_equal(convert_to_bgr(gray), bgr[..., [0, 0, 0]])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_rotation_tag_is_applied(photo, tmp_path, suffix, orientation):
    path, exif = tmp_path / f"phone{suffix}", Image.Exif()
    exif[0x0112] = orientation
    photo.resize((48, 32)).save(path, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes())))
    assert upright.size == ((48, 32) if orientation < 5 else (32, 48))
    assert compute_mean_error(read_image(path), upright) < 1
    assert compute_mean_error(convert_to_bgr(Image.open(io.BytesIO(path.read_bytes()))), upright) == 0


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".bmp", ".avif"])
@pytest.mark.parametrize(("fraction", "cause"), [(0, "empty"), (0.001, "damaged"), (0.6, "damaged")])
def test_truncated_file_is_an_error(photo, tmp_path, suffix, fraction, cause):
    path = tmp_path / f"cut{suffix}"
    photo.save(path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(BingpedError, match=f"cut{suffix}: .*{cause}"):
        read_image(path)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF"]),
    st.integers(0, 180),
    st.binary(max_size=4),
)
def test_damaged_header_gives_an_image_or_our_error(photo, tmp_path_factory, format, offset, noise):
    path = tmp_path_factory.getbasetemp() / "damaged"
    photo.resize((16, 16)).save(path, format)
    data = path.read_bytes()
    path.write_bytes(data[:offset] + noise + data[offset + len(noise) :])
    try:
        assert read_image(path).shape[2] == 3
    except BingpedError as error:
        assert str(path) in str(error)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 60_000])
def test_huge_image_is_rejected_before_it_is_decoded(tmp_path, monkeypatch, side):
    data = bytearray(cv2.imencode(".png", np.zeros((1, 1), np.uint8))[1])
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(BingpedError, match="limit of 150 megapixels"):
        read_image(tmp_path / "huge.png")


def encode_image(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


BIT_DEPTHS = {
    "8 bits": lambda a: a,
    "10 bits": lambda a: 4 * a + 3,
    "12 bits": lambda a: 16 * a + 5,
    "14 bits": lambda a: 64 * a + 9,
    "16 bits": lambda a: 256 * a + 77,
}


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
@pytest.mark.parametrize("depth", BIT_DEPTHS)
def test_sensor_bit_depth_is_detected(bgr, depth, suffix):
    samples = BIT_DEPTHS[depth](bgr.astype(np.uint16))
    samples[0, 0], expected = 0xFFF0, bgr.copy()  # A hot pixel.
    expected[0, 0] = 255
    assert np.array_equal(convert_to_bgr(cv2.imencode(suffix, samples)[1]), expected)
    assert np.array_equal(convert_to_bgr(samples.transpose(2, 0, 1).copy().transpose(1, 2, 0)), expected)


def test_dark_8_bit_photo_scaled_to_16_bits_stays_dark(bgr):
    for factor in (256, 257):
        assert np.array_equal(convert_to_bgr((bgr // 8).astype(np.uint16) * factor), bgr // 8)


@pytest.mark.parametrize(("base", "gain"), [(7000, 1), (16300, 1), (29000, 5), (60000, 12)])
@pytest.mark.parametrize("defect", ["none", "border", "stuck pixels", "exhaust"])
def test_thermal_band_keeps_its_contrast(bgr, base, gain, defect):
    gray = bgr[..., 1]
    samples = base + gain * gray.astype(np.uint16)
    if defect == "border":
        samples[:20] = 0
    elif defect == "stuck pixels":
        samples[:20:3, ::17], samples[1:20:3, ::17] = 12, 65000
    elif defect == "exhaust":
        samples[:20, :40] = 65400
    result = convert_to_bgr(cv2.imencode(".tif", samples)[1])[..., 0]
    assert np.corrcoef(result[20:].ravel(), gray[20:].ravel())[0, 1] > 0.995
    assert result[20:].std() > 0.95 * gray[20:].std()
    assert defect != "border" or not result[:20].any()


def test_thermal_frames_noise_is_not_magnified_and_a_small_person_shows():
    samples = np.random.default_rng(0).normal(7000, 2, (240, 320)).astype(np.uint16)
    samples[100:120, 50:58] += 90
    result = convert_to_bgr(samples).astype(float)
    assert result[:90].std() < 3 and result[100:120, 50:58].mean() - result[:90].mean() > 80


@pytest.mark.parametrize(("dtype", "base", "gain"), [("f4", -5, 0.1), ("i2", -900, 2), ("i4", 70000, 3)])
def test_tiff_of_degrees_or_signed_counts(bgr, dtype, base, gain):
    gray = bgr[..., 1]
    result = convert_to_bgr(cv2.imencode(".tif", (base + gain * gray.astype(float)).astype(dtype))[1])[..., 0]
    assert np.corrcoef(result.ravel(), gray.ravel())[0, 1] > 0.995 and result.std() > gray.std()


JPEG_OPTIONS = {"plain": {}, "progressive": {"progressive": True}, "restarts": {"restart_marker_rows": 1}}


@pytest.mark.parametrize("kind", JPEG_OPTIONS)
def test_jpeg_with_its_middle_missing_or_a_blank_end_is_an_error(photo, kind):
    data = encode_image(photo, quality=90, **JPEG_OPTIONS[kind])
    third = len(data) // 3
    for damaged in data[:third] + data[-third:], data[:third] + bytes(2 * third):
        with pytest.raises(BingpedError, match="damaged"):
            convert_to_bgr(damaged)


NONCONFORMING_EDITS = {
    "no end marker": lambda data: data[:-2],
    "half an end marker": lambda data: data[:-1],
    "zeros for an end marker": lambda data: data[:-2] + bytes(500),
    "a few spare bytes": lambda data: data[:-2] + b"\x12\x34" * 6 + data[-2:],
    "padding": lambda data: data[:-2] + bytes(500) + data[-2:],
    "a video after the end": lambda data: data + b"\0\0\0\x18ftypmp42" * 50,
    "spare bytes in the header": lambda data: data.replace(b"\xff\xdb", b"\x07" * 40 + b"\xff\xdb", 1),
    "an unknown JFIF version": lambda data: data.replace(b"JFIF\0\x01", b"JFIF\0\x03"),
    "a bad EXIF block": lambda data: data[:2] + b"\xff\xe1\0\x0cExif\0\0MM\0*" + data[2:],
}


@pytest.mark.parametrize("kind", JPEG_OPTIONS)
@pytest.mark.parametrize("defect", NONCONFORMING_EDITS)
def test_nonconforming_jpeg_decodes_to_the_same_pixels(photo, kind, defect):
    data = encode_image(photo, **JPEG_OPTIONS[kind])
    assert np.array_equal(
        convert_to_bgr(NONCONFORMING_EDITS[defect](data)), cv2.imdecode(np.frombuffer(data, np.uint8), 1)
    )


def test_png_with_a_large_profile_and_text(photo, bgr, capfd):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    text.add_text("comment", "x" * 9_000_000)
    assert np.array_equal(
        convert_to_bgr(encode_image(photo, "PNG", icc_profile=bytes(3_000_000), pnginfo=text)), bgr
    )
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", ["plain", "turned", "ten-bits"])
def test_heic_comes_out_upright(name):
    data = (Path(__file__).with_name("photos") / f"{name}.heic").read_bytes()
    image = convert_to_bgr(data)
    assert image.shape == (96, 64, 3)
    corners = image[[10, 10, -10, -10], [10, -10, 10, -10]]
    np.testing.assert_allclose(corners, [[0, 0, 255], [0, 255, 0], [255, 0, 0], [255, 255, 255]], atol=12)
    with pytest.raises(BingpedError, match="damaged"):
        convert_to_bgr(data[:-60])  # The last 36 bytes of `rotated` are EXIF, which libheif does without.


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, lambda data: np.frombuffer(data, np.uint8)])
def test_files_bytes_equal_its_path(scene_photo, wrap):
    proposer = Proposer.load("paper")
    proposals = proposer(wrap(scene_photo.read_bytes()), channels="rgb")
    assert np.array_equal(proposals.xyxy, proposer(scene_photo).xyxy)


def make_read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


SAME_PIXELS = {
    "float32": lambda a: (np.float32(a / 255), "bgr"),
    "float16": lambda a: (np.float16(a / 255), "bgr"),
    "float64 rgb view": lambda a: ((a / 255)[..., ::-1], "rgb"),
    "uint16": lambda a: (a.astype(np.uint16) * 257, "bgr"),
    "int64": lambda a: (a.astype(int), "bgr"),
    "rgb view": lambda a: (a[..., ::-1], "rgb"),
    "bgr view of rgb": lambda a: (a[..., ::-1].copy()[..., ::-1], "bgr"),
    "rgba": lambda a: (cv2.cvtColor(a, cv2.COLOR_BGR2RGBA), "rgb"),
    "bgra": lambda a: (cv2.cvtColor(a, cv2.COLOR_BGR2BGRA), "bgr"),
    "fortran": lambda a: (np.asfortranarray(a), "bgr"),
    "crop": lambda a: (np.pad(a, [(3, 4), (5, 6), (0, 0)])[3:-4, 5:-6], "bgr"),
    "flipped twice": lambda a: (a[::-1, ::-1].copy()[::-1, ::-1], "bgr"),
    "read-only": lambda a: (make_read_only(a), "bgr"),
}


@pytest.mark.parametrize("layout", SAME_PIXELS)
def test_every_array_layout_gives_the_same_boxes(bgr, layout):
    array, channels = SAME_PIXELS[layout](bgr)
    result = convert_to_bgr(array, channels)
    assert np.array_equal(result, bgr)
    assert result.flags.c_contiguous and result.flags.writeable
    proposer = Proposer.load("paper")
    assert np.array_equal(proposer(array, channels=channels).xyxy, proposer(bgr).xyxy)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.tuples(st.integers(1, 6), st.integers(1, 6), st.sampled_from([1, 3, 4])),
    st.sampled_from(["u1", "<u2", ">u2", "i4", "f2", "<f4", ">f4", "f8"]),
    st.permutations(range(3)),
    st.tuples(*[st.sampled_from([1, -1, 2, -2])] * 3),
)
def test_any_view_of_any_type_gives_its_pixels(shape, dtype, axes, steps):
    pixels = np.random.default_rng(0).integers(0, 256, shape)
    memory = np.zeros([shape[axis] * abs(steps[axis]) for axis in axes], dtype)
    view = memory.transpose(np.argsort(axes))[tuple(slice(None, None, step) for step in steps)]
    view[:] = pixels / 255 if "f" in dtype else pixels * 257 if "u2" in dtype else pixels
    np.testing.assert_array_equal(convert_to_bgr(view), np.broadcast_to(pixels[..., :3], (*shape[:2], 3)))


def test_gray_arrays_become_three_channels(bgr):
    for gray in (bgr[..., 1], bgr[..., 1:2], bgr[..., 1] / 255):
        assert np.array_equal(convert_to_bgr(gray), bgr[..., [1, 1, 1]])


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((3, 48, 64), np.uint8), "channels-first"),
        (np.zeros((2, 48, 64, 3), np.uint8), "shape"),
        (np.zeros((0, 64, 3), np.uint8), "shape"),
        (np.full((48, 64), np.nan), "NaN"),
        (np.full((48, 64), 200.0), r"0\.\.1, got 200"),
        (np.full((48, 64), -3), r"0\.\.255"),
        (np.zeros((48, 64), bool), "bool"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000, 3)), "megapixels"),
        (None, "NoneType"),
        (bytes(48 * 64 * 3), "encoded image: damaged, or not an image"),
        ("missing.jpg", "missing.jpg: No such file"),
    ],
)
def test_invalid_image_error_names_the_cause(image, cause):
    with pytest.raises(BingpedError, match=cause):
        convert_to_bgr(image)


def test_unknown_channel_order_is_rejected(bgr):
    with pytest.raises(BingpedError, match="'bgr' or 'rgb'"):
        convert_to_bgr(bgr, "hsv")


@pytest.mark.parametrize(("suffix", "max_side"), [(".JPG", 65_500), (".webp", 16_383), (".png", 1_000_000)])
def test_writing_an_image_too_wide_for_its_format_is_an_error(tmp_path, suffix, max_side):
    write_image(path := tmp_path / f"a{suffix}", np.zeros((1, max_side, 3), np.uint8))
    assert read_image(path).shape == (1, max_side, 3)
    with pytest.raises(BingpedError, match=f"{max_side + 1}x1 image .* limit is {max_side} px"):
        write_image(path, np.zeros((1, max_side + 1, 3), np.uint8))

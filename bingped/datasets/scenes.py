"""Drawn street scenes with exact labels, for the demo and for tests that need no outside data."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from bingped.boxes.geometry import convert_xyxy_to_xywh

_HORIZON = 0.42
# BGR
_SKINS = ((140, 165, 205), (110, 140, 185), (75, 105, 150), (55, 75, 110))
_HAIR = ((22, 22, 26), (30, 42, 62), (50, 80, 115))
_COATS = ((45, 40, 38), (105, 60, 35), (45, 45, 150), (55, 80, 55), (45, 70, 105), (85, 50, 80))
_TROUSERS = ((35, 32, 30), (90, 60, 42), (62, 45, 36), (55, 62, 68))
_WALLS = ((160, 180, 195), (135, 150, 185), (180, 180, 178), (170, 195, 205))
# A person is drawn this large and then shrunk, which gives the soft edges of a photo.
_SPRITE_HEIGHT = 400


@dataclass(frozen=True, eq=False)
class Scene:
    """A BGR `image`, and (N, 4) `xyxy` boxes that are tight around each person."""

    image: np.ndarray
    xyxy: np.ndarray


def draw_scene(seed: int = 0, width: int = 640, height: int = 480, people: int = 4) -> Scene:
    """A street with `people` walkers side by side, each whole and in view. A seed fixes the scene.

    People are a fifth to a half of the frame tall, and smaller where that many would not fit.
    """
    rng = np.random.default_rng(seed)
    image = _draw_street(rng, width, height).astype(np.float32)
    boxes = np.empty((people, 4))
    for index in range(people):
        sprite, slot_width = _draw_person(rng), width // people
        sprite_height = max(
            1, int(min(rng.uniform(0.2, 0.5) * height, slot_width * sprite.shape[0] / sprite.shape[1]))
        )
        sprite_width = max(1, sprite_height * sprite.shape[1] // sprite.shape[0])
        sprite = cv2.resize(sprite, (sprite_width, sprite_height), interpolation=cv2.INTER_AREA)
        x = index * slot_width + int(rng.uniform(0.2, 0.8) * max(0, slot_width - sprite_width))
        y = int(
            _HORIZON * height - 0.05 * sprite_height
        )  # A camera at eye level sees every head on the horizon.
        patch = image[y : y + sprite_height, x : x + sprite_width]
        patch[:] = patch * (1 - sprite[..., 3:] / 255) + sprite[..., :3]
        boxes[index] = x, y, x + sprite_width, y + sprite_height
    image = cv2.GaussianBlur(image, (3, 3), 0.6) + 2 * rng.standard_normal((height, width, 1), np.float32)
    return Scene(image.clip(0, 255).astype(np.uint8), boxes)


def write_dataset(
    directory: Path, count: int = 20, seed: int = 0, width: int = 640, height: int = 480, people: int = 4
) -> Path:
    """Write `count` scenes as `images/scene_000.jpg`... and return their COCO `annotations.json`.

    Image `i` has id `i + 1` and is `draw_scene(seed + i)`.
    """
    (directory / "images").mkdir(parents=True, exist_ok=True)
    images: list[dict] = []
    annotations: list[dict] = []
    for index in range(count):
        scene, name = draw_scene(seed + index, width, height, people), f"scene_{index:03d}.jpg"
        (directory / "images" / name).write_bytes(cv2.imencode(".jpg", scene.image)[1].tobytes())
        images.append({"id": index + 1, "file_name": name, "width": width, "height": height})
        for box in convert_xyxy_to_xywh(scene.xyxy).tolist():
            ids = {"id": len(annotations) + 1, "image_id": index + 1, "category_id": 1}
            annotations.append({**ids, "bbox": box, "area": box[2] * box[3], "iscrowd": 0})
    labels = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    path = directory / "annotations.json"
    path.write_text(json.dumps({"info": {"description": "Street scenes drawn by bingped"}, **labels}))
    return path


def _draw_street(rng: Generator, width: int, height: int) -> np.ndarray:
    image = np.empty((height, width, 3), np.uint8)
    image[:] = np.linspace((228, 200, 170), (255, 255, 255), height)[:, None]

    def fill_rectangle(left: float, top: float, right: float, bottom: float, color: ArrayLike) -> None:
        image[int(top * height) : int(bottom * height), int(left * width) : int(right * width)] = color

    ground, left = _HORIZON + 0.05, 0.0
    while left < 1:
        right, roof = left + rng.uniform(0.2, 0.36), rng.uniform(0.03, 0.2)
        wall = rng.choice(_WALLS) * rng.uniform(0.92, 1.08)
        fill_rectangle(left, roof, right, ground, wall)
        fill_rectangle(left, roof, right, roof + 0.012, 0.7 * wall)
        for y in np.arange(roof + 0.04, ground - 0.1, 0.075):
            for x in np.arange(left + 0.025, right - 0.05, 0.06):
                fill_rectangle(x, y, x + 0.036, y + 0.04, (150, 135, 122) * rng.uniform(0.8, 1.15, 1))
        left = right
    fill_rectangle(0, ground, 1, 0.56, (128, 124, 122))
    for x in np.arange(rng.uniform(0, 0.1), 1, 0.18):
        fill_rectangle(x, 0.51, x + 0.08, 0.516, (205, 205, 205))
    fill_rectangle(0, 0.56, 1, 1, rng.uniform(155, 185) + np.array([0, 4, 9]))
    for y in 0.56 + 0.44 * np.linspace(0, 0.95, 7) ** 1.7:
        fill_rectangle(0, y, 1, y + 0.003, (145, 148, 152))
    return (image * _make_smooth_noise(rng, width, height, 12, 0.025)).clip(0, 255)


def _draw_person(rng: Generator) -> np.ndarray:
    """A tightly cropped BGRA walker, colors premultiplied. Lengths are fractions of the body's height."""
    size = _SPRITE_HEIGHT
    sprite = np.zeros((size + 8, size, 4), np.uint8)
    skin, hair, coat, trousers = (
        np.asarray(rng.choice(c)) * rng.uniform(0.9, 1.2) for c in (_SKINS, _HAIR, _COATS, _TROUSERS)
    )

    def to_pixels(points: ArrayLike) -> np.ndarray:
        return ((np.asarray(points) + np.array([0.5, 0.005])) * size).astype(np.int32)

    def fill_ellipse(x: float, y: float, radius_x: float, radius_y: float, color: np.ndarray) -> None:
        axes = int(radius_x * size), int(radius_y * size)
        cv2.ellipse(sprite, to_pixels((x, y)).tolist(), axes, 0, 0, 360, (*color, 255), cv2.FILLED)

    def draw_limb(joints: list[tuple[float, float, float]], color: np.ndarray) -> None:
        """A tapering tube through joints of x, y and radius, lighter along the side that faces the sun."""
        x, y, radius = np.array(joints).T
        for joint in joints:
            fill_ellipse(*joint, joint[2], color)
        for low, high, light in ((-1, 1, 1.0), (-0.75, 0.35, 1.13), (-0.55, -0.05, 1.26)):
            outline = np.vstack([np.c_[x + low * radius, y], np.c_[x + high * radius, y][::-1]])
            cv2.fillPoly(sprite, [to_pixels(outline)], (*np.minimum(color * light, 255), 255))

    stride, build, trailing = rng.uniform(0.05, 0.13), rng.uniform(0.9, 1.08), int(rng.choice((-1, 1)))
    for side in (trailing, -trailing):
        foot, lift = side * stride, rng.uniform(0.01, 0.04) * (side == trailing)
        knee = side * 0.03 + 0.4 * foot - 0.01 * trailing
        leg = [(side * 0.04, 0.5, 0.052), (knee, 0.72, 0.037), (foot, 0.94 - lift, 0.026)]
        draw_limb(leg, trousers * (0.8 if side == trailing else 1))
        fill_ellipse(foot - 0.014 * trailing, 0.978 - lift, 0.042, 0.021, np.full(3, 28.0))
    draw_limb([(0, 0.11, 0.024), (0, 0.16, 0.028)], 0.75 * skin)
    torso = [(-0.03, 0.145), (-0.105, 0.185), (-0.085, 0.38), (-0.098, 0.53)]
    torso += [(-x, y) for x, y in reversed(torso)]
    cv2.fillPoly(sprite, [to_pixels(np.multiply(torso, (build, 1)))], (*coat, 255))
    draw_limb([(0, 0.2, 0.008), (0.004, 0.51, 0.006)], coat * rng.choice((0.6, 1.5)))
    for side in (-1, 1):
        elbow, wrist = side * rng.uniform(0.115, 0.135) * build, side * rng.uniform(0.11, 0.16) * build
        fill_ellipse(wrist, 0.51, 0.018, 0.032, skin)
        draw_limb(
            [(side * 0.092 * build, 0.205, 0.033), (elbow, 0.35, 0.028), (wrist, 0.47, 0.021)], 0.85 * coat
        )
    face = -0.008 * trailing
    fill_ellipse(0, 0.055, 0.051, 0.056, hair)
    fill_ellipse(face, 0.082, 0.04, 0.052, skin)
    for x, y, radius_x in ((-0.017, 0.068, 0.009), (0.017, 0.068, 0.009), (0, 0.108, 0.014)):
        fill_ellipse(1.5 * face + x, y, radius_x, 0.004, 0.55 * skin)

    x, y, sprite_width, sprite_height = cv2.boundingRect(sprite[..., 3].copy())
    cropped = sprite[y : y + sprite_height, x : x + sprite_width].astype(np.float32)
    cropped[..., :3] *= _make_smooth_noise(rng, sprite_width, sprite_height, 18, 0.1)  # Folds in the cloth.
    return cropped


def _make_smooth_noise(rng: Generator, width: int, height: int, cells: int, strength: float) -> np.ndarray:
    """(height, width, 1) smooth random factors around 1."""
    coarse = 1 + strength * rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]

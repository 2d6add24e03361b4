"""The lists of images and categories in COCO JSON, which labels have and results may have."""

from typing import Any

from bingped.datasets.parsing.sizes import Size


def get_image_name(image: dict[str, Any]) -> str:
    """The path of an entry of `images`, with forward slashes. An entry without a name gives its id."""
    if name := image.get("file_name"):
        return str(name).replace("\\", "/")
    if name := image.get("im_name"):  # Cityscapes keeps each city's images in a directory of its own.
        return (
            f"{name.partition('_')[0]}/{name}" if "leftImg8bit" in name and "/" not in name else name.strip()
        )
    return str(image.get("coco_url") or image.get("id", "")).rpartition("/")[2]


def get_image_size(image: dict[str, Any]) -> Size | None:
    """The width and height that an entry of `images` states, if it does."""
    width, height = int(float(image.get("width") or 0)), int(float(image.get("height") or 0))
    return (width, height) if width > 0 and height > 0 else None


def get_class_names(document: dict[str, Any]) -> dict[Any, str]:
    """Class names by id. The empty root category that Roboflow adds is omitted."""
    categories = document.get("categories") or ()
    parents = {category.get("supercategory") for category in categories}
    roots = {
        category["id"]
        for category in categories
        if category.get("supercategory") == "none" and category.get("name") in parents
    }
    if roots:
        roots -= {annotation.get("category_id") for annotation in document.get("annotations") or ()}
    return {category["id"]: str(category["name"]) for category in categories if category["id"] not in roots}

"""Which class names mean a person, and which a region to ignore."""

from collections.abc import Iterable

# Singular, and without spaces: see `_to_singular_key`. "pedestrain" is common in converted data sets.
_PERSON = {"person", "pedestrian", "pedestrain", "human", "ped"}
_REGION = {
    *("people", "person?", "crowd", "group", "persongroup", "peoplegroup", "groupofpeople"),
    *("rider", "sittingperson", "personsitting", "otherperson", "person(other)", "partiallyvisibleperson"),
    *("sittingpeople", "peoplesitting", "otherpeople"),
    *("ignore", "ignored", "ignoreregion", "ignoredregion", "dontcare", "don'tcare"),
}


def normalize_class_name(name: str) -> str:
    """Return "sitting person" for Sitting_Person and sitting-person."""
    return name.strip().casefold().replace("_", " ").replace("-", " ")


def get_ignore_flags(
    names: Iterable[str], person: Iterable[str] = (), extra_regions: Iterable[str] = ()
) -> dict[str, bool]:
    """Map each of `names` that is a person to False, and each ignore region to True. Others are omitted.

    If `person` names the classes that are people, the default names for a person become ignore regions.
    `extra_regions` are further singular names of ignore regions.
    """
    keys = {name: _to_singular_key(name) for name in names}
    if requested := set(map(normalize_class_name, person)):
        people = {name for name in keys if normalize_class_name(name) in requested}
    else:
        # Beside a class for single persons, "people" is a group. On its own it is the name for a person.
        person_keys = _PERSON if _PERSON & set(keys.values()) else {"people"}
        people = {name for name, key in keys.items() if key in person_keys}
    known_keys = {*_PERSON, *_REGION, *extra_regions}
    return {name: name not in people for name, key in keys.items() if name in people or key in known_keys}


def _to_singular_key(name: str) -> str:
    """Return "ignoreregion" for "Ignore_Regions", "ignore region" and "IgnoreRegion"."""
    return "".join(word.removesuffix("s") for word in normalize_class_name(name).split())

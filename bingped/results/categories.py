"""Selection of the result categories that are people."""

from collections.abc import Callable

from bingped.datasets import Dataset
from bingped.datasets.parsing.classes import get_ignore_flags, normalize_class_name
from bingped.datasets.parsing.text import normalize_id
from bingped.results.entries import MismatchError, ResultFile

# The boxes of a class do not match this many labelled people by chance.
_MIN_MATCH_COUNT = 10


def select_person_categories(
    results: ResultFile, dataset: Dataset, requested: int | str | None, count_matches: Callable[[str], int]
) -> set[str]:
    """The categories of `results` that are people.

    `requested` takes precedence. Otherwise the class names decide, or else the class ids. If they are
    ambiguous, the error asks for `--category`. `count_matches` counts the labelled people that a category's
    boxes match.
    """
    present = {entry.category for entry in results.entries if entry.category is not None}
    if not present:
        return present
    names = {category: category for category in present if not category.isdecimal()} | dict(results.classes)
    listed = [
        f"{category} ({names[category]})" if names.get(category, category) != category else category
        for category in _sort_categories(present)
    ]
    reason = f"its categories are {', '.join(listed[:10])}{', ...' * (len(listed) > 10)}"
    if requested is not None:
        words = {normalize_id(normalize_class_name(word)) for word in str(requested).split(",")}
        selected = {
            category
            for category in present
            if words & {category, normalize_class_name(names.get(category, category))}
        }
    elif names:
        selected = set()
        for person in (dataset.person_names, ()):
            flags = get_ignore_flags(names.values(), person)
            selected = selected or {category for category, name in names.items() if flags.get(name) is False}
    else:
        selected = set(map(str, _infer_person_ids(set(map(int, present)), results.first_class, dataset)))
        if len(present) == 1 and not selected and present <= {"0", "1"}:  # A detector of people alone.
            selected = {category for category in present if count_matches(category) >= _MIN_MATCH_COUNT}
        elif selected and len(present) > 1:
            match_counts = {category: count_matches(category) for category in _sort_categories(present)}
            best = max(match_counts, key=match_counts.__getitem__)
            if (
                match_counts[best]
                >= max(_MIN_MATCH_COUNT, 2 * sum(match_counts[category] for category in selected))
                and best not in selected
            ):
                reason, selected = (
                    f"category {best} matches more people than {min(selected)} does",
                    set(),
                )
    if not selected:
        people = " and ".join(_sort_categories(set(map(normalize_id, dataset.person_ids))))
        label_hint = f", and the labels' person is {people}" if people else ""
        raise MismatchError(f"{reason}{label_hint}; say which one is a person with --category")
    return selected


def _infer_person_ids(present: set[int], first_class: int | None, dataset: Dataset) -> set[int]:
    """The people among the class numbers `present`, whose count starts at `first_class` if that is known.

    Tools number classes in different ways. Each applicable convention gives a candidate set of ids. If the
    candidates that occur in `present` disagree, the result is empty.
    """
    ids = {int(id) for id in map(normalize_id, dataset.person_ids) if id.isdecimal()}
    known = sorted(int(id) for id in map(normalize_id, dataset.classes) if id.isdecimal())
    first_class = 0 if 0 in present and (first_class is not None or dataset.format == "YOLO") else first_class
    if dataset.format == "YOLO":
        if first_class is None and len(known) in present:
            first_class = 1
        candidates = [
            {id + start for id in ids} for start in ((0, 1) if first_class is None else (first_class,))
        ]
        if (
            known and max(present) - (first_class != 0) > known[-1]
        ):  # Another model's classes, such as COCO's.
            candidates.append({int(first_class != 0)})
    elif first_class == 0:
        # A model that learned these labels has their order. Others have COCO's, with the person first.
        class_indices = {index for index, id in enumerate(known) if id in ids} or {id - 1 for id in ids}
        candidates = [class_indices, {0}]
    else:
        others = {int(id) for id in map(normalize_id, dataset.other_ids) if id.isdecimal()}
        default_ids = {0, 1} - others - ids
        if normalize_id(dataset.category_id).isdecimal() and not ids:
            default_ids.add(int(normalize_id(dataset.category_id)))
        candidates = [ids, *({id} for id in default_ids)]
        if known[:1] == [0] and 0 not in present and max(present) == known[-1] + 1:
            candidates.append({id + 1 for id in ids})
    consistent = {frozenset(candidate & present) for candidate in candidates if candidate & present}
    return set(*consistent) if len(consistent) == 1 else set()


def _sort_categories(categories: set[str]) -> list[str]:
    return sorted(categories, key=lambda category: category.zfill(20))

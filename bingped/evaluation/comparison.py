"""The summaries of several result files, side by side."""

from collections.abc import Sequence

from bingped.evaluation.report import TRACKING_COLUMNS, Summary
from bingped.runtime.tables import Interval, Row, format_text_table

DECIMALS = 2


def format_summaries(summaries: Sequence[Summary], iou: float = 0.5) -> str:
    """The comparison on one subset, for a terminal."""
    first = summaries[0]
    border = ", border rule" if first["border_rule"] else ", no border rule"
    caveat = " (not the Caltech benchmark)" * (first["protocol"] == "custom")
    header = [
        f"Labels:   {first['labels']} ({first['format']})",
        f"Protocol: {first['protocol']}{caveat}{border}",
        f"Subset:   {first['subset']}: {first['images']} images, "
        f"{first['people']} people, {first['ignored']} ignored",
    ]
    detections = [
        {
            "As detections (%)": summary["results"],
            **_make_detection_row(summary, summaries),
            "boxes": summary["boxes"],
        }
        for summary in summaries
    ]
    tracks = _make_tracking_rows(summaries)
    tables = [
        format_text_table(rows, DECIMALS)
        for rows in (tracks, detections, *_make_proposal_rows(summaries, iou))
        if rows
    ]
    shared = [
        note for note in first["notes"] if len(summaries) > 1 and all(note in s["notes"] for s in summaries)
    ]
    notes = [f"Note: each file: {note}." for note in shared]
    notes += [
        f"Note: {summary['results']}: {note}."
        for summary in summaries
        for note in summary["notes"]
        if note not in shared
    ]
    return "\n\n".join(filter(None, ["\n".join(header), *tables, "\n".join(notes)]))


def make_table_rows(subsets: Sequence[Sequence[Summary]], recall_iou: float | None = None) -> list[Row]:
    """The table for a paper: a row for each subset and method. `recall_iou` adds each budget's recall."""
    return [
        {
            **({"subset": summary["subset"]} if len(subsets) > 1 else {}),
            "method": summary["results"],
            **{
                TRACKING_COLUMNS[key]: summary["tracking"][key]
                for key in (("idf1", "mota", "hota", "id_switches") if "tracking" in summary else ())
            },
            **_make_detection_row(summary, summaries),
            **{
                f"recall@{metrics['budget']}, IoU {recall_iou:g}": metrics["recall_by_iou"][f"{recall_iou:g}"]
                for metrics in (summary["proposals"] if recall_iou else ())
            },
        }
        for summaries in subsets
        for summary in summaries
    ]


def _make_tracking_rows(summaries: Sequence[Summary]) -> list[Row]:
    """Return a row for each tracker and sequence, and one for the combination of several sequences."""
    rows = []
    for summary in summaries:
        if tracking := summary.get("tracking"):
            sequences = list(tracking["sequences"].items())
            for name, metrics in [*sequences, ("combined", tracking)] if len(sequences) > 1 else sequences:
                values = {header: metrics[key] for key, header in TRACKING_COLUMNS.items()}
                rows.append({"As tracks (%)": summary["results"], "sequence": name, **values})
    return rows


def _make_detection_row(summary: Summary, summaries: Sequence[Summary]) -> Row:
    """The detection measures of one of the `summaries`."""
    row = {"log-average miss rate": summary["miss_rate"]}
    if "miss_rate_interval" in summary:
        row["95% interval"] = Interval(*summary["miss_rate_interval"])
    if "difference" in summaries[-1]:
        row[f"minus {summaries[0]['results']}"] = summary.get("difference")
        row["its 95% interval"] = (
            Interval(*summary["difference_interval"]) if "difference" in summary else None
        )
    metrics = f" at {summary['score']:g}" if "score" in summary else ""
    rates = {f"{name}{metrics}": summary[name.lower()] for name in ("precision", "recall", "FPPI")}
    return row | {"AP": summary["average_precision"]} | rates


def _make_proposal_rows(summaries: Sequence[Summary], iou: float) -> tuple[list[Row], list[Row]]:
    """The tables of recall by IoU and by height, each with a row for each method and budget."""
    by_iou, by_height = [], []
    for summary in summaries:
        for budget_metrics in summary["proposals"]:
            budget = budget_metrics["budget"]
            budget_label = (
                budget if budget <= summary["most_boxes"] else f"{budget} (has {summary['most_boxes']})"
            )
            recalls = {
                f"recall, IoU {t:g}": budget_metrics["recall_by_iou"][f"{t:g}"]
                for t in sorted({0.5, 0.7, iou})
            }
            means = {"average recall": budget_metrics["average_recall"], "MABO": budget_metrics["mabo"]}
            by_iou.append(
                {"As proposals (%)": summary["results"], "budget": budget_label, **recalls, **means}
            )
            heights = {
                f"{name} px ({metrics['people']})": metrics["recall"]
                for name, metrics in budget_metrics["recall_by_height"].items()
            }
            by_height.append(
                {f"Recall by height, IoU {iou:g}": summary["results"], "budget": budget_label, **heights}
            )
            if budget >= summary["most_boxes"]:
                break  # Larger budgets would repeat the row.
    return by_iou, by_height

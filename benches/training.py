"""`hz train` on grocery: its figures, its time, and classes that it has not seen."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from measure import Row, command


def figures(name: str, gallery: Path, queries: Path, key: str) -> Row:
    found = command("eval", gallery, queries, "--set", key)
    ranked = f"mAP {100 * found['map']:.1f}, Rank-1 {100 * found['rank1']:.1f}"
    return name, ranked, f"accuracy {100 * found['accuracy']:.1f}", f"{found['false_alarm_rate']:.2f} false alarms"


def training(data: Path) -> Iterator[Row]:
    gallery, queries = data.resolve() / "grocery/gallery", data.resolve() / "grocery/query"
    with tempfile.TemporaryDirectory() as scratch:
        head, seen, unseen = (Path(scratch, name) for name in ("head", "seen", "unseen"))
        seconds = command("train", gallery, "--out", head)["seconds"]
        yield "training, beside its extraction", f"{seconds['training']:.0f} s", f"{seconds['extraction']:.0f} s", ""
        yield figures("the default head", gallery, queries, f"head={head}")

        # Every third class is left out of training, and its queries meet the whole gallery.
        for place, name in enumerate(sorted(path.name for path in gallery.iterdir())):
            folder, source = (unseen, queries) if place % 3 == 1 else (seen, gallery)
            folder.mkdir(exist_ok=True)
            (folder / name).symlink_to(source / name)
        command("train", seen, "--out", head)
        for name, key in (
            ("with the head", f"head={head}"),
            ("builtin", "profile=builtin"),
            ("hybrid", "profile=hybrid"),
        ):
            yield figures(f"ten classes left out, {name}", gallery, unseen, key)

        command("train", gallery, "--out", head, "--kind=delf")
        yield figures("the head delf, under delg", gallery, queries, f"head={head}")

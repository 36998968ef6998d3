"""From a stream of samples to view features: take what the store has, and encode the rest once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
import xxhash
from torch import Tensor
from torch.utils.data import Dataset

from dance_lightning.data.images import UnreadableImage, read_bytes
from dance_lightning.data.samples import ImageSet, Sample
from dance_lightning.data.views import PIXELS_VERSION, RANDOM_VIEWS_VERSION, ViewMaker, ViewPlan, render
from dance_lightning.files import digest
from dance_lightning.store import FeatureStore

PROBES = 64  # images looked up to estimate how much of a stream is stored


@dataclass
class Entry:
    """One key of the store. View 0 has its own, which all recipes share; views 1, 2, ... have another."""

    key: str
    rows: list[np.ndarray]  # [n, d] blocks: what was stored, then what was encoded
    missing: range  # the views still to encode


@dataclass
class Item:
    """One sample on its way to the method."""

    sample: Sample
    entries: list[Entry] = field(default_factory=list)
    error: str | None = None  # carried, not raised: its batch mates are still encoded and stored

    def features(self) -> Tensor:
        """``[V, d]`` float16, exactly as stored."""
        return torch.from_numpy(np.concatenate([block for entry in self.entries for block in entry.rows]))


@dataclass
class Batch:
    items: list[Item]
    plans: list[ViewPlan]  # of every missing view of every item, in order
    end: int  # the stream position after its last item

    def encode(self, encode_images: Callable[[Tensor], np.ndarray], store: FeatureStore) -> None:
        """Make and encode the missing views, and store them."""
        if not self.plans:
            return
        entries = [entry for item in self.items for entry in item.entries if entry.missing]
        ends = np.cumsum([len(entry.missing) for entry in entries])
        for entry, block in zip(entries, np.split(encode_images(render(self.plans)), ends[:-1]), strict=True):
            entry.rows.append(block)
            store.put(entry.key, np.concatenate(entry.rows))


@dataclass
class FeatureBatches(Dataset[Batch]):
    """Indexed by a range of stream positions. Does the work that needs no model, so it can run in loader workers."""

    images: ImageSet
    stream: Sequence[Sample]
    views: int
    make_views: ViewMaker
    encoder_key: str
    store: FeatureStore

    def __getitem__(self, positions: range) -> Batch:
        items, plans = [], []
        for position in positions:
            sample = self.stream[position]
            try:
                # The bytes that name the features are the bytes that are decoded, even if the file changes meanwhile.
                content = read_bytes(self.images.folder / sample.path)
                entries = self._look_up(sample, content)
                if missing := [view for entry in entries for view in entry.missing]:
                    plans.append(self.make_views.plan(self.images.load(sample, content), missing))
                items.append(Item(sample, entries))
            except UnreadableImage as error:
                items.append(Item(sample, error=str(error)))
        return Batch(items, plans, positions.stop)

    def estimate_missing_views(self) -> int:
        """How many views the whole stream still needs encoded, judged from evenly spaced images."""
        probes = np.linspace(0, len(self.stream) - 1, min(PROBES, len(self.stream))).round().astype(int)
        missing = 0
        for sample in (self.stream[position] for position in probes):
            try:
                entries = self._look_up(sample, read_bytes(self.images.folder / sample.path))
            except UnreadableImage:
                continue  # reported when the stream reaches it
            missing += sum(len(entry.missing) for entry in entries)
        return round(missing * len(self.stream) / len(probes))

    def _look_up(self, sample: Sample, content: bytes) -> list[Entry]:
        image = xxhash.xxh3_128_hexdigest(content)
        plain = digest("image", self.encoder_key, PIXELS_VERSION, image, self.images.exif, sample.corruption)
        entries = [self._entry(plain, range(1))]
        if self.views > 1:
            others = digest(plain, RANDOM_VIEWS_VERSION, self.make_views.recipe, self.make_views.seed)
            entries.append(self._entry(others, range(1, self.views)))
        return entries

    def _entry(self, key: str, wanted: range) -> Entry:
        stored = self.store.get(key)
        if stored is None:
            return Entry(key, [], wanted)
        return Entry(key, [stored[: len(wanted)]], wanted[len(stored) :])

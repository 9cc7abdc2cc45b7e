"""Values in a file that only grows, read when they are wanted; and maps of them that share their pages.

A page is JSON. Whatever refers to one has its place and checksum, so the manifest vouches for them all.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from xxhash import xxh3_64_intdigest

from oncedb.errors import FileError
from oncedb.storage.catalog.json_form import MALFORMED, as_int, as_text, require
from oncedb.storage.media.medium import File

T = TypeVar("T")

_BUCKETS = 64
_LONGEST_PAGE = 1 << 30
_encoded = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Place(NamedTuple):
    start: int
    length: int
    checksum: int

    @staticmethod
    def of(raw: Any) -> Place:
        start, length, checksum = raw
        return Place(as_int(start, 0, 2**62), as_int(length, 1, _LONGEST_PAGE), as_int(checksum, 0, 2**64))


class Page(Generic[T]):
    """Its value never changes. Where it is stored does: at its first commit, and with each new file."""

    def __init__(self, value: T | None = None) -> None:
        self._value = value
        self._decode: Callable[[Any], T] | None = None
        self.home: tuple[File, Place] | None = None

    @staticmethod
    def at(file: File, raw_place: Any, decode: Callable[[Any], T]) -> Page[T]:
        page = Page[T]()
        page._decode, page.home = decode, (file, Place.of(raw_place))
        return page

    @property
    def value(self) -> T:
        if (decode := self._decode) is not None:
            assert self.home
            try:
                vars(self).setdefault("_decoded", decode(json.loads(self.stored())))
            except MALFORMED as error:
                raise FileError(f"{self.home[0].description} is damaged: {error}") from None
            self._value, self._decode = vars(self)["_decoded"], None  # the first, if two threads came
        return self._value  # type: ignore[return-value]

    def stored(self) -> bytes:
        assert self.home
        file, (start, length, checksum) = self.home
        if xxh3_64_intdigest(data := file.read(start, start + length)) != checksum:
            raise FileError(f"{file.description} is damaged: its checksum does not match")
        return data

    def or_earlier(self, earlier: Page[T] | None) -> Page[T]:
        """That one, moved here, if it is the same. Neither may refer to other pages."""
        if not (earlier and earlier.home and self.home and earlier.home[1][1:] == self.home[1][1:]):
            return self
        earlier.home = self.home
        return earlier

    def is_at(self, other: Page[T] | None) -> bool:
        return other is not None and self.home is not None and self.home == other.home


class PageWriter:
    """Collects the pages that a file lacks. They learn their places only once they are committed."""

    def __init__(self, file: File, length: int) -> None:
        self.file, self.length = file, length
        self.parts: list[bytes] = []
        self._placed: list[tuple[Page[Any], Place]] = []

    def place(self, page: Page[T], encode: Callable[[T], object], *, is_leaf: bool = True) -> Place:
        if (home := page.home) and home[0] is self.file:
            return home[1]
        data = page.stored() if home and is_leaf else _encoded(encode(page.value)).encode()
        self._placed.append((page, place := Place(self.length, len(data), xxh3_64_intdigest(data))))
        self.parts.append(data)
        self.length += len(data)
        return place

    def settle(self) -> None:
        for page, place in self._placed:
            page.home = self.file, place


class Entry(NamedTuple, Generic[T]):
    name: str  # as it is spelled
    serial: int  # entries are listed in this order
    page: Page[T]


class _Top(NamedTuple, Generic[T]):
    entries: int
    next_serial: int
    buckets: Mapping[int, Page[Mapping[str, Entry[T]]]]


class PagedMap(Mapping[str, T]):
    """Immutable, by lower-case name. Finding or changing a value takes three pages, however many it has."""

    def __init__(self, page: Page[_Top[T]] | None = None) -> None:
        self._page = page or Page(_Top(0, 0, {}))

    @staticmethod
    def at(file: File, raw_place: Any, decode: Callable[[str, Any], T]) -> PagedMap[T]:
        """`decode` is given a name, and the JSON of its value."""

        def bucket(at: int, raw: Any) -> Mapping[str, Entry[T]]:
            entries = {
                as_text(name).lower(): Entry(
                    name, as_int(serial, 0, 2**62), Page.at(file, place, partial(decode, name))
                )
                for name, serial, *place in raw
            }
            require(all(_bucket_of(key) == at for key in entries), "a name is on the wrong page")
            return entries

        def top(raw: Any) -> _Top[T]:
            count, serial, buckets = raw
            pages = {
                as_int(at, 0, _BUCKETS): Page.at(file, place, partial(bucket, at)) for at, *place in buckets
            }
            return _Top(as_int(count, 0, 2**31), as_int(serial, 0, 2**62), pages)

        return PagedMap(Page.at(file, raw_place, top))

    def place(self, writer: PageWriter, encode: Callable[[T], object]) -> Place:
        def bucket(entries: Mapping[str, Entry[T]]) -> object:
            return [[name, serial, *writer.place(page, encode)] for name, serial, page in entries.values()]

        def top(it: _Top[T]) -> object:
            places = [[at, *writer.place(page, bucket, is_leaf=False)] for at, page in it.buckets.items()]
            return [it.entries, it.next_serial, places]

        return writer.place(self._page, top, is_leaf=False)

    def entry(self, key: str) -> Entry[T] | None:
        bucket = self._page.value.buckets.get(_bucket_of(key))
        return bucket.value.get(key) if bucket else None

    def entries(self) -> list[Entry[T]]:
        every = (entry for bucket in self._page.value.buckets.values() for entry in bucket.value.values())
        return sorted(every, key=lambda entry: entry.serial)

    def __getitem__(self, key: str) -> T:
        if (entry := self.entry(key)) is None:
            raise KeyError(key)
        return entry.page.value

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self.entry(key) is not None

    def __iter__(self) -> Iterator[str]:
        return (entry.name.lower() for entry in self.entries())

    def __len__(self) -> int:
        return self._page.value.entries

    def __eq__(self, other: object) -> bool:
        return self is other or super().__eq__(other)

    __hash__ = None  # type: ignore[assignment]

    def changed(self, name: str, value: T | None, serial: int | None = None) -> PagedMap[T]:
        """With a value, or without any, under a name. It keeps its serial number unless it is given one."""
        top, key = self._page.value, name.lower()
        buckets = dict(top.buckets)
        entries = dict(page.value) if (page := buckets.pop(at := _bucket_of(key), None)) else {}
        if (old := entries.pop(key, None)) and serial is None:
            serial = old.serial
        if value is not None:
            entries[key] = Entry(name, top.next_serial if serial is None else serial, Page(value))
        if entries:
            buckets[at] = Page(entries)
        count = top.entries + (value is not None) - (old is not None)
        return PagedMap(Page(_Top(count, top.next_serial + (serial is None), buckets)))

    def sharing(self, earlier: PagedMap[T]) -> PagedMap[T]:
        """For one that has just been read: it takes over the pages that `earlier` has too."""
        if self._page.is_at(earlier._page):
            return earlier
        olds, buckets = earlier._page.value.buckets, self._page.value.buckets
        assert isinstance(buckets, dict)
        for at, bucket in buckets.items():
            if bucket.is_at(old := olds.get(at)):
                buckets[at] = old
            elif old:
                for key in bucket.value.keys() & old.value.keys():
                    name, serial, page = bucket.value[key]
                    bucket.value[key] = Entry(name, serial, page.or_earlier(old.value[key].page))
        return self

    def differences(self, earlier: PagedMap[T]) -> Iterator[tuple[Entry[T] | None, Entry[T] | None]]:
        """The old and the new entry of each name whose page is not shared."""
        if self is earlier:
            return
        olds, news = earlier._page.value.buckets, self._page.value.buckets
        for at in olds.keys() | news.keys():
            if olds.get(at) is not news.get(at):
                old, new = (each[at].value if at in each else {} for each in (olds, news))
                for key in old.keys() | new.keys():
                    was, now = old.get(key), new.get(key)
                    if not (was and now and was.page is now.page):
                        yield was, now


def _bucket_of(key: str) -> int:
    return xxh3_64_intdigest(key.encode("utf-8", "surrogatepass")) % _BUCKETS

"""Adds to a folder's CAP messages whatever has not yet been told. It never changes or rewrites a message."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from flightsw.base.errors import InputError
from ground_tools.incidents import cap
from ground_tools.incidents.cap import CapSettings, Content, Reference
from ground_tools.incidents.incident import Incident
from ground_tools.incidents.issued import Entry, Issued, Told
from ground_tools.incidents.news import News, has_news, news_of

CAP = "cap"
#: New messages wait here until the record lists them, so that a crash neither loses one nor sends two of one name.
_WAITING = ".flightsw-waiting"
_FILE_NAME = re.compile(rf"{cap.PREFIX}-(.+)-(\d{{4,}})\.xml")
_NEWS_AT_ONCE = 2000


def message_files(folder: Path) -> dict[str, dict[int, Path]]:
    """Returns the messages in a folder, by their incident's id and their number."""
    found: dict[str, dict[int, Path]] = {}
    for path in folder.glob("*.xml"):
        if match := _FILE_NAME.fullmatch(path.name):
            found.setdefault(match[1], {})[int(match[2])] = path
    return found


def post(out: Path, incidents: Sequence[Incident], issued: Issued) -> None:
    """Writes the new messages and the record of them."""
    waiting = out / _WAITING
    waiting.mkdir(exist_ok=True)
    for name, text in _new_messages(incidents, issued):
        with open(f"{waiting}/{name}.xml", "w", encoding="utf-8") as file:  # noqa: PTH123 (a Path takes longer)
            file.write(text)
    issued.write(out)
    for name in sorted(os.listdir(waiting)):  # noqa: PTH208
        _release(out, name)
    waiting.rmdir()


def recover(out: Path, issued: Issued | None) -> None:
    """Finishes a call that was cut short. Waiting messages go out if the record lists them, and else never existed."""
    for name, files in message_files(out / _WAITING).items():
        entry = issued and issued.entries.get(name)
        for number, path in sorted(files.items()):
            if entry and entry.messages and number <= entry.messages[-1].number:
                _release(out, path.name)
    shutil.rmtree(out / _WAITING, ignore_errors=True)


def _release(out: Path, name: str) -> None:
    with contextlib.suppress(FileExistsError):
        os.mkdir(f"{out}/{CAP}")  # noqa: PTH102
    os.replace(f"{out}/{_WAITING}/{name}", f"{out}/{CAP}/{name}")  # noqa: PTH105


def _new_messages(incidents: Sequence[Incident], issued: Issued) -> Iterator[tuple[str, str]]:
    """Yields each message's identifier and text, and notes it in the record.

    News that is later than the last message is told piece by piece. Whatever else was learnt, such as the rest of a
    pass or an earlier one, changes the latest news, which is then told again.
    """
    due: list[tuple[Incident, News]] = []
    for incident in filter(has_news, incidents):
        told, every = issued.entries[incident.id].told, list(news_of(incident))
        due += [
            (incident, news) for news in [each for each in every if not told or each.time_s > told.time_s] or every[-1:]
        ]
    for start in range(0, len(due), _NEWS_AT_ONCE):
        some = due[start : start + _NEWS_AT_ONCE]
        for (incident, news), content in zip(some, cap.contents(some), strict=True):
            yield from _tell(incident.id, issued.entries[incident.id], news.time_s, content, issued.settings)
    present = {incident.id for incident in incidents}
    for name, entry in issued.entries.items():
        if entry.told and name not in present:  # its pass was taken out of the folder
            yield from _tell(name, entry, entry.told.time_s, cap.cancellation(name), issued.settings)


def _tell(name: str, entry: Entry, time_s: float, content: Content, settings: CapSettings) -> Iterator[tuple[str, str]]:
    told, earlier = Told(time_s, content.digest), entry.messages
    if told == entry.told:
        return
    number, sent_s = (earlier[-1].number + 1, max(int(time_s), earlier[-1].sent_s + 1)) if earlier else (1, int(time_s))
    own = Reference(number, settings.sender, sent_s, max(int(time_s + 3600 * settings.expires_hours), sent_s + 1))
    earlier = [each for each in earlier if each.number in (1, number - 1) or (each.expires_s or sent_s) >= sent_s]
    entry.told, entry.messages = told, [*earlier, own]
    yield cap.identifier(name, number), cap.message(name, content, own, earlier, settings)


def adopt(out: Path, incidents: Sequence[Incident], issued: Issued) -> None:
    """Enters in the record the messages that release 0.2.0 wrote for these incidents. It kept no record."""
    files = message_files(out / CAP)
    for incident in (each for each in incidents if each.id in files and has_news(each)):
        entry, every = issued.entries[incident.id], list(news_of(incident))
        for number, path in sorted(files[incident.id].items()):
            text = path.read_text("utf-8", "replace")
            sent_s = _time_in(text, "sent", path)
            expires_s = _time_in(text, "expires", path) if "<expires>" in text else None
            sender = re.search("<sender>(.*)</sender>", text)
            entry.messages.append(Reference(number, sender[1] if sender else cap.PREFIX, sent_s, expires_s))
        entry.told = Told(sent_s, "")
        if number <= len(every) and int((news := every[number - 1]).time_s) == sent_s:
            (content,) = cap.contents([(incident, news)])
            same = all(parameter in content.after_expires for parameter in re.findall("<parameter>.*", text))
            entry.told = Told(news.time_s, content.digest if same else "")


def _time_in(text: str, element: str, path: Path) -> int:
    try:
        return int(datetime.fromisoformat(text.partition(f"<{element}>")[2].partition("<")[0]).timestamp())
    except ValueError:
        raise InputError(f"{path} is damaged; restore it or delete it") from None

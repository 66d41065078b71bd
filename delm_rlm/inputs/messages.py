"""Mailboxes and subtitles: a row for each mail or cue."""

import html
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from delm_rlm.errors import InputError
from delm_rlm.inputs.frames import to_column, to_part
from delm_rlm.inputs.model import Part
from delm_rlm.inputs.text import open_text

# With its date and a header after it, since writers do not always escape a body's "From ".
MAIL_START = re.compile(
    rb"^From [^\n]{0,200}\b\w{3} \w{3} +\d[^\n]{0,20}\d{4}[^\n]*\n(?=[\w-]+:)", re.MULTILINE
)
_MAIL_HEADERS = ("from", "to", "cc", "subject")
_TIMES = re.compile(r"^(?:\d+\n)?[ \t]*([\d:.,]+) *--> *([\d:.,]+).*", re.MULTILINE)
_VOICE = re.compile(r"<v(?:\.\S+)? ([^>]+)>")
_MARKUP = re.compile(r"</?[A-Za-z\d!][^<>]*>|\{\\[^{}]*\}")
_UNSEEN = re.compile(r"<(style|script|head)\b[^<]*(?:<(?!/?\1)[^<]*)*</\1>", re.IGNORECASE)


def _part(name: str, columns: dict[str, Any], *texts: str) -> Part:
    table = pa.table({title: to_column(list(cells)) for title, cells in columns.items()})
    return replace(to_part(name, table), texts=texts)


def read_mails(data: bytes, name: str, is_one: bool) -> Part:
    before, *mails = [b"", data] if is_one else MAIL_START.split(data)
    if before.strip():
        raise InputError(f"{name} is no mailbox: it does not start with a line such as 'From a@b.org DATE'.")
    titles = ("date", *_MAIL_HEADERS, "body")
    return _part(
        name, dict(zip(titles, zip(*map(_mail, mails), strict=True), strict=True)), "subject", "body"
    )


def _mail(data: bytes) -> list[str | None]:
    import email.policy  # slow to load, and every kernel's start would wait for it
    from email.utils import parsedate_to_datetime

    mail: Any = email.message_from_bytes(data, policy=email.policy.default)
    raw, date, text = {name.lower(): value for name, value in mail.raw_items()}, None, ""
    with suppress(ValueError, TypeError):
        date = parsedate_to_datetime(raw.get("date", "")).isoformat()
    if body := mail.get_body(("plain", "html")):
        try:
            text = body.get_payload(decode=True).decode(body.get_content_charset("utf-8"), "replace")
        except LookupError:
            text = body.get_payload(decode=True).decode(errors="replace")
        if body.get_content_subtype() == "html":
            text = re.sub(r"[ \t]+", " ", html.unescape(_MARKUP.sub(" ", _UNSEEN.sub("", text))))
    # As plain text: the parser of addresses fails on many real ones.
    headers = (
        str(email.policy.default.header_fetch_parse("subject", raw.get(name, ""))) for name in _MAIL_HEADERS
    )
    return [date, *headers, re.sub(r"(?m)^>(>*From )", r"\1", text.replace("\r\n", "\n"))]


def read_cues(data: bytes, name: str) -> Part:
    head, *cues = _TIMES.split(re.sub(r"\r\n?", "\n", open_text(data).read()))
    if not cues:
        raise InputError(f"{name} has no cue, with times such as 00:01.000 --> 00:03.000.")
    starts, ends, texts = cues[::3], cues[1::3], cues[2::3]
    if head.startswith("WEBVTT"):  # after an empty line come notes, and the next cue's name
        texts = [text.partition("\n\n")[0] for text in texts]
    speakers = [match and match[1] for match in map(_VOICE.search, texts)]
    words = (" ".join(html.unescape(_MARKUP.sub("", text)).split()) for text in texts)
    columns = {"start": starts, "end": ends} | ({"speaker": speakers} if any(speakers) else {})
    return _part(name, columns | {"text": words}, "text")

"""Read emails from .eml files and mbox archives."""

import re
from base64 import b64encode
from codecs import BOM_UTF8
from collections.abc import Iterator
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from html.parser import HTMLParser
from pathlib import Path

from fast_mail_parser import ParseError, parse_email

from seatrial.core.base import digest
from seatrial.core.errors import Problem
from seatrial.crm.model import Participant
from seatrial.crm.readers.cells import participant, people_in
from seatrial.crm.records import EmailRecord, SourcedRecord, email_key
from seatrial.files.text import input_error, read_bytes

# The standard library's mbox reader also splits at a sentence that starts with "From ".
_ENVELOPE = re.compile(rb"From (?:\S+ [^\n]{0,60}\d\d:\d\d[^\n]{0,40}|-? *\r?)\n")
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)
_CONTENT_TYPE = re.compile(rb"(?i)(?:[^\r\n][^\n]*\n)*?content-type:")
_NO_CHARSET = re.compile(rb"(Content-[Tt]ype: text/\w+)(?=\r?\n[^ \t])")
_ENCODED_WORD = rb"=\?[\w-]+\?[BbQq]\?[!->@-~]*\?="
_ENCODED_WORDS = re.compile(rb"%s(?:\s+%s)+" % (_ENCODED_WORD, _ENCODED_WORD))
_END_OF_HEADERS = re.compile(rb"\n\r?\n|\Z")
_MESSAGE_ID = re.compile(r"<([^<>\s]+)>")


def read_eml(path: Path) -> Iterator[SourcedRecord]:
    try:
        yield _found(read_bytes(path).removeprefix(BOM_UTF8).lstrip(), path, None)
    except ValueError as error:
        raise input_error(path, None, f"{error} Export it again, or leave it out.") from None


def read_mbox(path: Path) -> Iterator[SourcedRecord | Problem]:
    """Yield each message. An unreadable one, such as an undated draft, is reported and skipped."""
    for line, message in _messages(path):
        try:
            yield _found(_ESCAPED_FROM.sub(rb"\1", message) if b">From " in message else message, path, line)
        except ValueError as error:
            yield Problem(f"Left out. {error}", str(path), line)


def _messages(path: Path) -> Iterator[tuple[int, bytes]]:
    start, lines = 0, list[bytes]()
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if _ENVELOPE.match(line if start else line.removeprefix(BOM_UTF8)):
                if start:
                    yield start, b"".join(lines)
                start, lines = number, []
            elif start:
                lines.append(line)
            elif line.removeprefix(BOM_UTF8).strip():
                raise input_error(
                    path, number, "An mbox file starts with a line `From SENDER DATE`. Export it again."
                )
    if start:
        yield start, b"".join(lines)


def _as_one_word(words: re.Match[bytes]) -> bytes:
    """Join a header's encoded words. The parser decodes each alone, and mailers split characters between them."""
    try:
        text = str(make_header(decode_header(" ".join(words[0].decode().split()))))
    except (HeaderParseError, LookupError, ValueError):
        return words[0]
    return b"=?utf-8?B?%s?=" % b64encode(text.encode())


def _found(message: bytes, path: Path, line: int | None) -> SourcedRecord:
    if b"?=" in message and (end := _END_OF_HEADERS.search(message)):
        message = _ENCODED_WORDS.sub(_as_one_word, message[: end.start()]) + message[end.start() :]
    # Where no charset is stated, the parser would read UTF-8 as Windows-1252.
    typed = message if _CONTENT_TYPE.match(message) else b"Content-Type: text/plain\n" + message
    try:
        mail = parse_email(_NO_CHARSET.sub(rb"\1; charset=utf-8", typed), mode="lazy")
    except ParseError as error:
        raise ValueError(f"The message cannot be read: {error}.") from None
    if mail.date_parsed is None:
        raise ValueError("The message has no readable Date header.")
    headers = {name.lower(): " ".join(values) for name, values in mail.headers.items()}
    sender, *others = (
        tuple(participant(each.display_name, each.address) for each in parsed)
        or people_in(headers.get(name, ""))
        for name, parsed in {
            "from": [mail.from_] if mail.from_ else [],
            "to": mail.to,
            "cc": mail.cc,
            "bcc": mail.bcc,
        }.items()
    )
    people = (sender[0] if sender else Participant(), *(person for group in others for person in group))
    text = "\n".join(mail.text_plain).strip() or _text_of_html("\n".join(mail.text_html))
    body = "\n".join(each.rstrip() for each in text.splitlines())
    own = headers.get("message-id", "").strip("<> ") or digest([mail.date_parsed, people, mail.subject, body])
    earlier = _MESSAGE_ID.findall(f"{headers.get('references', '')} {headers.get('in-reply-to', '')}")
    record = EmailRecord(mail.date_parsed, people, (own, *earlier), " ".join(mail.subject.split()), body)
    return SourcedRecord(record, email_key(own), str(path), line)


class _PageText(HTMLParser):
    _BREAKS = frozenset({"br", "p", "div", "li", "tr", "blockquote", "h1", "h2", "h3", "h4"})

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._hidden = tag in ("style", "script", "title")

    def handle_endtag(self, tag: str) -> None:
        self._hidden = False
        self.pieces.append("\n" if tag in self._BREAKS else " " if tag in ("td", "th") else "")

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.pieces.append(data.replace("\n", " "))


def _text_of_html(html: str) -> str:
    page = _PageText()
    page.feed(html)
    page.close()
    return "\n".join(" ".join(line.split()) for line in "".join(page.pieces).split("\n") if line.strip())

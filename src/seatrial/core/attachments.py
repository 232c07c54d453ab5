"""The images and PDFs that a case gives the agent with its input."""

import binascii
import re
from typing import ClassVar

from seatrial.core.base import Json, Name, Spec

PDF = "application/pdf"
MAX_CASE_MB = 10
MAX_SUITE_MB = 500
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    PDF: rb"%PDF-",
}


class Attachment(Spec, frozen=True):
    """A PNG, JPEG, GIF or WebP image, or a PDF. Text alone names its file."""

    shorthand: ClassVar[str] = "file"

    file: Name | None = None
    """Its path, relative to the suite file. In a loaded suite, `name` and `data` take its place."""
    name: Name | None = None
    """The name that the agent sees. Unset, the file's own, without its folder."""
    data: Name | None = None
    """Its content in base64, in place of `file`."""

    def __post_init__(self) -> None:
        if bool(self.file) == bool(self.data) or (self.data and not self.name):
            raise ValueError("Give an attachment a `file`, or else a `name` and its `data` in base64.")
        if self.name and (re.search(r"[/\\\0-\x1f]", self.name) or not self.name.strip(".")):
            raise ValueError(f"{self.name!r} is not a file's name. Write one such as receipt.png.")

    @property
    def media_type(self) -> str | None:
        """By its content, whatever its name says. None if it is of no kind that can be attached."""
        head = binascii.a2b_base64((self.data or "")[:16])
        return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, head)), None)

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


def content_part(url: str, name: str) -> dict[str, Json]:
    """Return an image or a PDF as a part of a chat message, in the form of OpenAI's Chat Completions."""
    if url.startswith(f"data:{PDF};"):
        return {"type": "file", "file": {"filename": name, "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}

"""Read cases' attachments into the cases, so that they go wherever a case does: digests, the store, datasets."""

import base64
import os
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.attachments import MAX_CASE_MB, MAX_SUITE_MB, Attachment
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.files.project import lies_in
from seatrial.files.validate import FieldError, ValidationError
from seatrial.suites.references import require_file

_MB = 2**20
_TOO_LARGE = (
    f"A case's attachments may total {MAX_CASE_MB} MB. Make them smaller, or put them in a `workspace`."
)


class AttachmentReader:
    """Reads each file once, however many cases name it."""

    def __init__(self, folder: Path, boundary: Path | None) -> None:
        self._folder, self._boundary = folder, boundary
        self.files: dict[Path, str] = {}
        self._total = 0

    def read_into(self, case: Case) -> Case:
        """Return the case with the content of each attachment. Raises `ValidationError`."""
        if not case.attachments:
            return case
        read, size = list[Attachment](), 0
        for index, written in enumerate(case.attachments):
            try:
                attachment = self._read(written)
                size += _size(attachment.data or "")
                if size > MAX_CASE_MB * _MB:
                    raise ValueError(_TOO_LARGE)
                if any(each.name == attachment.name for each in read):
                    raise ValueError(f"Two attachments are called {attachment.name!r}. Give one a `name`.")
                read.append(attachment)
            except (InputError, OSError, ValueError) as error:
                raise ValidationError([FieldError(("attachments", index), str(error))]) from None
        self._total += size
        if self._total > MAX_SUITE_MB * _MB:
            message = f"A suite's attachments may total {MAX_SUITE_MB} MB. Split it into several suites."
            raise ValidationError([FieldError(("attachments",), message)])
        return replace(case, attachments=tuple(read))

    def _read(self, written: Attachment) -> Attachment:
        if written.file:
            path = self._folder / written.file
            attachment = Attachment(name=written.name or path.name, data=self._content(path))
        else:
            attachment = replace(written, data=_canonical(written.data or ""))
        if not attachment.media_type:
            raise ValueError(
                f"{attachment.name!r} is not a PNG, JPEG, GIF or WebP image, or a PDF. "
                "Put text in `input` or `context`, and other files in a `workspace`."
            )
        return attachment

    def _content(self, path: Path) -> str:
        if self._boundary and not lies_in(self._boundary, path):
            raise ValueError("It lies outside the project. Move it in, and name it from the suite's folder.")
        if path not in self.files:
            require_file(path)
            if self._total > MAX_SUITE_MB * _MB:
                raise ValueError("It was not read, since the suite's attachments are too large already.")
            if not 0 < (size := os.path.getsize(path)) <= MAX_CASE_MB * _MB:
                raise ValueError(_TOO_LARGE if size else f"{path.name!r} is empty. Save it again.")
            self.files[path] = base64.b64encode(path.read_bytes()).decode()
        return self.files[path]


def _size(data: str) -> int:
    return len(data) * 3 // 4 - data[-2:].count("=")


def _canonical(data: str) -> str:
    """Drop line breaks, so that the digest follows the content alone."""
    try:
        return base64.b64encode(base64.b64decode("".join(data.split()), validate=True)).decode()
    except ValueError:
        raise ValueError("Its `data` is not base64. Give that alone, with no `data:` before it.") from None

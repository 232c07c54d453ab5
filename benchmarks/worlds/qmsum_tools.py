"""Tools over a table of meeting transcripts."""


def list_meetings(world):
    return [{"id": row["id"], "title": row["title"]} for row in world["meetings"]]


def read_transcript(world, meeting: str):
    return world["transcripts"][meeting]["text"]


def search_transcripts(world, phrase: str):
    lines = (line for row in world["transcripts"] for line in row["text"].splitlines())
    return [line for line in lines if phrase.lower() in line.lower()][:20]

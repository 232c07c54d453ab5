"""The kinds of table, and the headers under which each field may come, the preferred one first."""

_COMPANY = {
    "company": "company, company name, account name, account, organization, organisation, associated company",
    "company_id": "company id, account id, organization id, associated company id",
    "company_domain": "company domain, company website, domain, website",
}
_PERSON = {
    "name": "full name, name, contact name, contact",
    "first_name": "first name, given name",
    "middle_name": "middle name",
    "last_name": "last name, family name, surname",
    "email": "email, email address, emails, work email, other email, secondary email, personal email",
    "phone": "phone, phone number, phones, mobile, mobile phone, mobile phone number, telephone",
    "title": "job title, title, position, role",
    "url": "profile url, linkedin, linkedin url, profile, url",
    "headline": "headline",
    "summary": "summary, about, bio",
    "location": "location, city",
    "notes": "notes, description",
    **_COMPANY,
}
_WHEN = "date, at, time, timestamp, datetime"
_HEADERS = {
    "companies": {
        "id": "id, company id, account id, record id",
        "name": "name, company name, account name, company, account, organization, organisation",
        "domain": "domain, company domain, company domain name, website, website url, url",
        "industry": "industry, sector",
        "description": "description, notes, about",
    },
    "contacts": {"id": "id, contact id, record id, lead id", **_PERSON},
    "profiles": {"id": "id, profile id, record id", **_PERSON},
    "opportunities": {
        "id": "id, opportunity id, deal id, record id",
        "name": "name, opportunity name, deal name, opportunity, deal, title",
        "stage": "stage, stage name, deal stage, status",
        "closed": "closed, is closed",
        "amount": "amount, value, deal value",
        "currency": "currency, currency iso code",
        "close_date": "close date, expected close date",
        "owner": "owner, opportunity owner, deal owner, owner name",
        "contacts": "contacts, contact email, contact, contact name, primary contact",
        "contact_id": "contact id",
        "notes": "notes, description, next step",
        **_COMPANY,
    },
    "news": {
        "id": "id, record id",
        "title": "title, headline",
        "date": f"published, published at, {_WHEN}",
        "summary": "summary, text, body, description",
        "url": "url, link",
        **_COMPANY,
    },
    "emails": {
        "id": "message id, id, email id",
        "date": f"sent, sent at, {_WHEN}",
        "sender": "from, sender",
        "recipients": "to, recipients, recipient, cc, bcc",
        "thread": "thread id, thread, in reply to",
        "subject": "subject",
        "body": "body, text",
    },
    "meetings": {
        "id": "id, uid, event id, meeting id",
        "date": f"start, start time, {_WHEN}",
        "end": "end, end time",
        "title": "title, subject, summary, name",
        "people": "organizer, attendees, participants",
        "location": "location",
        "notes": "notes, description",
    },
    "transcripts": {
        "id": "id, transcript id, call id",
        "date": f"start, start time, {_WHEN}",
        "title": "title, subject, name",
        "people": "participants, attendees",
        "text": "text, transcript",
    },
}
HEADERS = {kind: {field: text.split(", ") for field, text in each.items()} for kind, each in _HEADERS.items()}
LISTED = frozenset({"email", "phone", "recipients", "people", "notes"})
"""Fields that gather all of their columns, where the others take the first that is filled."""

KIND_OF_WORD = {
    word: kind
    for kind, words in {
        "companies": "companies company accounts account organizations organisations",
        "contacts": "contacts contact people leads",
        "profiles": "profiles profile connections",
        "opportunities": "opportunities opportunity deals pipeline",
        "news": "news articles",
        "emails": "emails messages",
        "meetings": "meetings events calendar",
        "transcripts": "transcripts calls",
    }.items()
    for word in words.split()
}

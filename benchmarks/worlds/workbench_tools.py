"""Mocks of the WorkBench tools that write. They refuse what the benchmark's own tools refuse."""

from seatrial.core.tool_error import ToolError

CHOICES = {
    "status": ("Qualified", "Won", "Lost", "Lead", "Proposal"),
    "product_interest": ("Software", "Hardware", "Services", "Consulting", "Training"),
}
OPTIONAL_DETAILS = (
    "customer_email",
    "customer_phone",
    "last_contact_date",
    "product_interest",
    "follow_up_by",
)


def _require(*values):
    if not all(values):
        raise ToolError("An argument is empty.")


def _set(table, key, field, value):
    _require(key, field, value)
    if field not in table[key]:
        raise ToolError(f"There is no field {field}.")
    if value not in CHOICES.get(field, [value]):
        raise ToolError(f"{value} is not a {field}.")
    table.update(key, {field: value})


def send_email(world, recipient, subject, body):
    _require(recipient, subject, body)
    if not ("@" in recipient and "." in recipient):
        raise ToolError("That is not an address.")
    sent = {"inbox/outbox": "outbox", "sender/recipient": recipient, "sent_datetime": world.now}
    world["emails"].insert(sent | {"subject": subject, "body": body})


def forward_email(world, email_id, recipient):
    email = world["emails"][email_id]
    send_email(world, recipient, f"FW: {email['subject']}", email["body"])


def reply_email(world, email_id, body):
    email = world["emails"][email_id]
    send_email(world, email["sender/recipient"], email["subject"], body)


def delete_email(world, email_id):
    world["emails"].delete(email_id)


def create_event(world, event_name, participant_email, event_start, duration):
    _require(event_name, participant_email, event_start, duration)
    event = {"event_name": event_name, "participant_email": participant_email}
    world["events"].insert(event | {"event_start": event_start, "duration": duration})


def update_event(world, event_id, field, new_value):
    _set(world["events"], event_id, field, new_value)


def delete_event(world, event_id):
    world["events"].delete(event_id)


def add_customer(world, customer_name, assigned_to_email, status, notes="", **details):
    _require(customer_name, assigned_to_email, status)
    if details.keys() - OPTIONAL_DETAILS:
        raise ToolError("There is no such field.")
    customer = {"customer_name": customer_name, "assigned_to_email": assigned_to_email, "status": status}
    world["customers"].insert(customer | dict.fromkeys(OPTIONAL_DETAILS) | details | {"notes": notes})


def update_customer(world, customer_id, field, new_value):
    _set(world["customers"], customer_id, field, new_value)


def delete_customer(world, customer_id):
    world["customers"].delete(customer_id)


def update_task(world, task_id, field, new_value):
    _set(world["tasks"], task_id, field, new_value)
